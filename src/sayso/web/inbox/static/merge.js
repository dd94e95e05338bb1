// Makes a part of the page like a fresh copy of it, and keeps its elements, with their focus and what is open.

const OWN = ["open", "aria-disabled", "tabindex"];
const isElement = (node) => node.nodeType === Node.ELEMENT_NODE;
const nameOf = (node) => node.dataset?.slot ?? (node.localName === "li" ? node.querySelector("a")?.getAttribute("href") : null);

// `retire` gets the elements that the copy lacks.
export function merge(old, fresh, retire) {
  // The reader may have loaded more of it than the copy has.
  if (old.dataset.version) return old.dataset.version !== fresh.dataset.version && old.replaceWith(fresh);
  for (const name of old.getAttributeNames()) if (!OWN.includes(name) && !fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (!OWN.includes(name) && old.getAttribute(name) !== value) old.setAttribute(name, value);
  if (old.localName === "time") return; // Its words are the page's own.
  const unmatched = byKey(old);
  const pairs = [...byKey(fresh)].map(([key, node]) => [unmatched.get(key), node, unmatched.delete(key)]);
  for (const node of unmatched.values()) isElement(node) ? retire(node) : node.remove();
  let last = null;
  for (const [known, node] of pairs) {
    const next = known ?? node;
    // A part with a name stays where it is. All else follows the copy's order.
    const isPlaced = known && (known.dataset?.slot || !last || last.compareDocumentPosition(known) & Node.DOCUMENT_POSITION_FOLLOWING);
    if (!isPlaced) last ? last.after(next) : old.prepend(next);
    if (known && isElement(known)) merge(known, node, retire);
    else if (known && known.data !== node.data) known.data = node.data;
    last = next.parentNode === old ? next : node;
  }
}

// Children match by their name, or else by their tag and their order among those with that tag.
function byKey(parent) {
  const [nodes, counts] = [new Map(), new Map()];
  for (const node of parent.childNodes) {
    const kind = `${node.nodeName} ${nameOf(node) ?? ""}`;
    counts.set(kind, (counts.get(kind) ?? 0) + 1);
    nodes.set(`${kind} ${counts.get(kind)}`, node);
  }
  return nodes;
}
