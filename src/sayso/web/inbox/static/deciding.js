// Approve, reject, withdraw and ask again. A decision names the digest that is on screen.
import { $, post } from "./common.js";
import { isArmed, refresh, toast, waitingLinks } from "./page.js";

const DONE = { approve: "Approved", reject: "Rejected", withdraw: "Withdrawn" };
const FLASH = "sayso.flash";
let isDeciding = false;

async function decide(decision, form) {
  if (isDeciding || !isArmed()) return;
  isDeciding = true;
  const problem = form ? $(".problem[role=alert]", form) : $("#problem");
  problem.textContent = "";
  try {
    const request = await post(`/api/v1/requests/${$("#card").dataset.id}/${decision}`, body(decision, form));
    if (await moveOn(decision, request, form)) return;
  } catch (error) {
    await refresh().catch(() => {});
    problem.textContent = error.message;
  }
  isDeciding = false;
}

function body(decision, form) {
  if (decision === "ask-again") return {};
  const { digest } = ($("#call") ?? $("#edit")).dataset;
  const fields = JSON.stringify({ digest, comment: form?.elements.comment?.value.trim() || null });
  // The edited arguments stay text all the way, since JavaScript would round their numbers.
  return form?.editedArguments ? `${fields.slice(0, -1)},"arguments":${form.editedArguments}}` : fields;
}

// Whether another page is loading.
async function moveOn(decision, request, form) {
  const [next] = waitingLinks();
  const needsMore = request.status === "pending" || (request.status === "approved" && !request.agent_waiting);
  if (next && !needsMore) {
    sessionStorage.setItem(FLASH, `${DONE[decision]} ${request.tool}. This is the next request.`);
    location.assign(next.href);
  } else if (request.id !== $("#card").dataset.id || $("#edit")) {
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
  if (button?.dataset.decide) decide(button.dataset.decide);
  else if (button?.dataset.open && isArmed()) document.getElementById(button.dataset.open).showModal();
  else if (button && "close" in button.dataset) button.closest("dialog").close();
});

document.addEventListener("submit", (event) => {
  if (!event.target.dataset.decide) return;
  event.preventDefault();
  decide(event.target.dataset.decide, event.target);
});

// The buttons stay in view, so say when the end of the call has not been.
function watchForTheEnd() {
  const hint = $("#unread");
  const update = () => {
    if (hint.dataset.seen === $("#call").dataset.digest) return;
    const isSeen = $("#end-of-call").getBoundingClientRect().top <= $("#actions").getBoundingClientRect().top;
    if (isSeen) hint.dataset.seen = $("#call").dataset.digest;
    hint.hidden = isSeen || $("#heading").dataset.status !== "pending";
  };
  addEventListener("scroll", update, { passive: true });
  new ResizeObserver(update).observe($("#card"));
}

if ($("#unread")) watchForTheEnd();
if (sessionStorage.getItem(FLASH)) toast(sessionStorage.getItem(FLASH));
sessionStorage.removeItem(FLASH);
