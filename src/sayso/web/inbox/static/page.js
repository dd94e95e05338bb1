// Brings the page up to date without moving what the person reads, types or is about to press.
import { $, $$, get } from "./common.js";
import "./times.js";

const ARMING_MS = 700;
const MOST_SHOWN = 500;
const LEAVING_MS = 15_000;
const title = document.title.replace(/^\(\d+\) /, "");
const rendered = new Map($$("[data-live]").map((part) => [part.id, fingerprint(part)]));
let armedAt = 0;
let latest = 0;
let newest = document.body.dataset.newest;

// A press meant for the last card, or for a button that was here a moment ago, must not land on a new one.
export function disarm(ms = ARMING_MS) {
  armedAt = Math.max(armedAt, performance.now() + ms);
  const buttons = () => $$(".bar button:not([data-copy]), #preview button, #always .primary, [data-post], [data-armed]");
  buttons().forEach((button) => button.setAttribute("aria-disabled", "true"));
  setTimeout(() => {
    if (!isArmed()) return;
    buttons().forEach((button) => button.removeAttribute("aria-disabled"));
    document.dispatchEvent(new Event("sayso:armed"));
  }, armedAt - performance.now() + 20);
}
export const isArmed = () => performance.now() >= armedAt;

// The one after the request on screen, so that what was skipped comes last.
export function nextLink() {
  const links = $$("#queue li:not(.gone) a, #queue a[aria-current]");
  const at = links.findIndex((link) => link.hasAttribute("aria-current"));
  return links[at + 1] ?? (at > 0 ? links[0] : undefined);
}

export const announce = (text) => ($("#announcer").textContent = text);

export function toast(text, requestId, ms = 6000) {
  const words = new Text(text);
  const link = requestId && Object.assign(document.createElement("a"), { href: `/requests/${requestId}`, textContent: "See it" });
  $("#toast").replaceChildren(words, link ?? "");
  setTimeout(() => words.isConnected && $("#toast").replaceChildren(), ms);
}

function fingerprint(part) {
  return part.outerHTML.replace(/(<time datetime="[^"]*").*?<\/time>/g, "$1");
}

// Returns the first of the requests that are new to this page, and their count.
export async function refresh() {
  const turn = ++latest;
  const card = $("#card");
  const query = card ? { request: card.dataset.id, revision: $("#heading").dataset.revision } : {};
  const shown = $$("#queue li:not(.gone)").slice(0, MOST_SHOWN).map((item) => item.dataset.id).join(" ");
  const { html, count, arrivals, gone, ...news } = await get("/inbox/live", { ...query, newest, shown });
  if (turn !== latest) return null;
  newest = Math.max(newest, news.newest);
  const fresh = new DOMParser().parseFromString(html, "text/html");

  document.title = count ? `(${count}) ${title}` : title;
  Object.assign($("#count"), { textContent: count, hidden: !count });
  if ($("#queue")) mergeQueue($("#queue", fresh), gone);
  const before = $("#heading")?.dataset.status;
  const call = $("#call", fresh);
  if (call && $("#call") && call.dataset.digest !== $("#call").dataset.digest) {
    $("#call").replaceWith(call);
    $$("[data-live]", call).forEach((part) => rendered.set(part.id, fingerprint(part)));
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

function replaceIfChanged(part) {
  const old = document.getElementById(part.id);
  if (!old || rendered.get(part.id) === fingerprint(part)) return;
  rendered.set(part.id, fingerprint(part));
  const hadFocus = old.contains(document.activeElement);
  const barTop = $(".bar")?.getBoundingClientRect().top;
  old.replaceWith(part);
  if (["actions", "preview"].includes(part.id) || $("[data-armed]", part) || $(".bar")?.getBoundingClientRect().top !== barTop) disarm();
  // Only someone who has just decided here is waiting for the result, and not reading.
  if (part.id === "outcome" && document.activeElement.id === "verdict") $(".result")?.scrollIntoView({ block: "nearest" });
  if (hadFocus) ($("#verdict") ?? $("#main")).focus({ preventScroll: true });
}

// Decided requests keep their place, and new ones join the end of their group.
function mergeQueue(fresh, gone) {
  for (const id of gone) $(`#queue [data-id="${id}"]`)?.classList.add("gone");
  for (const size of $$("#queue [data-size]")) size.textContent = "";
  for (const group of $$("[data-group]", fresh)) {
    const known = $$("#queue [data-group]").find((each) => each.dataset.group === group.dataset.group);
    if (!known) $("#queue").append(group);
    else $("[data-size]", known).textContent = $("[data-size]", group).textContent;
    for (const item of known ? $$("li", group) : []) {
      const old = $(`[data-id="${item.dataset.id}"]`, known);
      const later = $$("li", known).find((each) => Number(each.dataset.number) > Number(item.dataset.number));
      if (!old) $("ol", known).insertBefore(item, later ?? null);
      else if (fingerprint(old) !== fingerprint(item)) {
        old.classList.remove("gone");
        $("a", old).replaceChildren(...$("a", item).childNodes);
      }
    }
  }
  for (const size of $$("#queue [data-size]")) size.hidden = !size.textContent;
}

function showNext() {
  const link = nextLink();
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
