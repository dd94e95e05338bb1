"""Notices that have yet to be delivered, and messages that are kept up to date with their request."""

import secrets
from collections.abc import Collection
from typing import NamedTuple

from sayso.store.sql import assignments, insert
from sayso.store.transaction import Snapshot, Transaction

OUTBOX = "outbox"
"""The topic on which senders wake."""


class Letter(NamedTuple):
    id: str
    request_id: str | None
    kind: str
    channel: str | None
    """None until it has been addressed to the channels."""
    recipient: str | None
    attempts: int
    failure: str | None
    due_at: float
    message: bytes | None = None
    """Of a letter to one person, as JSON."""


_COLUMNS = ", ".join(Letter._fields)
_AT_ONCE = 100
# A notice tells of the preview, which is soon in or late.
_UNADDRESSED = (
    "SELECT id FROM outbox WHERE channel IS NULL AND NOT EXISTS (SELECT 1 FROM requests r WHERE r.id = request_id "
    f"AND r.status = 'pending' AND r.preview_state = 'wanted') ORDER BY due_at LIMIT {_AT_ONCE}"
)
_DUE = "SELECT id FROM outbox WHERE channel = :channel AND due_at <= :now ORDER BY due_at LIMIT :limit"


def add(
    transaction: Transaction,
    request_id: str | None,
    kind: str,
    channel: str | None = None,
    recipient: str | None = None,
    message: bytes | None = None,
) -> None:
    now = transaction.now
    letter = Letter(secrets.token_hex(8), request_id, kind, channel, recipient, 0, None, now, message)
    transaction.write(insert("outbox", Letter._fields), **letter._asdict())
    transaction.topics.add(OUTBOX)


def update(transaction: Transaction, letter: Letter) -> None:
    changes = assignments(("kind", "attempts", "failure", "due_at"))
    transaction.write(f"UPDATE outbox SET {changes} WHERE id = :id", **letter._asdict())


def remove(transaction: Transaction, *ids: str) -> None:
    transaction.write("DELETE FROM outbox WHERE id IN :ids", ids=ids)


def of_request(snapshot: Snapshot, request_id: str, channel: str) -> list[Letter]:
    sql = f"SELECT {_COLUMNS} FROM outbox WHERE request_id = :id AND channel = :channel"
    return list(map(Letter._make, snapshot.all(sql, id=request_id, channel=channel)))


def was_told_of(snapshot: Snapshot, request_id: str) -> bool:
    sql = "SELECT 1 FROM posts WHERE request_id = :id UNION ALL SELECT 1 FROM outbox WHERE request_id = :id LIMIT 1"
    return snapshot.first(sql, id=request_id) is not None


def has_unaddressed(snapshot: Snapshot) -> bool:
    return snapshot.first(_UNADDRESSED) is not None


def take_unaddressed(transaction: Transaction) -> list[Letter]:
    rows = transaction.all(f"DELETE FROM outbox WHERE id IN ({_UNADDRESSED} @try_lock) RETURNING {_COLUMNS}")
    return sorted(map(Letter._make, rows), key=lambda letter: letter.due_at)


def has_due(snapshot: Snapshot, channel: str, now: float) -> bool:
    return snapshot.first(_DUE, channel=channel, now=now, limit=1) is not None


def lease(transaction: Transaction, channel: str, seconds: float, limit: int) -> list[Letter]:
    """Take those that are due, by putting them off. No two nodes get the same, and none waits."""
    now = transaction.now
    ids = transaction.column(f"{_DUE} @try_lock", channel=channel, now=now, limit=limit)
    sql = f"UPDATE outbox SET due_at = :until WHERE id IN :ids RETURNING {_COLUMNS}"
    return list(map(Letter._make, transaction.all(sql, ids=ids, until=now + seconds)))


def of_other_channels(snapshot: Snapshot, known: Collection[str], due_before: float) -> list[str]:
    """But for those of pending requests."""
    return snapshot.column(
        "SELECT id FROM outbox WHERE channel IS NOT NULL AND NOT (channel IN :known) AND due_at < :before "
        f"AND NOT EXISTS (SELECT 1 FROM requests r WHERE r.id = request_id AND r.status = 'pending') LIMIT {_AT_ONCE}",
        known=known,
        before=due_before,
    )


def waiting(snapshot: Snapshot) -> dict[str, tuple[int, str | None]]:
    """For each channel, how many wait for it, and a failure that one of them has had."""
    sql = "SELECT channel, count(*), max(failure) FROM outbox GROUP BY channel"
    return {channel: (count, failure) for channel, count, failure in snapshot.all(sql)}


def counts(snapshot: Snapshot) -> tuple[int, int]:
    """All, and those that have failed before."""
    return snapshot.all("SELECT count(*), count(*) FILTER (WHERE attempts > 0) FROM outbox")[0]


def post(snapshot: Snapshot, request_id: str, channel: str) -> str | None:
    """The channel's handle for its message."""
    sql = "SELECT handle FROM posts WHERE request_id = :id AND channel = :channel"
    handle: str | None = snapshot.value(sql, id=request_id, channel=channel)
    return handle


def put_post(transaction: Transaction, request_id: str, channel: str, handle: str, revision: int) -> None:
    row = {"request_id": request_id, "channel": channel, "handle": handle, "revision": revision}
    changes = assignments(("handle", "revision"))
    transaction.write(
        f"{insert('posts', row)} ON CONFLICT (request_id, channel) DO UPDATE SET {changes}", **row
    )
