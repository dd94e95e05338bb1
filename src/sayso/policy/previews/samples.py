"""One row of a SQL preview, before and after, as a card shows it."""

import re
from collections.abc import Set
from decimal import Decimal, InvalidOperation
from itertools import zip_longest

from sayso.core import display
from sayso.core.jsontext import Object

NEW = "new:"
"""Before a column's name, it marks the value that an update assigns."""

_CELL_CHARS = 200
_LEAD_CHARS = 40
_TRUTHS = {"true": "1", "t": "1", "false": "0", "f": "0"}


def before_and_after(kind: str, row: Object, columns: Set[str]) -> Object:
    """`columns` are those to show, in lower case."""
    cells = {name: _around_change(*pair) for name, pair in _pairs(row).items() if name.lower() in columns}
    old, new = ({name: pair[side] for name, pair in cells.items()} for side in (0, 1))
    return {"before": None if kind == "insert" else old, "after": None if kind == "delete" else new}


def surely_changes(row: Object) -> bool:
    """A new value is seen before the column converts it, so 10 and 10.00 may well be the same."""
    from sayso.policy.sql.effects import PLACEHOLDERS

    return any(new not in PLACEHOLDERS and _differ(old, new) for old, new in _pairs(row).values())


def _pairs(row: Object) -> dict[str, tuple[str, str]]:
    texts = {
        name: "NULL" if cell is None else "'NULL'" if cell == "NULL" else display.as_text(cell)
        for name, cell in row.items()
    }
    old = {name: text for name, text in texts.items() if not name.startswith(NEW)}
    by_folded_name = {name.lower(): name for name in old}
    assigned = ((name.removeprefix(NEW), text) for name, text in texts.items() if name.startswith(NEW))
    new = {name if name in old else by_folded_name.get(name.lower(), name): text for name, text in assigned}
    return {name: (text, new.get(name, text)) for name, text in old.items()}


def _around_change(old: str, new: str) -> tuple[str, str]:
    """Long cells are cut so that their first difference is in view."""
    first = next((at for at, (one, other) in enumerate(zip_longest(old, new)) if one != other), 0)
    if first >= _CELL_CHARS - _LEAD_CHARS and max(len(old), len(new)) > _CELL_CHARS:
        old, new = ("…" + text[first - _LEAD_CHARS :] for text in (old, new))
    return display.shortened(old, _CELL_CHARS), display.shortened(new, _CELL_CHARS)


def _differ(old: str, new: str) -> bool:
    old, new = (_TRUTHS.get(text, text) for text in (old.strip().lower(), new.strip().lower()))
    try:
        return Decimal(old) != Decimal(new)
    except InvalidOperation:
        pass
    # JSON gets other spaces, and a date a time of day.
    short, long = sorted((re.sub(r"[\W_]|(?<=\d)t(?=\d)", "", text) for text in (old, new)), key=len)
    return not (short == long or (short[:1].isdigit() and long.startswith(short)))
