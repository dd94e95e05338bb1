// The Controls page. What loosens asks first, and sends back the list that it showed. The page follows the service.
import { $, $$, get, post } from "./common.js";
import { merge } from "./merge.js";
import { announce, disarm, isArmed } from "./page.js";
import { holdStill } from "./steady.js";

const BREATH_MS = 400;
const dialog = $("#question");
let timer, asked, isBusy = false, isLoading = false, isBehind = false;

// One load at a time, and a rest after each, so that a flood of requests does not become a flood of pages.
async function update() {
  isBehind = true;
  if (isLoading) return;
  isLoading = true;
  while (isBehind) {
    isBehind = false;
    // The page's header tells of a lost connection.
    const answer = await get("/inbox/controls").catch(() => null);
    if (answer) show($("#in-force", new DOMParser().parseFromString(answer.html, "text/html")));
    await new Promise((resolve) => setTimeout(resolve, BREATH_MS));
  }
  isLoading = false;
  schedule();
}

function schedule() {
  clearTimeout(timer);
  timer = setTimeout(update, Math.max($("#in-force").dataset.staleIn * 1000, BREATH_MS));
}

function show(fresh) {
  const places = () => $$("#in-force [data-do]").map((button) => `${button.dataset.do} ${button.getBoundingClientRect().top}`).join();
  const [before, focused] = [places(), document.activeElement.closest(".action")];
  // A grant that ends stays where it was, and says there how it ended.
  for (const ended of $$('[data-slot="ended"] > .entry', fresh)) {
    if (!$(`[data-slot="live"] > [data-slot="${ended.dataset.slot}"]`)) continue;
    $('[data-slot="live"]', fresh).appendChild(ended.cloneNode(true)).dataset.gone = "Ended";
  }
  merge($("#in-force"), fresh, retire);
  holdStill();
  if (focused && document.activeElement === document.body) Object.assign(focused, { tabIndex: -1 }).focus({ preventScroll: true });
  if (places() !== before && !dialog.open) disarm();
}

// A part that had a button keeps its place, so that no other button takes it.
function retire(part) {
  if (!part.dataset.gone) return part.remove();
  if (part.classList.contains("is-gone")) return;
  part.classList.add("is-gone");
  $(".action", part).replaceChildren(Object.assign(document.createElement("span"), { className: "pill", textContent: part.dataset.gone }));
}

async function ask(button) {
  const body = JSON.parse(button.dataset.body ?? "{}");
  const { html, releases } = await post(button.dataset.ask, body);
  const earlier = dialog.open ? asked.releases : null;
  asked = { button, body, releases };
  $("#question-text").replaceChildren(...new DOMParser().parseFromString(html, "text/html").body.childNodes);
  $(".problem", dialog).textContent = "";
  $("#again").hidden = true;
  Object.assign($("#yes"), { textContent: button.dataset.yes, hidden: !releases, disabled: false });
  if (!dialog.open) dialog.showModal();
  $("#question-text").focus();
  // What has come since the last list goes to the top, and is marked.
  for (const [id, digest] of Object.entries((earlier && releases) ?? {})) {
    const row = earlier[id] === digest ? null : $(`a[href="/requests/${id}"]`, dialog).closest("li");
    row?.classList.add("is-new");
    row?.parentElement.prepend(row);
  }
  disarm();
}

async function act(button, body) {
  const part = button.closest("[data-gone]");
  await post(button.dataset.do, body);
  if (part) part.dataset.gone = button.dataset.done;
  if (part?.classList.contains("is-gone")) $(".action .pill", part).textContent = button.dataset.done;
  announce(`${button.dataset.done}.`);
  update();
}

async function confirm() {
  const { button, body, releases } = asked;
  try {
    await act(button, { ...body, releases });
    dialog.close();
  } catch (error) {
    // The new list takes a press somewhere else, or a second click would say yes to it unseen.
    if (error.status === 409) [$("#yes").disabled, $("#again").hidden] = [true, false];
    throw error;
  }
}

async function press(work) {
  if (isBusy || !isArmed()) return;
  isBusy = true;
  $("#problem").textContent = "";
  await work().catch((error) => ((dialog.open ? $(".problem", dialog) : $("#problem")).textContent = error.message));
  isBusy = false;
}

document.addEventListener("click", (event) => {
  const button = event.target.closest("#in-force [data-do]");
  if (button) press(() => (button.dataset.ask ? ask(button) : act(button, button.dataset.body ?? {})));
  else if (event.target.id === "yes") press(confirm);
  else if (event.target.id === "again") press(() => ask(asked.button));
  else if (event.target.id === "no" && isArmed()) dialog.close();
  else if (event.target.closest("#question a") && !isArmed()) event.preventDefault();
});
document.addEventListener("sayso:news", () => (holdStill(), update()));
schedule();
