// Polls the service, shows when the connection is lost, and announces new requests.
import { $, $$, get } from "./common.js";
import { announce, refresh } from "./page.js";

const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
// In a flood there is always news, and the page must leave the service time for its work.
const BREATH_MS = 250;
const tabs = new BroadcastChannel("sayso");
// A reload must not cancel a link that the person has just followed.
let isLeaving = false;
addEventListener("beforeunload", () => (isLeaving = true));
let cursor = Number(document.body.dataset.cursor);

function showConnection(state) {
  const line = $("#connection");
  if (line.dataset.state === state) return;
  if (state === "ok" && line.textContent) announce("Connected again.");
  line.dataset.state = state;
  line.textContent = { ok: "", lost: "Connection lost. Trying again…", out: "You are signed out. " }[state];
  if (state === "out") line.append(Object.assign(document.createElement("a"), { href: "/sign-in", textContent: "Sign in" }));
}

async function hear(news, isLeader) {
  if (news.state === "ok" && news.cursor !== cursor) {
    const arrivals = await refresh();
    cursor = news.cursor;
    if (arrivals) tellOf(arrivals, isLeader);
    if ("idle" in document.body.dataset && (arrivals || !$("#count").hidden) && !isLeaving) location.reload();
  }
  showConnection(news.state);
}

function tellOf({ first, count }, isLeader) {
  const { id, agent, tool, server } = first;
  const text = `${agent} wants ${tool}${server === agent ? "" : ` of ${server}`}${count > 1 ? `, and ${count - 1} more` : ""}`;
  announce(`New request: ${text}`);
  // Names only: a notification shows on a locked screen, and arguments can be secret.
  if (isLeader && window.Notification?.permission === "granted") notify(text, id);
  if ($("#newer")) $("#newer").hidden = false;
}

function notify(body, id) {
  try {
    new Notification("Sayso: a write is waiting", { body, tag: "sayso", renotify: true }).onclick = () => {
      window.focus();
      if (!$("#edit") && !$("dialog[open]")) location.assign(`/requests/${id}`);
    };
  } catch {
    // Phones allow notifications only from a service worker.
  }
}

async function lead() {
  for (let isLost = false; ; ) {
    let news;
    try {
      // With no cursor the answer comes at once, which shows a recovery without delay.
      news = { state: "ok", cursor: (await get("/inbox/news", isLost ? {} : { cursor })).cursor };
      tabs.postMessage(news);
      await hear(news, true);
      await pause(BREATH_MS);
    } catch (error) {
      news = { state: error.status === 401 ? "out" : "lost" };
      // Leaving the page also ends its poll, and that is not worth a warning.
      await pause(isLost ? 1500 : 300);
      if (isLost) tabs.postMessage(news), showConnection(news.state);
    }
    isLost = news.state !== "ok";
  }
}

function offerNotifications() {
  $$("[data-notify]").forEach((button) => (button.hidden = window.Notification?.permission !== "default"));
}

$$("[data-notify]").forEach((button) => {
  button.addEventListener("click", () => Notification.requestPermission().then(offerNotifications));
});
offerNotifications();

// One tab polls for all, since a browser allows six connections to a host.
tabs.onmessage = ({ data }) => hear(data, false).catch(() => showConnection("lost"));
if (navigator.locks) {
  navigator.locks.request("sayso.poll", lead);
  get("/inbox/news", {}).then(({ cursor }) => hear({ state: "ok", cursor }, false)).catch(() => {});
} else lead();
