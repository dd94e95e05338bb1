// What every page's script needs: calls to the service, and copy buttons.

// The session's key lives in this origin's storage, which other ports of the same host cannot read.
export const KEY = "sayso.key";

export const $ = (selector, root = document) => root.querySelector(selector);
export const $$ = (selector, root = document) => [...root.querySelectorAll(selector)];

export class ServiceError extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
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
  if (!response.ok) throw new ServiceError(answer.error.message, response.status);
  return answer;
}

export const get = (path, query) => send(`${path}?${new URLSearchParams(query)}`);

export const post = (path, body = {}) =>
  send(path, {
    method: "POST",
    headers: { "Content-Type": "application/json", "Sayso-Session-Key": localStorage.getItem(KEY) ?? "" },
    body: typeof body === "string" ? body : JSON.stringify(body),
  });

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
