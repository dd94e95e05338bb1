"""Searching the requests."""

from collections.abc import Mapping
from typing import Any

from sayso.core import jsontext
from sayso.store.request_lists import LINES, SHOWN_STATUS, Audiences, Line, is_seen
from sayso.store.transaction import Snapshot


def search(
    snapshot: Snapshot,
    audiences: Audiences,
    equal: Mapping[str, str],
    words: list[str],
    before: int | None,
    limit: int,
) -> list[Line]:
    """Newest first."""
    columns = {"status": SHOWN_STATUS, "agent": "r.agent", "server": "r.server"}
    conditions = [is_seen(audiences), *(f"{columns[name]} = :{name}" for name in equal)]
    parameters: dict[str, Any] = {**equal, "audiences": audiences, "before": before, "limit": limit}
    for n, word in enumerate(words):
        parameters |= {f"word{n}": word, f"json{n}": jsontext.dump(word).decode()[1:-1]}
        names = (
            "r.id || ' ' || r.agent || ' ' || r.server || ' ' || r.tool || ' ' || coalesce(r.decided_by, '')"
        )
        conditions.append(
            f"(@position(lower({names}), lower(:word{n})) > 0 OR EXISTS (SELECT 1 FROM contents "
            "WHERE digest IN (r.arguments, r.original_arguments, r.comment, r.input) "
            f"AND @position(lower(@decoded(body @as_text)), lower(:json{n})) > 0))"
        )
    conditions += [] if before is None else ["r.number < :before"]
    sql = f"{LINES} WHERE {' AND '.join(conditions)} ORDER BY r.number DESC LIMIT :limit"
    return list(map(Line._make, snapshot.all(sql, **parameters)))
