// Whether the person has come to the end of a card. The buttons stay in view, so they are warned until then.
import { $, $$ } from "./common.js";
import { drafts, seen, textOf } from "./memory.js";
import { isArmed } from "./page.js";

const hint = $("#unread");
let reached;

const theEnd = () => $("#end-of-effect") ?? $("#end-of-call");
// A preview that arrives later makes it another card.
const version = () => $("#preview") ?? theEnd();

function update() {
  const end = theEnd();
  if (!end?.offsetParent) return;
  if (end.getBoundingClientRect().top <= hint.parentElement.getBoundingClientRect().top + 1) reached = version();
  Object.assign(hint, { hash: end.id, hidden: reached === version() || $("#heading").dataset.status !== "pending" });
}

// Only such a card can be approved with others, from the queue.
function noteIfSeen() {
  const isCut = $$(".rest").some((rest) => rest.compareDocumentPosition(theEnd()) & Node.DOCUMENT_POSITION_FOLLOWING);
  if (document.hidden || !isArmed() || reached !== version() || isCut || $("#heading").dataset.status !== "pending") return;
  const digests = { digest: $("#call").dataset.digest, preview: $("#preview").dataset.digest };
  const { id } = $("#card").dataset;
  if (JSON.stringify(seen.all().get(id)) !== JSON.stringify(digests)) seen.put(id, digests);
}

if (hint) {
  const look = () => (update(), $("#call") && noteIfSeen());
  addEventListener("scroll", look, { passive: true });
  document.addEventListener("sayso:armed", look);
  document.addEventListener("sayso:news", look);
  document.addEventListener("sayso:more", () => ((reached = null), look()));
  new ResizeObserver(look).observe($("#card"));
}

const draft = $("#has-draft") && drafts.get($("#card").dataset.id);
if (draft) $("#has-draft").hidden = false;
if (draft && $("#has-draft pre")) $("#has-draft pre").textContent = textOf(draft);
