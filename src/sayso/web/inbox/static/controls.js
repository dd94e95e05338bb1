// Buttons that post to the API and then show the page afresh: pause, accept, revoke.
import { $, post } from "./common.js";

document.addEventListener("click", async ({ target }) => {
  const button = target.closest("[data-post]");
  if (!button || button.hasAttribute("aria-disabled") || button.ariaBusy) return;
  button.ariaBusy = "true";
  try {
    await post(button.dataset.post, button.dataset.body ?? {});
    location.reload();
  } catch (error) {
    button.ariaBusy = null;
    $("#problem").textContent = error.message;
    $("#problem").scrollIntoView({ block: "nearest" });
  }
});
