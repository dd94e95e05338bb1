// Keyboard shortcuts. They can be switched off, since speech input and screen readers send single keys too.
import { $, $$ } from "./common.js";
import { disarm, isArmed, toast } from "./page.js";

const SETTING = "sayso.keys";
const ALONE_MS = 500;
const TEXT_MS = 1200;
const toggle = $("#use-keys");
toggle.checked = localStorage.getItem(SETTING) !== "off";
toggle.addEventListener("change", () => localStorage.setItem(SETTING, toggle.checked ? "on" : "off"));
$("#show-keys").addEventListener("click", () => $("#keys").showModal());

function step(by) {
  const links = $$("#queue li:not(.gone) a, #queue a[aria-current]");
  links[links.findIndex((link) => link.hasAttribute("aria-current")) + by]?.click();
}

const search = () => ($("#search") ? $("#search").focus() : location.assign("/history#search"));
// These decide nothing, so they need not wait.
const MOVES = { j: () => step(1), k: () => step(-1), "/": search };
const buttonFor = (key) => $$("[data-key]").find((each) => each.dataset.key === key && !each.hidden);
let last = { key: null, at: -Infinity };
let textUntil = 0;
let waiting = null;

function stopWaiting() {
  clearTimeout(waiting);
  waiting = null;
  $(".pressed")?.classList.remove("pressed");
}

// Text that is typed into the wrong window can start with any letter, so a key acts once no other has followed it.
function pressIfAlone(key) {
  const needsArming = buttonFor(key).matches("[data-decide]");
  if (needsArming && !isArmed()) return toast("This card has only just appeared. Press again.", null, 1200);
  buttonFor(key).classList.add("pressed");
  waiting ??= setTimeout(() => {
    stopWaiting();
    last.at = -Infinity;
    buttonFor(key)?.click();
  }, ALONE_MS);
}

function hear(event) {
  const [key, now] = [event.key.toLowerCase(), performance.now()];
  const activates = [" ", "enter"].includes(key) && event.target.matches("button, a, summary");
  if (activates && now >= textUntil) return;
  if (activates) event.preventDefault();
  if (key.length > 1 && !["backspace", "dead"].includes(key)) return;
  const isShortcut = key in MOVES || buttonFor(key);
  // The same key again, at whatever pace, is no text.
  if (!isShortcut || (key !== last.key && now - last.at < TEXT_MS)) {
    textUntil = now + TEXT_MS;
    disarm();
  }
  last = { key, at: now };
  if (!isShortcut) return;
  event.preventDefault();
  if (now < textUntil) toast("That looked like typing, so no key has acted.", null, 2000);
  else if (key in MOVES) MOVES[key]();
  else pressIfAlone(key);
}

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (waiting && key.toLowerCase() !== last.key && key !== "Shift") {
    stopWaiting();
    textUntil = performance.now() + TEXT_MS;
    toast("A letter acts only if no other key follows it.", null, 2000);
  }
  if (event.repeat || event.isComposing || event.altKey) return;
  const withCommand = event.ctrlKey || event.metaKey;
  const form = target.closest("form");
  if (key === "Enter" && form && (withCommand || ("enterSubmits" in target.dataset && !event.shiftKey))) {
    event.preventDefault();
    form.requestSubmit();
  }
  // Beside an edit form, a stray key would leave it.
  if (withCommand || !toggle.checked || target.matches("input, textarea, select") || $("dialog[open], :popover-open, #edit")) return;
  hear(event);
});
addEventListener("pointerdown", stopWaiting);
addEventListener("blur", stopWaiting);
