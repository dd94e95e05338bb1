// Loads more of a long text or diff that the page has cut.
import { get } from "./common.js";

document.addEventListener("click", async ({ target }) => {
  const button = target.closest("[data-part]");
  if (!button || button.ariaBusy) return;
  button.ariaBusy = "true";
  const rest = button.parentElement;
  try {
    const { html } = await get(location.pathname, { ...button.dataset });
    const start = Object.assign(document.createElement("span"), { tabIndex: -1 });
    rest.before(start);
    rest.outerHTML = html;
    start.focus({ preventScroll: true });
  } catch (error) {
    Object.assign(button, { ariaBusy: null, textContent: error.message });
  }
});
