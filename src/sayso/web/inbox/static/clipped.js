// Loads more of a long text or diff that the page has cut.
import { get } from "./common.js";

// Whether that worked.
export async function showMore(button) {
  if (button.ariaBusy) return false;
  button.ariaBusy = "true";
  const rest = button.parentElement;
  try {
    const { html } = await get(location.pathname, { ...button.dataset });
    const start = Object.assign(document.createElement("span"), { tabIndex: -1 });
    rest.before(start);
    rest.outerHTML = html;
    document.dispatchEvent(new Event("sayso:more"));
    start.focus({ preventScroll: true });
    return true;
  } catch (error) {
    Object.assign(button, { ariaBusy: null, textContent: error.message });
    return false;
  }
}

document.addEventListener("click", ({ target }) => target.matches("[data-part]") && showMore(target));
