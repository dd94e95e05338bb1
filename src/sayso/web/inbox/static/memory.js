// What this browser remembers: a person's drafts, and which cards they have seen.
const SEEN = `sayso.seen.${document.body.dataset.person}`;
const MOST_SEEN = 500;
const draftKey = (id) => `sayso.draft.${document.body.dataset.person}.${id}`;

// Arguments can be secret, so a draft ends with its tab.
export const drafts = {
  get: (id) => JSON.parse(sessionStorage.getItem(draftKey(id))),
  remove: (id) => sessionStorage.removeItem(draftKey(id)),
  // Whether it fits.
  put(id, draft) {
    try {
      return sessionStorage.setItem(draftKey(id), JSON.stringify(draft)), true;
    } catch {
      return this.remove(id), false;
    }
  },
};

export const textOf = (draft) => Object.values(draft.values).filter(Boolean).join("\n\n");

// With the digests of the call and of the preview that were on screen.
export const seen = {
  all: () => new Map(JSON.parse(localStorage.getItem(SEEN))),
  put(id, digests) {
    localStorage.setItem(SEEN, JSON.stringify([...this.all().set(id, digests)].slice(-MOST_SEEN)));
  },
};

export function forget() {
  sessionStorage.clear();
  localStorage.removeItem(SEEN);
}
