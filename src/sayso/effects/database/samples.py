"""One row of a SQL preview, before and after, as a card shows it."""

import re
from collections.abc import Mapping, Set
from typing import Any

from sayso.core import differences, display
from sayso.core.jsontext import Object

SAMPLE_ROWS = 10  # shown on a card
COVERED_ROWS = 1000  # compared again before the call is sent
COUNTED_ROWS = 100_000  # counted to confirm an insert
PLACEHOLDERS = ("(set when it runs)", "(one of several values)")
NEW = "new:"
"""Before a column's name, it marks the value that an update assigns."""

_CELL_CHARS = 200
_LEAD_CHARS = 40
_TRUTHS = dict.fromkeys(("true", "t", "yes", "y", "on"), "1") | dict.fromkeys(
    ("false", "f", "no", "n", "off"), "0"
)


def before_and_after(kind: str, row: Object, columns: Set[str]) -> Object:
    """`columns` are those to show, in lower case."""
    cells = {name: _around_change(*pair) for name, pair in _pairs(row).items() if name.lower() in columns}
    old, new = ({name: pair[side] for name, pair in cells.items()} for side in (0, 1))
    return {"before": None if kind == "insert" else old, "after": None if kind == "delete" else new}


def of_cells(before: Mapping[str, Any] | None, after: Mapping[str, Any] | None) -> Object:
    old, new = ({name: _text(cell) for name, cell in (side or {}).items()} for side in (before, after))
    cells = {name: _around_change(old.get(name, ""), new.get(name, "")) for name in old | new}
    old, new = ({name: pair[side] for name, pair in cells.items()} for side in (0, 1))
    return {"before": None if before is None else old, "after": None if after is None else new}


def _text(cell: Any) -> str:
    return "NULL" if cell is None else "'NULL'" if cell == "NULL" else display.as_text(cell)


def may_change(row: Object) -> bool:
    return any(old != new for old, new in _pairs(row).values())


def surely_changes(row: Object) -> bool:
    return any(new not in PLACEHOLDERS and _differ(old, new) for old, new in _pairs(row).values())


def _pairs(row: Object) -> dict[str, tuple[str, str]]:
    texts = {name: _text(cell) for name, cell in row.items()}
    old = {name: text for name, text in texts.items() if not name.startswith(NEW)}
    by_folded_name = {name.lower(): name for name in old}
    assigned = ((name.removeprefix(NEW), text) for name, text in texts.items() if name.startswith(NEW))
    new = {name if name in old else by_folded_name.get(name.lower(), name): text for name, text in assigned}
    return {name: (text, new.get(name, text)) for name, text in old.items()}


def _around_change(old: str, new: str) -> tuple[str, str]:
    """Long cells are cut so that their first and their last difference are in view."""
    if max(len(old), len(new)) <= _CELL_CHARS:
        return old, new
    first, end = differences.common_ends(old, new) if old != new else (0, len(old))
    start = first - _LEAD_CHARS if first >= _CELL_CHARS - _LEAD_CHARS else 0
    is_far = old and new and max(len(old), len(new)) - end >= start + _CELL_CHARS - 1

    def cut(text: str) -> str:
        head = display.shortened("…" * bool(start) + text[start:], _CELL_CHARS)
        if not is_far or len(text) - start < _CELL_CHARS:
            return head
        stop = min(len(text), len(text) - end + _LEAD_CHARS)
        tail = text[max(start + _CELL_CHARS - 2, stop - 3 * _LEAD_CHARS) : stop]
        return f"{head} (more may differ here) …{tail}{'…' * (stop < len(text))}"

    return cut(old), cut(new)


def _differ(old: str, new: str) -> bool:
    """Whether they surely differ. The column may convert a value, so only integers and words are compared."""
    if "NULL" in (old, new):
        return old != new
    old, new = (_TRUTHS.get(text, text) for text in (old.strip().casefold(), new.strip().casefold()))
    if all(re.fullmatch(r"-?\d{1,15}", text) for text in (old, new)):
        return int(old) != int(new)
    return old != new and all(text.replace(" ", "").isalpha() for text in (old, new))
