"""Loading requests, and the only code that writes one."""

from collections.abc import Collection
from operator import attrgetter
from typing import Any

from sayso.core import lifecycle
from sayso.core.lifecycle import Status
from sayso.core.request import Request
from sayso.store import accounts, kept_rows, search_index
from sayso.store.request_rows import SELECTED, changed_columns, request_of
from sayso.store.sql import assignments, insert
from sayso.store.transaction import Snapshot, Transaction

IS_UNCLAIMED = "r.status IN ('pending', 'approved')"
IS_OPEN = "r.status IN ('pending', 'approved', 'running')"
OF_RELAY = (
    "SELECT id FROM requests WHERE relay_id = :relay AND status IN ('pending', 'approved', 'running') "
    "UNION SELECT request_id FROM waiters WHERE relay_id = :relay AND NOT answered"
)
"""The open requests that a relay owns, and all that it waits for."""
_SMALL_ARGUMENTS = "(SELECT body FROM contents WHERE digest = r.arguments AND length(body) <= 8192)"
_searched = attrgetter("status", "decided_by", "audience", "arguments", "input", "comment", "result")
# A request that has changed since it was loaded gets no revision, which the database refuses.
_NEXT_REVISION = "revision = CASE WHEN revision = :loaded THEN revision + 1 END"


def get(snapshot: Snapshot, request_id: str) -> Request | None:
    """To change it, the transaction must hold its lock already."""
    row = snapshot.select(
        f"r.id, {SELECTED}, {_SMALL_ARGUMENTS}", "LEFT JOIN requests r ON r.id = :id", id=request_id
    )
    request = request_of(row[1:-1]) if row[0] else None
    if request and row[-1]:
        snapshot.rows["content", request.arguments] = row[-1]
    return request


def where(snapshot: Snapshot, condition: str, /, **parameters: Any) -> list[Request]:
    """For the modules of this package. `condition` may end with ORDER BY and LIMIT."""
    return [
        request_of(row)
        for row in snapshot.all(f"SELECT {SELECTED} FROM requests r WHERE {condition}", **parameters)
    ]


def by_ids(snapshot: Snapshot, ids: Collection[str]) -> list[Request]:
    return where(snapshot, "r.id IN :ids ORDER BY r.number", ids=ids) if ids else []


def lock(transaction: Transaction, ids: Collection[str]) -> list[Request]:
    """They are loaded once they are locked, oldest first."""
    if ids:
        transaction.all("SELECT 1 FROM requests WHERE id IN :ids ORDER BY id @lock", ids=ids)
    return by_ids(transaction, ids)


def save(transaction: Transaction, before: Request | None, after: Request) -> Request:
    """`before` is the request as this transaction loaded it, under its lock, or None for a new one."""
    was = before and before.status
    if after.status is not was and after.status in lifecycle.UNCLAIMED:
        after = after._replace(turn=transaction.serial if after.status is Status.APPROVED else None)
    if before is None:
        after = after._replace(number=transaction.new_number(), revision=1)
        columns = changed_columns(None, after)
        transaction.write(insert("requests", columns), **columns)
        inherited = get(transaction, after.authority) if after.is_covered else None
        before = after._replace(
            votes=inherited.votes if inherited else (),
            shares=inherited.shares if inherited else (),
            audience=frozenset(),
        )
    else:
        columns = changed_columns(before, after._replace(revision=before.revision))
        changes = ", ".join(filter(None, (assignments(columns), _NEXT_REVISION)))
        transaction.write(
            f"UPDATE requests SET {changes} WHERE id = :id", **columns, id=after.id, loaded=before.revision
        )
        after = after._replace(revision=before.revision + 1)
    if was is None or _searched(after) != _searched(before):
        search_index.enqueue(transaction, after.number, after.revision)
    _save_related(transaction, before, after)
    transaction.rows["request", after.id] = after
    return after


