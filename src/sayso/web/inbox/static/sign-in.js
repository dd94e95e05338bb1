import { $, KEY, post } from "./common.js";
import { sign } from "./passkeys.js";

const SENT = ".sent";
const CODE = "code.";
// The half of a sign-in by mail that never leaves this browser.
const ATTEMPT = "sayso.attempt";
const { card, origin } = document.body.dataset;
const page = new URLSearchParams(location.search).get("page")?.match(/^(\/[a-z0-9]+)+$/)?.[0];
const goOn = () => location.replace(page ? `${page}#moved` : card ? `/requests/${card}` : "/");
const complain = (error) => ($("#problem").textContent = error.message);

async function signIn(path, body) {
  try {
    const { key } = await post(path, body);
    localStorage.removeItem(ATTEMPT);
    localStorage.setItem(KEY, key);
    goOn();
  } catch (error) {
    complain(error);
    offerLink(null);
  }
}

function offerLink(secret) {
  $("#sent-link").hidden = !secret;
  $("#ways").hidden = Boolean(secret);
  $("#sent-link button").onclick = () => signIn("/sign-in", { secret });
}

const withCode = (code) => signIn("/sign-in/code", { attempt: localStorage.getItem(ATTEMPT) ?? "none", code });

async function useLink() {
  const secret = location.hash.slice(1);
  if (!secret.endsWith(SENT)) {
    history.replaceState(null, "", location.pathname + location.search);
    if (secret.startsWith(CODE)) withCode(secret.slice(CODE.length));
    else if (secret) signIn("/sign-in", { secret });
    return;
  }
  // A scanner may run this script, so a link that was handed over waits for a press.
  offerLink(secret.slice(0, -SENT.length));
}

function onSubmit(selector, action) {
  $(selector)?.addEventListener("submit", (event) => {
    event.preventDefault();
    $("#problem").textContent = "";
    action().catch(complain);
  });
}

onSubmit("#with-token", () => signIn("/sign-in", { secret: $("#token").value.trim() }));
onSubmit("#with-code", () => withCode($("#code").value));
onSubmit("#with-passkey", async () => {
  if (origin !== location.origin) return location.assign(origin + location.pathname + location.search);
  const { seed, publicKey } = await post("/sign-in/passkey-options");
  await signIn("/sign-in/passkey", { seed, assertion: await sign(publicKey) });
});
onSubmit("#by-mail", async () => {
  if ($("#by-mail").ariaBusy) return;
  // A second press would make the first mail's code useless.
  $("#by-mail").ariaBusy = "true";
  setTimeout(() => ($("#by-mail").ariaBusy = null), 3000);
  localStorage.setItem(ATTEMPT, (await post("/sign-in/mail", { address: $("#address").value.trim(), request: card })).attempt);
  $("#with-code").hidden = false;
  $("#code").focus();
});
// A phone may load the page again on the way back from the mail.
if ($("#with-code")) $("#with-code").hidden = !localStorage.getItem(ATTEMPT);
// `sayso open` signs in in another tab, and this one follows.
addEventListener("storage", (event) => event.key === KEY && event.newValue && goOn());
addEventListener("hashchange", useLink);
useLink();
