"""Calls that ran on an agent's machine. The checkpoints themselves stay there."""

import json
from collections.abc import Collection
from typing import NamedTuple

from sayso.core import jsontext
from sayso.core.request import Request
from sayso.store import sql
from sayso.store.request_lists import Audiences, is_seen
from sayso.store.requests import where
from sayso.store.transaction import Snapshot, Transaction


class Run(NamedTuple):
    request_id: str
    started_at: float
    session: str | None
    spans: list[list[str | None]]
    """The checkpoints before and after it. The second is None until the call is reported."""
    is_reported: bool = False
    changes: str | None = None
    """A digest in `contents`, unless it changed no file."""
    undone_by: str | None = None


def _columns(run: Run) -> sql.Parameters:
    return run._asdict() | {"spans": jsontext.dump(run.spans)}


def add(transaction: Transaction, run: Run) -> None:
    transaction.write(sql.insert("runs", Run._fields), **_columns(run))


def update(transaction: Transaction, run: Run) -> None:
    changed = sql.assignments(("spans", "is_reported", "changes"))
    transaction.write(f"UPDATE runs SET {changed} WHERE request_id = :request_id", **_columns(run))


def mark_undone(transaction: Transaction, request_ids: Collection[str], undo_id: str) -> None:
    transaction.write("UPDATE runs SET undone_by = :by WHERE request_id IN :ids", ids=request_ids, by=undo_id)


def _where(snapshot: Snapshot, condition: str, **values: object) -> list[Run]:
    rows = snapshot.all(f"SELECT {', '.join(Run._fields)} FROM runs WHERE {condition}", **values)
    return [Run(*row)._replace(spans=json.loads(row[3]), is_reported=bool(row[4])) for row in rows]


def get(snapshot: Snapshot, request_id: str) -> Run | None:
    return next(iter(_where(snapshot, "request_id = :id", id=request_id)), None)


def of_session(snapshot: Snapshot, session: str) -> list[Run]:
    """In the order in which they started."""
    order = "started_at, (SELECT turn FROM requests WHERE id = request_id)"
    return _where(snapshot, f"session = :session ORDER BY {order}", session=session)


def that_may_have_changed(snapshot: Snapshot, since: float) -> list[Run]:
    """Those that started since then, but for those that are known to have changed nothing."""
    condition = "started_at >= :since AND (changes IS NOT NULL OR NOT is_reported) ORDER BY started_at"
    return _where(snapshot, condition, since=since)


def sessions_from(snapshot: Snapshot, audiences: Audiences, start: str) -> list[str]:
    """Up to two sessions whose ids start so, the shorter first."""
    found = (
        "SELECT session FROM runs WHERE substr(session, 1, length(:start)) = :start "
        f"AND {is_seen(audiences, 'runs.request_id')} GROUP BY session ORDER BY length(session) LIMIT 2"
    )
    return snapshot.column(found, start=start, audiences=audiences)


def sent(
    snapshot: Snapshot, audiences: Audiences, session: str | None, since: float, before: int, limit: int
) -> list[Request]:
    """The calls that were sent or released, newest first. `before` is a `turn`."""
    of_session = "r.id IN (SELECT request_id FROM runs WHERE session = :session)" if session else "true"
    condition = (
        f"r.id IN (SELECT request_id FROM claims) AND r.status NOT IN ('stale', 'withdrawn') AND {of_session} "
        f"AND {is_seen(audiences)} AND coalesce(r.ended_at, r.expires_at) >= :since AND r.turn < :before "
        "ORDER BY r.turn DESC LIMIT :limit"
    )
    return where(
        snapshot, condition, audiences=audiences, session=session, since=since, before=before, limit=limit
    )
