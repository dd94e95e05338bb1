"""Shows a person what an undo would do to files."""

import stat
from collections.abc import Callable, Iterator, Mapping
from itertools import islice

from sayso.core import differences, display
from sayso.core.differences import GAP
from sayso.workspace import comparison, limits
from sayso.workspace.comparison import Change
from sayso.workspace.records import Node, is_file, is_folder

MOST_LINES = 2000
MOST_LINES_A_FILE = 400
MOST_CHARACTERS_A_LINE = 500

_Content = Callable[[Node], bytes]


def lines(changes: Mapping[str, Change], content: _Content) -> list[str]:
    shown: list[str] = []
    listed = comparison.worth_listing(changes)
    for index, (path, change) in enumerate(listed.items()):
        if len(shown) >= MOST_LINES:
            return [*shown, f"{GAP}{len(listed) - index:,} more files are not shown"]
        shown.append(GAP + display.visible_line(limits.readable(path)))
        rest = _of_file(*change, content)
        shown += map(_cut, islice(rest, MOST_LINES_A_FILE))
        if more := sum(1 for _ in rest):
            shown.append(f"{GAP}{more:,} more lines of this file are not shown")
    return shown


def _cut(line: str) -> str:
    more = len(line) - MOST_CHARACTERS_A_LINE
    return f"{line[:MOST_CHARACTERS_A_LINE]}… ({more:,} more characters)" if more > 0 else line


def _of_file(old: Node | None, new: Node | None, content: _Content) -> Iterator[str]:
    if old and new and stat.S_IFMT(old.mode) == stat.S_IFMT(new.mode) and old.mode != new.mode:
        yield f"{GAP}permissions {stat.S_IMODE(old.mode):03o} become {stat.S_IMODE(new.mode):03o}"
        if old.oid == new.oid:
            return
    data = [content(node) if node and not is_folder(node) else b"" for node in (old, new)]
    texts = [_text(each) if is_file(node) else "" for node, each in zip((old, new), data, strict=True)]
    for sign, node, each in zip("-+", (old, new), data, strict=True):
        if node is None:
            continue
        if is_folder(node):
            yield f"{sign}(a folder)"
        elif not is_file(node):
            yield f"{sign}(a link to {display.visible_line(each.decode(errors='backslashreplace'))})"
        elif not each:
            yield f"{sign}(an empty file)"
        elif None in texts:
            kind = "binary" if b"\0" in each else "text"
            yield f"{sign}(a {kind} file of {len(each):,} bytes)"
    if texts[0] is not None and texts[1] is not None and any(texts):
        yield from (sign + text for sign, text in differences.of_files(texts[0], texts[1]))


def _text(data: bytes) -> str | None:
    return None if len(data) > limits.MB or b"\0" in data else data.decode(errors="backslashreplace")
