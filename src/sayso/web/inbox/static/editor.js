// Numbers the lines of a text box. A hidden copy of the text lies behind it, and wraps as it does.
const MOST_LINES = 10_000;
const MOST_CHARS = 500_000;
const ODD_SPACES = /([\u00a0\u2000-\u200a\u202f\u205f\u3000])/;

function lineOf(text) {
  const line = document.createElement("div");
  const mark = (space) => Object.assign(document.createElement("mark"), { textContent: space });
  line.append(...text.split(ODD_SPACES).map((part, at) => (at % 2 ? mark(part) : part)));
  return line;
}

// Returns a function that brings the numbers up to date.
export function numberLines(editor) {
  const box = editor.querySelector("textarea");
  const copy = Object.assign(document.createElement("div"), { className: "lines", ariaHidden: "true" });
  let shown = [];
  function update() {
    const all = box.value.split("\n");
    const lines = all.length > MOST_LINES || box.value.length > MOST_CHARS ? [] : all;
    editor.classList.toggle("numbered", lines.length > 0);
    let [start, end] = [0, 0];
    const shortest = Math.min(lines.length, shown.length);
    while (start < shortest && lines[start] === shown[start]) start++;
    while (end < shortest - start && lines.at(-1 - end) === shown.at(-1 - end)) end++;
    [...copy.children].slice(start, shown.length - end).forEach((line) => line.remove());
    const fresh = new DocumentFragment();
    for (const text of lines.slice(start, lines.length - end)) fresh.append(lineOf(text));
    copy.insertBefore(fresh, copy.children[start] ?? null);
    shown = lines;
    box.scrollTop *= !lines.length;
  }
  editor.prepend(copy);
  box.addEventListener("input", update);
  update();
  return update;
}

export function openAt(editor, number) {
  const box = editor.querySelector("textarea");
  const caret = box.value.split("\n", number).reduce((sum, line) => sum + line.length + 1, 0);
  box.setSelectionRange(caret, caret);
  const line = editor.querySelector(".lines").children[number];
  box.focus({ preventScroll: Boolean(line) });
  if (!line) return;
  line.className = "first-change";
  editor.scrollTop = line.offsetTop - 3 * parseFloat(getComputedStyle(line).lineHeight);
  line.scrollIntoView({ block: "nearest" });
}
