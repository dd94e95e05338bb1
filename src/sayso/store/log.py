"""Reading the log's entries, and its keys and checkpoint. `sequencer` writes the entries."""

from collections.abc import Collection, Mapping
from functools import cache
from typing import Any, NamedTuple

from sayso.audit import merkle
from sayso.core.errors import Unverified
from sayso.store.request_lists import SHOWN_STATUS
from sayso.store.sql import insert
from sayso.store.transaction import Snapshot, Transaction


class Entry(NamedTuple):
    position: int
    line: bytes
    hashes: bytes
    """Of its leaf, and of each subtree that it completes."""
    time: float


class Head(NamedTuple):
    log_size: int
    checkpoint: str | None
    """The last that was signed."""
    expired_through: int


class LogKey(NamedTuple):
    key: str
    secret: bytes | None
    """None if it is in a file, or the key is retired."""
    position: int
    """Of the entry that names it."""


_MATCHES = {
    "request": "request_id = :request",
    "agent": "lower(agent) = lower(:agent)",
    "tool": "lower(tool) = lower(:tool)",
    "event": "lower(event) = lower(:event)",
    "person": "lower(:person) IN (lower(actor), lower(principal))",
    "status": f"EXISTS (SELECT 1 FROM requests r WHERE r.id = request_id AND {SHOWN_STATUS} = :status)",
    "since": "time >= :since",
    "until": "time < :until",
    "after": "position > :after",
    "before": "position < :before",
    "positions": "position IN :positions",
    "requests": "request_id IN :requests",
    "principals": "principal IN :principals",
    "events": "event IN :events",
}


def find(
    snapshot: Snapshot, limit: int | None = None, from_end: bool = False, **matching: Any
) -> list[Entry]:
    """In order. The keywords are those of `_MATCHES`, and None matches all."""
    wanted = " AND ".join(_MATCHES[name] for name, value in matching.items() if value is not None) or "true"
    sql = f"SELECT position, line, hashes, time FROM entries WHERE {wanted} ORDER BY position {'DESC' * from_end}"
    rows = snapshot.all(sql + (" LIMIT :limit" if limit is not None else ""), limit=limit, **matching)
    return list(map(Entry._make, reversed(rows) if from_end else rows))


def subtrees(snapshot: Snapshot, ahead: Collection[int] = ()) -> merkle.Subtree:
    """Those that end at the entries `ahead` are fetched in one query."""
    sql = "SELECT position, hashes FROM entries WHERE position IN :lasts"
    fetched: Mapping[int, bytes] = dict(snapshot.all(sql, lasts=ahead)) if ahead else {}

    @cache
    def subtree(last: int, level: int) -> bytes:
        stored = fetched.get(last) or snapshot.value(
            "SELECT hashes FROM entries WHERE position = :last", last=last
        )
        hashes = merkle.split(stored or b"")
        if level >= len(hashes):
            raise Unverified(f"Entry {last} is missing from the store, or its hashes are.")
        return hashes[level]

    return subtree


def head(snapshot: Snapshot) -> Head:
    return Head._make(snapshot.all(f"SELECT {', '.join(Head._fields)} FROM head")[0])


def set_checkpoint(transaction: Transaction, note: str) -> None:
    transaction.write("UPDATE head SET checkpoint = :note", note=note)


def set_expired_through(transaction: Transaction, index: int) -> None:
    transaction.write("UPDATE head SET expired_through = :index", index=index)


def keys(snapshot: Snapshot) -> list[LogKey]:
    """The newest first."""
    return list(
        map(LogKey._make, snapshot.all("SELECT key, secret, position FROM log_keys ORDER BY position DESC"))
    )


def add_key(transaction: Transaction, key: LogKey) -> None:
    transaction.write("UPDATE log_keys SET secret = NULL")
    transaction.write(insert("log_keys", LogKey._fields), **key._asdict())
