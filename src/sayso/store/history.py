"""The requests that a search looks at, and the agents and servers that they came from."""

import json
from collections.abc import Collection
from typing import NamedTuple

from sayso.core.status_filters import UNSENT
from sayso.store.request_lists import LINES, SHOWN_STATUS, Audiences, Line, is_seen
from sayso.store.transaction import Snapshot, Transaction

FILTERED_STATUS = f"CASE WHEN r.status = 'approved' THEN '{UNSENT}' ELSE {SHOWN_STATUS} END"
_EVERYONE_WHO_SEES_ALL = ""


class Record(NamedTuple):
    number: int
    id: str
    status: str
    """One of `status_filters.OF_REQUESTS`."""
    agent: str
    server: str
    tool: str
    decided_by: str | None
    created_at: float
    audience: frozenset[str]
    # Digests of content.
    arguments: str
    original_arguments: str
    input: str | None
    comment: str | None
    result: str | None


def last_number(snapshot: Snapshot) -> int:
    return int(snapshot.value("SELECT coalesce(max(number), -1) FROM requests"))


def latest_numbers(snapshot: Snapshot, before: int, limit: int) -> list[int]:
    sql = "SELECT number FROM requests WHERE number < :before ORDER BY number DESC LIMIT :limit"
    return snapshot.column(sql, before=before, limit=limit)


def records(snapshot: Snapshot, numbers: Collection[int]) -> list[Record]:
    """Newest first."""
    sql = f"""
        SELECT r.number, r.id, {FILTERED_STATUS}, r.agent, r.server, r.tool, r.decided_by, r.created_at,
            (SELECT CAST(@collect(member) AS text) FROM audiences WHERE request_id = r.id),
            r.arguments, r.original_arguments, r.input, r.comment, r.result
        FROM requests r WHERE r.number IN :numbers ORDER BY r.number DESC
    """
    return [
        Record._make((*row[:8], frozenset(json.loads(row[8] or "[]")), *row[9:]))
        for row in snapshot.all(sql, numbers=numbers)
    ]


def lines(snapshot: Snapshot, numbers: Collection[int]) -> list[Line]:
    """Newest first."""
    sql = f"{LINES} WHERE r.number IN :numbers ORDER BY r.number DESC"
    return list(map(Line._make, snapshot.all(sql, numbers=numbers)))


def note_sources(transaction: Transaction, indexed: Collection[Record]) -> None:
    found = {
        (member, each.agent, each.server)
        for each in indexed
        for member in (_EVERYONE_WHO_SEES_ALL, *each.audience)
    }
    transaction.write_many(
        "INSERT INTO search_sources (member, agent, server) VALUES (:member, :agent, :server) "
        "ON CONFLICT DO NOTHING",
        [{"member": member, "agent": agent, "server": server} for member, agent, server in found],
    )


def sources(snapshot: Snapshot, audiences: Audiences) -> list[tuple[str, str]]:
    """Each agent and server of which these audiences have seen a request."""
    waiting = snapshot.column("SELECT DISTINCT number FROM search_queue")
    sql = (
        "SELECT agent, server FROM search_sources WHERE member IN :members UNION "
        f"SELECT r.agent, r.server FROM requests r WHERE r.number IN :waiting AND {is_seen(audiences)}"
    )
    members = [_EVERYONE_WHO_SEES_ALL] if audiences is None else audiences
    return snapshot.all(sql, members=members, waiting=waiting, audiences=audiences)
