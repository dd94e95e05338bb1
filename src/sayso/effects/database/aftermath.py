"""Whether one statement had its effect, by the preview's reads made once more after it."""

import re
from collections.abc import Iterable
from contextlib import suppress

from sayso.core import display
from sayso.core.jsontext import Object
from sayso.effects.database import replies
from sayso.effects.database.samples import COUNTED_ROWS, NEW
from sayso.effects.database.selects import Selects
from sayso.effects.plans import NoPreview, Reply, digest

_NO_TABLE = re.compile(r"no such table|does not exist|doesn't exist")


def digests(rows: Iterable[Object]) -> list[str]:
    return [digest(current_values(row)) for row in rows]


def current_values(row: Object) -> str:
    return display.json_text({name: cell for name, cell in row.items() if not name.startswith(NEW)}, None)


def confirm(
    queries: Selects,
    before: Object,
    counted: Reply,
    listed: Reply | None = None,
    extra: Reply | None = None,
) -> bool | None:
    if not before["count"]:
        return None
    if queries.kind == "insert":
        total = total_in(extra)
        if total is None or before["total"] is None:
            return None
        added = total - before["total"]
        return True if added >= before["count"] else False if added == 0 else None
    if queries.kind == "drop" and _NO_TABLE.search(counted.text):
        return True
    count = replies.counts_in(counted)[0]
    if queries.kind == "drop" or count == 0:
        return queries.kind != "drop"
    if before["changing"] is None:
        # An update can leave its rows within its own WHERE.
        return False if count == before["count"] and queries.kind != "update" else None
    rows, changing = replies.rows_if_any(listed), set(before["changing"])
    if len(rows) != count or not changing:
        return None
    left = changing.intersection(digests(rows))
    if left == changing:
        return False if before["sure"] else None
    return True if left.isdisjoint(before["sure"]) else None


def total_in(reply: Reply | None) -> int | None:
    with suppress(NoPreview):
        if reply and (total := replies.counts_in(reply)[0]) < COUNTED_ROWS:
            return total
    return None
