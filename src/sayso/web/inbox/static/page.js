// Brings the page up to date without moving what the person reads, types or is about to press.
import { $, $$, get } from "./common.js";
import "./times.js";

const ARMING_MS = 700;
const LEAVING_MS = 15_000;
const title = document.title.replace(/^\(\d+\) /, "");
const rendered = new Map($$("[data-live]").map((part) => [part.id, fingerprint(part)]));
let armedAt = 0;
let latest = 0;

// A press meant for the last card, or for a button that was here a moment ago, must not land on a new one.
export function disarm(ms = ARMING_MS) {
  armedAt = Math.max(armedAt, performance.now() + ms);
  const buttons = () => $$(".bar button:not([data-copy]), #preview button, #always .primary, [data-post], [data-armed]");
  buttons().forEach((button) => button.setAttribute("aria-disabled", "true"));
  setTimeout(() => isArmed() && buttons().forEach((button) => button.removeAttribute("aria-disabled")), ms + 20);
}
export const isArmed = () => performance.now() >= armedAt;

export const waitingLinks = () => $$("#queue li:not(.gone) a:not([aria-current])");
export const announce = (text) => ($("#announcer").textContent = text);

export function toast(text, requestId, ms = 6000) {
  const link = Object.assign(document.createElement("a"), { href: `/requests/${requestId}`, textContent: "See it" });
  $("#toast").replaceChildren(`${text} `, link);
  setTimeout(() => link.isConnected && $("#toast").replaceChildren(), ms);
}

function fingerprint(part) {
  return part.outerHTML.replace(/(<time datetime="[^"]*").*?<\/time>/g, "$1");
}

// Returns the summaries of requests that are new to this page.
export async function refresh() {
  const turn = ++latest;
  const card = $("#card");
  const query = card ? { request: card.dataset.id, revision: $("#heading").dataset.revision } : {};
  const { html, count } = await get("/inbox/live", query);
  if (turn !== latest) return [];
  const fresh = new DOMParser().parseFromString(html, "text/html");

  document.title = count ? `(${count}) ${title}` : title;
  Object.assign($("#count"), { textContent: count, hidden: !count });
  const arrivals = mergeQueue($("#queue", fresh));
  const before = $("#heading")?.dataset.status;
  const call = $("#call", fresh);
  if (call && $("#call") && call.dataset.digest !== $("#call").dataset.digest) {
    $("#call").replaceWith(call);
    rendered.set("preview", fingerprint($("#preview")));
    disarm();
    announce("The arguments of this request have changed.");
  }
  const verdict = $(".settled #verdict", fresh)?.textContent.replace(/\s+/g, " ").trim();
  $$("[data-live]", fresh).forEach(replaceIfChanged);
  if (verdict && $("#heading").dataset.status !== before) {
    announce(verdict);
    // An open form stays as it is, and says what has happened.
    $$("form .problem[role=alert]").forEach((line) => (line.textContent = verdict));
    $$("#card form, dialog form[data-decide]").forEach((form) => ($("button:not([type])", form).disabled = true));
  }
  showNext();
  document.dispatchEvent(new Event("sayso:news"));
  return arrivals;
}

export function replaceIfChanged(part) {
  const old = document.getElementById(part.id);
  if (!old || rendered.get(part.id) === fingerprint(part)) return;
  rendered.set(part.id, fingerprint(part));
  const hadFocus = old.contains(document.activeElement);
  const barTop = $(".bar")?.getBoundingClientRect().top;
  old.replaceWith(part);
  if (part.id === "actions" || part.id === "preview" || $(".bar")?.getBoundingClientRect().top !== barTop) disarm();
  // Only someone who has just decided here is waiting for the result, and not reading.
  if (part.id === "outcome" && document.activeElement.id === "verdict") $(".result")?.scrollIntoView({ block: "nearest" });
  if (hadFocus) ($("#verdict") ?? $("#main")).focus({ preventScroll: true });
}

// New requests join at the end, and decided ones keep their place, so no link moves under the pointer.
function mergeQueue(fresh) {
  const pending = new Map($$("li", fresh).map((item) => [item.dataset.id, item]));
  for (const item of $$("#queue li")) item.classList.toggle("gone", !pending.delete(item.dataset.id));
  $("#queue").append(...pending.values());
  return [...pending.values()].map((item) => item.dataset);
}

function showNext() {
  const [link] = waitingLinks();
  if ($("#next")) Object.assign($("#next"), { hidden: !link, href: link?.href ?? "/" });
}

disarm();
showNext();
// A page that comes to the front by itself may land under a finger that is about to press.
addEventListener("focus", () => disarm());
document.addEventListener("visibilitychange", () => disarm());
// What is typed while the next page loads is meant for that page.
addEventListener("beforeunload", () => disarm(LEAVING_MS));
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());
$("#queue [aria-current]")?.closest("aside")?.scrollTo(0, $("#queue [aria-current]").offsetTop - innerHeight / 2);
