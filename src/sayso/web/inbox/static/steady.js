// Keeps what is under the pointer, or was last touched, at its place on the screen while the page changes around it.
import { $ } from "./common.js";

const columns = $(".columns");
let anchor, top, slack = 0;

const note = () => (top = anchor?.getBoundingClientRect().top);

export function holdStill() {
  if (!anchor?.isConnected || !anchor.getClientRects().length || top < 0 || top > innerHeight) return;
  const moved = anchor.getBoundingClientRect().top - top;
  if (Math.abs(moved) < 1) return;
  // Where the page cannot scroll so far, empty space above or below it makes up the rest.
  const wanted = scrollY + moved - slack;
  slack = Math.max(0, -wanted);
  columns.style.marginTop = `${slack}px`;
  document.body.style.minHeight = `${Math.max(0, wanted) + innerHeight}px`;
  scrollTo(scrollX, Math.max(0, wanted));
}

function follow({ target }) {
  // A notice goes when it is dismissed, and the page must not move up into its place.
  if (target.closest("#notices button")) anchor = $("#in-force");
  else anchor = target.closest("#in-force .action") ?? target.closest("#in-force :is(a, summary, button)");
  note();
}

addEventListener("pointerover", follow);
addEventListener("pointermove", follow);
addEventListener("pointerdown", follow);
addEventListener("scroll", note);
// The empty space goes once it is out of sight.
addEventListener("scrollend", () => {
  if (!slack || scrollY < slack) return;
  const to = scrollY - slack;
  columns.style.marginTop = `${(slack = 0)}px`;
  scrollTo(scrollX, to);
});
for (const name of ["keydown", "resize"]) addEventListener(name, () => (anchor = null));
new ResizeObserver(holdStill).observe($("#main"));
