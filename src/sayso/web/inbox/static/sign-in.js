import { $, KEY, post } from "./common.js";

const SENT = ".sent";
const goOn = () => location.replace(document.body.dataset.next);
const complain = (error) => ($("#problem").textContent = error.message);

async function signIn(secret) {
  try {
    localStorage.setItem(KEY, (await post("/sign-in", { secret })).key);
    goOn();
  } catch (error) {
    complain(error);
    offerLink(null);
  }
}

function offerLink(secret) {
  $("#sent-link").hidden = !secret;
  $("#ways").hidden = Boolean(secret);
  $("#sent-link button").onclick = () => signIn(secret);
}

async function useLink() {
  const secret = location.hash.slice(1);
  if (!secret.endsWith(SENT)) {
    history.replaceState(null, "", location.pathname + location.search);
    if (secret) signIn(secret);
    return;
  }
  // A mail scanner may run this script, so a link that was sent waits for a press.
  offerLink(secret.slice(0, -SENT.length));
  const isSignedIn = localStorage.getItem(KEY) && (await fetch("/api/v1/me")).ok;
  if (isSignedIn) goOn();
}

$("#with-token").addEventListener("submit", (event) => {
  event.preventDefault();
  signIn($("#token").value.trim());
});
$("#by-mail")?.addEventListener("submit", (event) => {
  event.preventDefault();
  post("/sign-in/mail", { address: $("#address").value.trim() }).then(
    () => ($("#sent").textContent = "If Sayso knows this address, a link is on its way."),
    complain,
  );
});
// `sayso open` signs in in another tab, and this one follows.
addEventListener("storage", (event) => event.key === KEY && event.newValue && goOn());
addEventListener("hashchange", useLink);
useLink();
