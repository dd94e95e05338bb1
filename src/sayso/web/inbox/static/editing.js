// The edit form. The service checks it; what was typed stays in the form whatever the answer.
import { $, $$, post } from "./common.js";
import { numberLines, openAt } from "./editor.js";
import { drafts, textOf } from "./memory.js";
import { disarm } from "./page.js";

const form = $("#edit");
const confirmation = $("#confirm");
const inputs = $$("[data-input]").sort((one, other) => one.dataset.input - other.dataset.input);
const id = $("#card")?.dataset.id;
const renumberers = $$(".editor").map(numberLines);
const typed = () => inputs.map((input) => ($("[data-leave-out]", input)?.checked ? null : $("[data-value]", input).value));
const original = typed();
let isKept = true;

function fill(values) {
  inputs.forEach((input, index) => {
    const value = index in values ? values[index] : original[index];
    Object.assign($("[data-value]", input), { value: value ?? original[index], disabled: value === null });
    if ($("[data-leave-out]", input)) $("[data-leave-out]", input).checked = value === null;
    if (index in values) input.closest("details")?.setAttribute("open", "");
  });
  renumberers.forEach((renumber) => renumber());
}

function keepDraft() {
  const changed = [...typed().entries()].filter(([index, value]) => value !== original[index]);
  drafts.remove(id);
  isKept = !changed.length || drafts.put(id, { digest: form.dataset.digest, values: Object.fromEntries(changed) });
}

// A draft of another call is never put into the form, where it would undo what someone else has changed.
function restoreDraft() {
  const draft = drafts.get(id);
  if (!draft) return;
  const fits = draft.digest === form.dataset.digest;
  if (fits) fill(draft.values);
  else $("#outdated pre").textContent = textOf(draft);
  $(fits ? "#restored" : "#outdated").hidden = false;
}

function discardDraft() {
  fill({});
  keepDraft();
  $("#restored").hidden = true;
}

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
  // What the call did and needed before the edit is no guide to it now.
  document.body.classList.toggle("reviewing", step === confirmation);
  disarm();
  scrollTo(0, 0);
  $("h1[tabindex], [data-value]", step)?.focus({ preventScroll: true });
}

async function review(event) {
  event.preventDefault();
  const button = $("button.primary", form);
  if (button.ariaBusy) return;
  const label = button.textContent;
  Object.assign(button, { ariaBusy: "true", textContent: "Looking…" });
  const answer = await post(`/inbox/requests/${id}/review`, { inputs: typed() }).catch((error) => ({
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
  form.addEventListener("input", keepDraft);
  $("#discard").addEventListener("click", discardDraft);
  addEventListener("beforeunload", (event) => isKept || !confirmation.hidden || event.preventDefault());
  restoreDraft();
  show(form);
  const changed = $$(".editor").find((editor) => editor.dataset.firstChange > 0);
  if (changed) openAt(changed, Number(changed.dataset.firstChange));
}
