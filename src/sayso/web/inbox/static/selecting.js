// The queue's page: rejecting, clearing or approving many. Each request is decided by the route that its card uses.
import { $, $$, get, post } from "./common.js";
import { seen } from "./memory.js";
import { disarm, isArmed } from "./page.js";

const LANES = 4;
const PAGE = 1000;
const RESULT = "sayso.result";
const ACTIONS = {
  reject: { decision: "reject", verb: "Reject", done: "Rejected", effect: "Nothing runs, and each agent is told no." },
  clear: { decision: "withdraw", verb: "Clear", done: "Cleared", effect: "Nothing runs. An agent that comes back can ask again." },
  approve: { decision: "approve", verb: "Approve", done: "Approved", effect: "Each runs only if it is still as you saw it on its card." },
};
const counted = (count) => `${count.toLocaleString("en")} request${count === 1 ? "" : "s"}`;
const boxes = (group) => $$("li input", group);
const isWhole = (group) => $("[data-all]", group).checked;
const ticked = (group) => $$("li:has(:checked)", group).map((item) => ({ ...item.dataset }));
const hasSeen = (request, known) => known.get(request.id)?.digest === request.digest;
let chosen = null;

async function pending(agent, left = false) {
  const found = [];
  for (let page; !page || page.length === PAGE; found.push(...page)) {
    page = (await get("/api/v1/queue", { ...(agent && { agent }), left, after: found.at(-1)?.number ?? -1, limit: PAGE })).requests;
  }
  return found;
}

// A whole group is what it held when the page was loaded, and nothing that has come since.
async function selection() {
  const found = [];
  for (const group of $$(".group")) {
    const { agent, session, last } = group.dataset;
    const isOwn = (request) => request.session === JSON.parse(session) && request.number <= Number(last);
    found.push(...(isWhole(group) ? (await pending(agent)).filter(isOwn) : ticked(group)));
  }
  return found;
}

async function whoseAgentHasLeft() {
  const found = await pending($("#whole-queue").dataset.agent, true);
  return found.filter((request) => request.number <= Number(document.body.dataset.newest));
}

function showSelection() {
  const known = seen.all();
  const size = $$(".group").reduce((sum, group) => sum + (isWhole(group) ? Number(group.dataset.size) : ticked(group).length), 0);
  const unseen = size - ticked(document).filter((request) => hasSeen(request, known)).length;
  for (const item of $$(".group li")) item.classList.toggle("seen", hasSeen(item.dataset, known));
  $("[data-many=reject]").disabled = !size;
  $("[data-many=approve]").disabled = !size || unseen > 0;
  const why = unseen ? ` To approve them, first read the ${unseen === 1 ? "card of one" : `cards of ${unseen}`} that you have not seen.` : "";
  $("#selection").textContent = size ? `${counted(size)} selected.${why}` : "Select requests to decide them together.";
}

async function ask(name) {
  const requests = await { reject: selection, clear: whoseAgentHasLeft, approve: () => ticked(document) }[name]();
  if (!requests.length) return location.reload();
  chosen = { action: ACTIONS[name], requests };
  $("#many-title").textContent = $("#many [data-armed]").textContent = `${chosen.action.verb} ${counted(requests.length)}`;
  $("#many [data-armed]").className = name === "approve" ? "primary" : "danger solid";
  $("#many-effect").textContent = chosen.action.effect;
  $("#many-comment").hidden = name !== "reject";
  disarm();
  $("#many").showModal();
}

async function decideAll({ action, requests }) {
  const known = seen.all();
  const comment = $("#comment").value.trim() || null;
  const [left, problems] = [[...requests], []];
  let [done, waiting] = [0, 0];
  async function decide({ id, digest }) {
    try {
      const bodies = { approve: known.get(id), reject: { digest, comment }, withdraw: { digest, if_left: true } };
      const { status } = await post(`/api/v1/requests/${id}/${action.decision}`, bodies[action.decision]);
      waiting += status === "pending";
      done++;
    } catch (error) {
      problems.push(error.message);
      // Only a refusal of this one request says nothing of the others.
      if (![403, 404, 409].includes(error.status)) left.length = 0;
    }
    $("#many-progress").textContent = `${done} of ${requests.length}`;
  }
  $("#many").addEventListener("close", () => (left.length = 0));
  // Approved calls run in the order of their approval.
  const lanes = Array.from({ length: action.decision === "approve" ? 1 : LANES }, async () => {
    while (left.length) await decide(left.shift());
  });
  await Promise.all(lanes);
  const rest = done < requests.length ? ` Not done for ${requests.length - done}. ${problems[0] ?? ""}` : "";
  const others = waiting ? ` For ${waiting}, others must still approve.` : "";
  sessionStorage.setItem(RESULT, JSON.stringify({ text: `${action.done} ${counted(done)}.${others}${rest}`, isWhole: !rest }));
  location.reload();
}

if ($("#selection")) {
  document.addEventListener("change", ({ target }) => {
    const group = target.closest(".group");
    if (!group) return;
    if ("all" in target.dataset) boxes(group).forEach((box) => (box.checked = target.checked));
    else $("[data-all]", group).checked = false;
    showSelection();
  });
  document.addEventListener("click", ({ target }) => {
    const name = target.closest("[data-many]")?.dataset.many;
    if (name && isArmed()) ask(name).catch((error) => ($("#problem").textContent = error.message));
  });
  $("#many form").addEventListener("submit", (event) => {
    event.preventDefault();
    if (!isArmed() || !chosen) return;
    decideAll(chosen);
    chosen = null;
  });
  addEventListener("storage", showSelection);
  showSelection();
}

const result = $("#result") && JSON.parse(sessionStorage.getItem(RESULT));
if (result) {
  sessionStorage.removeItem(RESULT);
  Object.assign($("#result"), { textContent: result.text, className: result.isWhole ? "note" : "note warn" });
}
