// Adds a prompt's rule to the policy. The page stays as it is, so that a second click lands on nothing.
import { $, post } from "./common.js";

document.addEventListener("click", async ({ target }) => {
  const button = target.closest("[data-add-rule]");
  if (!button || button.ariaBusy) return;
  const prompt = button.closest(".prompt");
  const outcome = $("[role=status]", prompt);
  button.ariaBusy = "true";
  try {
    const { held } = await post(`/inbox/requests/${button.dataset.addRule}/rule`, { shown: button.dataset.shown });
    const link = Object.assign(document.createElement("a"), {
      href: held ? `/requests/${held}` : "/controls",
      textContent: held ? "See its request" : "See the policy",
    });
    outcome.className = `note ${held ? "warn" : "good"}`;
    outcome.replaceChildren(held ? "Under governance, the rule waits for approval. " : "The rule is in force. ", link);
    $("details", prompt).hidden = true;
    outcome.focus();
  } catch (error) {
    button.ariaBusy = null;
    Object.assign(outcome, { className: "note bad", textContent: error.message });
  }
});
