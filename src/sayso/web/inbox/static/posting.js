// Buttons that post to the API and then show the page afresh, such as those that end a session or revoke a token.
import { $, $$, post } from "./common.js";
import { isArmed } from "./page.js";

const PRESSED = "sayso.pressed";
let isBusy = false;

document.addEventListener("click", async ({ target }) => {
  const button = target.closest("[data-post]");
  if (!button || button.hasAttribute("aria-disabled") || isBusy || !isArmed()) return;
  // It stays busy once it has worked, since the page is then loaded again.
  isBusy = true;
  button.ariaBusy = "true";
  const { top, bottom } = button.getBoundingClientRect();
  try {
    await post(button.dataset.post, button.dataset.body ?? {});
    sessionStorage.setItem(PRESSED, JSON.stringify({ path: location.pathname, top, bottom }));
    location.reload();
  } catch (error) {
    isBusy = false;
    button.ariaBusy = null;
    $("#problem").textContent = error.message;
    $("#problem").scrollIntoView({ block: "nearest" });
  }
});

// The row that was acted on has gone. A note keeps its place, or a second click would land on the next row's button.
function keepPlace({ top, bottom }) {
  const next = $$(".item [data-post]").find((button) => {
    const box = button.getBoundingClientRect();
    return button.checkVisibility() && box.bottom > top && box.top < bottom;
  });
  if (!next) return;
  const note = Object.assign(document.createElement("p"), { className: "item faint", textContent: "Done." });
  const row = next.closest(".item");
  note.style.minHeight = `${bottom - row.getBoundingClientRect().top}px`;
  const scrolled = scrollY;
  row.before(note);
  scrollTo(scrollX, scrolled);
}

const pressed = JSON.parse(sessionStorage.getItem(PRESSED));
sessionStorage.removeItem(PRESSED);
if (pressed?.path === location.pathname) {
  isBusy = true;
  // By then the browser has put the page back where it was scrolled to.
  addEventListener("pageshow", () => requestAnimationFrame(() => (keepPlace(pressed), (isBusy = false))));
}
