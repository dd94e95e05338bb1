// Approve, reject, withdraw, ask again, rehearse and undo. A decision names the digest that is on screen.
import { $, $$, post } from "./common.js";
import { drafts } from "./memory.js";
import { disarm, isArmed, nextLink, refresh, toast } from "./page.js";
import { withLocalTimes } from "./times.js";

const DONE = { approve: "Approved", always: "Approved and always allowed", reject: "Rejected", withdraw: "Withdrawn" };
const FLASH = "sayso.flash";
let isDeciding = false;

async function decide(decision, form, status) {
  // A dialog's form cannot be sent by accident, so it needs no delay.
  // One that shows a rule does: it opens under the pointer.
  if (isDeciding || !(isArmed() || (form?.closest("dialog") && !form.offer))) return;
  isDeciding = true;
  const problem = form ? $(".problem[role=alert]", form) : $("#problem");
  problem.textContent = "";
  try {
    if (!form?.elements.seconds || (await hasSeenReleases(form))) {
      const request = await post(`/api/v1/requests/${$("#card").dataset.id}/${decision}`, body(decision, form, status));
      if (decision in DONE) drafts.remove($("#card").dataset.id);
      if (await moveOn(decision, request, form)) return;
    }
  } catch (error) {
    await refresh().catch(() => {});
    problem.textContent = withLocalTimes(error.message);
  }
  isDeciding = false;
}

// A grant can approve other requests that are waiting. They are shown first, and it takes a second press.
async function hasSeenReleases(form) {
  const { releases, html } = await post(`/inbox/requests/${$("#card").dataset.id}/releases`, body("approve", form));
  const hasSeen = releases.every((id) => form.releases?.includes(id));
  form.releases = releases;
  if (hasSeen) return isArmed() || !releases.length;
  $("#releases").innerHTML = html;
  $("#releases").scrollIntoView();
  disarm();
  return false;
}

// The confirmation names what was shown, so nothing else can be written.
async function showOffer(onlyReads) {
  const form = $("#always form");
  if (!form) return location.reload();
  disarm(); // The "w" of running text must not leave its "a" to approve while this loads.
  try {
    const { html, shown } = await post(`/inbox/requests/${$("#card").dataset.id}/always`, { only_reads: onlyReads });
    form.offer = { only_reads: onlyReads, shown };
    $("#offer").innerHTML = html;
    $("#always-title").textContent = onlyReads ? "This tool only reads" : "Always allow";
    $(".problem", form).textContent = "";
    disarm();
    $("#always").showModal();
  } catch (error) {
    $("#problem").textContent = error.message;
  }
}

function body(decision, form, status) {
  if (decision === "ask-again" || decision.startsWith("undo")) return {};
  const { digest } = ($("#call") ?? $("#edit")).dataset;
  const seen = form?.editedPreview ?? $("#preview")?.dataset.digest ?? $("#edit").dataset.preview;
  const preview = ["approve", "always"].includes(decision) ? seen : undefined;
  const fields = JSON.stringify({ digest, status, comment: form?.elements.comment?.value.trim() || null, grant: grantIn(form), preview, ...form?.offer });
  // The edited arguments stay text all the way, since JavaScript would round their numbers.
  return form?.editedArguments ? `${fields.slice(0, -1)},"arguments":${form.editedArguments}}` : fields;
}

function grantIn(form) {
  if (!form?.elements.seconds) return undefined;
  const chosen = (choice) => $$(".bound", form).filter((bound) => $("select", bound).value === choice);
  const nameOf = (bound) => JSON.parse(bound.dataset.argument);
  return {
    seconds: Number(form.elements.seconds.value),
    uses: Number(form.elements.uses.value),
    same: chosen("same").map(nameOf),
    any: chosen("any").map(nameOf),
    under: Object.fromEntries(chosen("under").map((bound) => [nameOf(bound), $("input", bound).value.trim()])),
    releases: form.releases ?? [],
  };
}

// Whether another page is loading.
async function moveOn(decision, request, form) {
  if (request.held) return location.assign(`/requests/${request.held.id}`), true;
  const next = nextLink();
  const needsMore = ["pending", "stale", "denied"].includes(request.status) || request.undoes || (request.status === "approved" && !request.agent_waiting && !request.brief);
  if (next && !needsMore) {
    sessionStorage.setItem(FLASH, JSON.stringify({ id: request.id, text: `${DONE[decision]} ${request.tool}.` }));
    location.assign(next.href);
  } else if (request.id !== $("#card").dataset.id || $("#edit")) {
    sessionStorage.setItem(FLASH, JSON.stringify({ id: request.id }));
    location.replace(`/requests/${request.id}`);
  } else {
    form?.closest("dialog")?.close();
    await refresh();
    $("#verdict")?.focus({ preventScroll: true });
    $(".result")?.scrollIntoView({ block: "nearest" });
    return false;
  }
  return true;
}

document.addEventListener("click", ({ target }) => {
  const button = target.closest("button");
  if (button?.dataset.decide) decide(button.dataset.decide, undefined, button.dataset.status);
  if (button?.dataset.always) showOffer(button.dataset.always === "read");
  if (button?.matches("[data-open], [data-close], [data-always], dialog [data-decide]")) button.closest("dialog")?.close();
  // Also while disarmed: the letters of a comment must land in its box, and not on shortcuts.
  if (button?.dataset.open) document.getElementById(button.dataset.open).showModal();
});

document.addEventListener("submit", (event) => {
  if (!event.target.dataset.decide) return;
  event.preventDefault();
  decide(event.target.dataset.decide, event.target);
});

document.addEventListener("click", async ({ target }) => {
  const button = target.closest("[data-dismiss]");
  if (!button || !isArmed() || button.ariaBusy) return;
  button.ariaBusy = "true";
  try {
    for (const id of button.dataset.dismiss.split(" ")) await post(`/api/v1/requests/${id}/dismiss`);
    if ($("#whole-queue")) location.reload();
    else await refresh();
  } catch (error) {
    button.ariaBusy = null;
    toast(error.message);
  }
});

const flash = JSON.parse(sessionStorage.getItem(FLASH));
sessionStorage.removeItem(FLASH);
if (flash?.text) toast(flash.text, flash.id);
else if (flash) {
  $("#verdict")?.focus({ preventScroll: true });
  $(".result")?.scrollIntoView({ block: "nearest" });
}
