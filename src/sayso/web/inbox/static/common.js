// What every page's script needs: calls to the service, and copy buttons.

import { sign } from "./passkeys.js";

// The session's key lives in this origin's storage, which other ports of the same host cannot read.
export const KEY = "sayso.key";

export const $ = (selector, root = document) => root.querySelector(selector);
export const $$ = (selector, root = document) => [...root.querySelectorAll(selector)];

export class ServiceError extends Error {
  constructor(message, status, passkey) {
    super(message);
    Object.assign(this, { status, passkey });
  }
}

async function send(path, options) {
  let response, answer;
  try {
    response = await fetch(path, { ...options, signal: AbortSignal.timeout(20_000) });
    answer = await response.json();
  } catch {
    throw new ServiceError("Sayso did not answer. Check the connection, then try again.", 0);
  }
  if (!response.ok) throw new ServiceError(answer.error.message, response.status, answer.error.passkey);
  return answer;
}

export const get = (path, query) => send(`${path}?${new URLSearchParams(query)}`);

// A browser asks for one passkey at a time.
let lastTurn = Promise.resolve();
const inTurn = (work) => (lastTurn = lastTurn.then(work, work));

// Where the service wants a passkey's signature, the same request goes again with one.
export async function post(path, body = {}) {
  const headers = { "Content-Type": "application/json", "Sayso-Session-Key": localStorage.getItem(KEY) ?? "" };
  const options = { method: "POST", headers, body: typeof body === "string" ? body : JSON.stringify(body) };
  try {
    return await send(path, options);
  } catch (error) {
    if (!error.passkey) throw error;
    await goTo(error.passkey.origin);
    headers["Sayso-Passkey"] = `${error.passkey.seed} ${await inTurn(() => sign(error.passkey.publicKey))}`;
    return send(path, options);
  }
}

// A passkey works at localhost and not at 127.0.0.1, so the session moves there.
export async function goTo(origin) {
  if (origin === location.origin) return;
  const link = new URL((await post("/api/v1/sign-in-links")).url);
  location.assign(`${origin}/sign-in?${new URLSearchParams({ page: location.pathname })}${link.hash}`);
  await new Promise(() => {});
}

document.addEventListener("click", async (event) => {
  const button = event.target.closest("[data-copy]");
  if (!button) return;
  const text = button.previousElementSibling;
  getSelection().selectAllChildren(text);
  // Without HTTPS there is no clipboard, and the selection has to do.
  await navigator.clipboard?.writeText(text.textContent);
  button.textContent = navigator.clipboard ? "Copied" : "Selected";
  setTimeout(() => (button.textContent = "Copy"), 2000);
});
