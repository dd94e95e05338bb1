// The edit form. The service checks it; what was typed stays in the form whatever the answer.
import { $, $$, post } from "./common.js";
import { disarm } from "./page.js";

const form = $("#edit");
const confirmation = $("#confirm");
const inputs = $$("[data-input]").sort((one, other) => one.dataset.input - other.dataset.input);

function showProblems(problems) {
  inputs.forEach((input, index) => {
    const own = problems.filter((problem) => problem.input === index);
    $(".problem", input).textContent = own.map((problem) => problem.message).join(" ");
    $("[data-value]", input).setAttribute("aria-invalid", own.length > 0);
  });
  const general = problems.filter((problem) => problem.input === null).map((problem) => problem.message);
  $("[data-general]", form).textContent = general.join(" ");
  const first = $("[aria-invalid=true]", form);
  first?.closest("details")?.setAttribute("open", "");
  first?.focus();
}

function show(step) {
  form.hidden = step !== form;
  confirmation.hidden = step !== confirmation;
  // What the call needed before the edit is no guide to what it needs now.
  document.body.classList.toggle("reviewing", step === confirmation);
  disarm();
  scrollTo(0, 0);
  $("h2[tabindex], [data-value]", step)?.focus({ preventScroll: true });
}

async function review(event) {
  event.preventDefault();
  const typed = inputs.map((input) => ($("[data-leave-out]", input)?.checked ? null : $("[data-value]", input).value));
  const button = $("button.primary", form);
  if (button.ariaBusy) return;
  const label = button.textContent;
  Object.assign(button, { ariaBusy: "true", textContent: "Looking…" });
  const answer = await post(`/inbox/requests/${$("#card").dataset.id}/review`, { inputs: typed }).catch((error) => ({
    problems: [{ input: null, message: error.message }],
  }));
  Object.assign(button, { ariaBusy: null, textContent: label });
  showProblems(answer.problems ?? []);
  if (answer.problems) return;
  $("#review").innerHTML = answer.html;
  confirmation.editedArguments = answer.arguments;
  confirmation.editedPreview = answer.preview;
  show(confirmation);
}

if (form) {
  form.addEventListener("submit", review);
  form.addEventListener("change", ({ target }) => {
    if ("leaveOut" in target.dataset) $("[data-value]", target.closest("[data-input]")).disabled = target.checked;
  });
  $("#back").addEventListener("click", () => show(form));
  show(form);
}
