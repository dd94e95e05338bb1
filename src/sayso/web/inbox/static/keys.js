// Keyboard shortcuts. They can be switched off, since speech input and screen readers send single keys too.
import { $, $$ } from "./common.js";
import { disarm, isArmed } from "./page.js";

const SETTING = "sayso.keys";
const toggle = $("#use-keys");
toggle.checked = localStorage.getItem(SETTING) !== "off";
toggle.addEventListener("change", () => localStorage.setItem(SETTING, toggle.checked ? "on" : "off"));
$("#show-keys").addEventListener("click", () => $("#keys").showModal());

function step(by) {
  const links = $$("#queue li:not(.gone) a, #queue a[aria-current]");
  links[links.findIndex((link) => link.hasAttribute("aria-current")) + by]?.click();
}

const search = () => ($("#search") ? $("#search").focus() : location.assign("/history#search"));
const ACTIONS = { j: () => step(1), k: () => step(-1), "/": search };

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (event.repeat || event.isComposing || event.altKey) return;
  const withCommand = event.ctrlKey || event.metaKey;
  const form = target.closest("form");
  if (key === "Enter" && form && (withCommand || ("enterSubmits" in target.dataset && !event.shiftKey))) {
    event.preventDefault();
    form.requestSubmit();
  }
  // Beside an edit form, a stray key would throw the edit away.
  if (withCommand || !toggle.checked || target.matches("input, textarea, select") || $("dialog[open], :popover-open, #edit")) return;
  const button = $$("[data-key]").find((each) => each.dataset.key === key.toLowerCase());
  const action = ACTIONS[key.toLowerCase()] ?? (button && (() => button.click()));
  // Running text, typed into the wrong window, must not approve with its first "a".
  if (key.length === 1 && !(action && isArmed())) disarm();
  if (!action) return;
  event.preventDefault();
  action();
});