def _save_related(transaction: Transaction, before: Request, after: Request) -> None:
    if after.authority != before.authority:
        before = before._replace(votes=(), shares=())
    if lapsed := [vote.person for vote in before.votes if vote not in after.votes]:
        transaction.write(
            "DELETE FROM votes WHERE request_id = :id AND person IN :lapsed",
            id=after.authority,
            lapsed=lapsed,
        )
    transaction.write_many(
        "INSERT INTO votes (request_id, person, revision, is_signed, is_provisional) "
        "VALUES (:id, :person, :order, :is_signed, :is_provisional)",
        [{"id": after.authority, **vote._asdict()} for vote in after.votes if vote not in before.votes],
    )
    if gone := before.audience - after.audience:
        transaction.write(
            "DELETE FROM audiences WHERE request_id = :id AND member IN :gone", id=after.id, gone=gone
        )
    for member in after.audience - before.audience:
        transaction.write(
            "INSERT INTO audiences (request_id, member) VALUES (:id, :member)", id=after.id, member=member
        )
    if after.shares != before.shares:
        accounts.exchange(transaction, after.authority, before.shares, after.shares)
    if after.claimed_by != before.claimed_by:
        transaction.write(
            "INSERT INTO claims (request_id, relay_id) VALUES (:id, :relay)",
            id=after.id,
            relay=after.claimed_by,
        )
    if before.ticket is not None and after.status is Status.FAILED:
        kept_rows.remove(transaction, [after.id])
    if before.preview.state and (after.status, after.digest) != (before.status, before.digest):
        transaction.write("DELETE FROM drafts WHERE request_id = :id", id=after.id)
        if after.status not in lifecycle.OPEN:
            transaction.write("UPDATE previews SET baseline = NULL WHERE request_id = :id", id=after.id)


def _update_all(transaction: Transaction, changes: str, condition: str, /, **parameters: Any) -> bool:
    locked = f"SELECT r.id FROM requests r WHERE {condition} ORDER BY r.id @lock"
    return bool(
        transaction.all(f"UPDATE requests SET {changes} WHERE id IN ({locked}) RETURNING 1", **parameters)
    )


def touch_those_of(transaction: Transaction, relay_id: str) -> bool:
    """A relay has come or gone, which changes who may claim these. Returns whether there were any."""
    return _update_all(
        transaction, "revision = revision + 1", f"r.id IN ({OF_RELAY}) AND {IS_OPEN}", relay=relay_id
    )


def drop_audiences(transaction: Transaction, members: Collection[str]) -> None:
    assert transaction.is_exclusive
    transaction.write("DELETE FROM audiences WHERE member IN :members", members=members)
    search_index.forget_audiences(transaction, members)


def renew_claims(transaction: Transaction, relay_id: str, ids: Collection[str], until: float) -> None:
    claimed = "EXISTS (SELECT 1 FROM claims WHERE request_id = r.id AND relay_id = :relay)"
    condition = f"r.id IN :ids AND r.status = 'running' AND {claimed}"
    _update_all(transaction, "expires_at = :until", condition, ids=ids, relay=relay_id, until=until)


def forget_relays(transaction: Transaction, relay_ids: Collection[str], limit: int) -> bool:
    """Detach up to `limit` requests from relays whose rows are to go. Returns whether that was all of them."""
    sql = "SELECT id FROM requests WHERE relay_id IN :relays"
    sql += " UNION ALL SELECT request_id FROM waiters WHERE relay_id IN :relays"
    ids = transaction.column(f"{sql} LIMIT :limit", relays=relay_ids, limit=limit)
    changes = (
        "revision = revision + 1, relay_id = CASE WHEN NOT (relay_id IN :relays) THEN relay_id END, "
        # It must still show afterwards that its outcome was delivered.
        "collected_at = coalesce(collected_at, (SELECT coalesce(ended_at, :now) FROM waiters w "
        "WHERE w.request_id = requests.id AND w.answered AND NOT w.is_superseded LIMIT 1))"
    )
    _update_all(transaction, changes, "r.id IN :ids", ids=ids, relays=relay_ids, now=transaction.now)
    transaction.write(
        "DELETE FROM waiters WHERE request_id IN :ids AND relay_id IN :relays", ids=ids, relays=relay_ids
    )
    return len(ids) < limit
