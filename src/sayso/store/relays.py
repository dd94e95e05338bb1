"""Relays, the servers behind them, their waiters, and challenges."""

from collections.abc import Collection
from typing import NamedTuple

from sayso.core.call import Server
from sayso.core.records import Presence, Relay
from sayso.store import requests
from sayso.store.transaction import Snapshot, Transaction

_ONE_WAITER = "WHERE relay_id = :relay AND key = :waiter"
_REMOVED_AT_ONCE = 500


class Status(NamedTuple):
    relay: Relay
    presence: Presence
    lease_until: float
    has_listed: bool
    reads_batch: int
    challenged: int
    answered: int


def get(snapshot: Snapshot, relay_id: str) -> Status | None:
    agent, name, fingerprint, label, is_pooled, presence, *rest = snapshot.select(
        "agent, server, server_fingerprint, server_label, is_pooled, presence, "
        "lease_until, has_listed, reads_batch, challenged, answered",
        "LEFT JOIN relays ON relays.id = :id",
        id=relay_id,
    )
    if agent is None:
        return None
    return Status(
        Relay(relay_id, agent, Server(name, fingerprint, label), bool(is_pooled)), Presence(presence), *rest
    )


def lock(transaction: Transaction, relay_id: str) -> Status | None:
    """A relay's row comes before any request in the order of locks."""
    transaction.all("SELECT 1 FROM relays WHERE id = :id @lock", id=relay_id)
    return get(transaction, relay_id)


def add(transaction: Transaction, relay: Relay, lease_until: float, has_listed: bool) -> None:
    transaction.write(
        "INSERT INTO relays (id, agent, server, server_fingerprint, server_label, presence, lease_until, has_listed, "
        "is_pooled, reads_batch) VALUES (:id, :agent, :name, :fingerprint, :label, 'here', :until, :has_listed, "
        ":is_pooled, 0) ON CONFLICT DO NOTHING",
        **relay._asdict() | relay.server._asdict(),
        until=lease_until,
        has_listed=has_listed,
    )
    transaction.write(
        "INSERT INTO servers (agent, name, has_listed) VALUES (:agent, :name, false) ON CONFLICT DO NOTHING",
        agent=relay.agent,
        name=relay.server.name,
    )


def update(transaction: Transaction, status: Status) -> None:
    transaction.write(
        "UPDATE relays SET presence = :presence, lease_until = :lease_until, reads_batch = :reads_batch, "
        "challenged = :challenged, answered = :answered WHERE id = :id",
        **status._asdict(),
        id=status.relay.id,
    )


def renew(transaction: Transaction, relay_ids: Collection[str], lease_until: float) -> set[str]:
    """Returns those that were here, and that nobody else was changing."""
    free = "SELECT id FROM relays WHERE id IN :ids AND presence = 'here' @try_lock"
    sql = f"UPDATE relays SET lease_until = :until WHERE id IN ({free}) RETURNING id"
    return set(transaction.column(sql, ids=relay_ids, until=lease_until))


def note_listing(transaction: Transaction, relay: Relay) -> None:
    transaction.write("UPDATE relays SET has_listed = true WHERE id = :id", id=relay.id)
    sql = "UPDATE servers SET has_listed = true WHERE agent = :agent AND name = :name AND NOT has_listed"
    transaction.write(sql, agent=relay.agent, name=relay.server.name)


def has_ever_listed(snapshot: Snapshot, relay: Relay) -> bool:
    sql = "SELECT has_listed FROM servers WHERE agent = :agent AND name = :name"
    return bool(snapshot.value(sql, agent=relay.agent, name=relay.server.name))


def servers(snapshot: Snapshot) -> list[str]:
    return sorted(snapshot.column("SELECT DISTINCT name FROM servers"))


def present(snapshot: Snapshot) -> list[str]:
    return snapshot.column("SELECT id FROM relays WHERE presence = 'here'")


def latest_to(snapshot: Snapshot, agent: str, server: Server) -> Relay | None:
    """Of the agent's relays to this server that are present, the one last heard of."""
    found = snapshot.value(
        "SELECT id FROM relays WHERE presence = 'here' AND agent = :agent AND server = :name "
        "AND server_fingerprint = :fingerprint ORDER BY lease_until DESC LIMIT 1",
        agent=agent,
        name=server.name,
        fingerprint=server.fingerprint,
    )
    status = get(snapshot, found) if found else None
    return status.relay if status else None


def lapsed(snapshot: Snapshot, now: float) -> list[str]:
    return snapshot.column(
        "SELECT id FROM relays WHERE presence IN ('here', 'doubted') AND lease_until <= :now", now=now
    )


def remove_old(transaction: Transaction, closed_before: float, gone_before: float) -> bool:
    """A relay that is gone may come back for a request that is still open. Returns whether there may be more."""
    has_open = (
        f"EXISTS (SELECT 1 FROM requests r WHERE r.relay_id = relays.id AND {requests.IS_OPEN}) "
        "OR EXISTS (SELECT 1 FROM waiters w JOIN requests r ON r.id = w.request_id "
        f"WHERE w.relay_id = relays.id AND NOT w.answered AND {requests.IS_OPEN})"
    )
    old = transaction.column(
        "SELECT id FROM relays WHERE presence = 'closed' AND lease_until < :closed "
        f"OR presence = 'gone' AND lease_until < :gone AND NOT ({has_open}) LIMIT {_REMOVED_AT_ONCE} @try_lock",
        closed=closed_before,
        gone=gone_before,
    )
    if old and requests.forget_relays(transaction, old, _REMOVED_AT_ONCE):
        transaction.write("DELETE FROM relays WHERE id IN :old", old=old)
    transaction.write("DELETE FROM challenges WHERE made_at < :closed", closed=closed_before)
    return bool(old)


def waited_for(snapshot: Snapshot, relay_id: str, waiter: str) -> str | None:
    (request_id,) = snapshot.select(
        f"(SELECT request_id FROM waiters {_ONE_WAITER})", relay=relay_id, waiter=waiter
    )
    return request_id and str(request_id)


def add_waiter(transaction: Transaction, relay_id: str, waiter: str, request_id: str) -> None:
    sql = "INSERT INTO waiters (relay_id, key, request_id, answered) VALUES (:relay, :waiter, :id, false)"
    transaction.write(f"{sql} ON CONFLICT DO NOTHING", relay=relay_id, waiter=waiter, id=request_id)


def remove_waiter(transaction: Transaction, relay_id: str, waiter: str) -> None:
    transaction.write(f"DELETE FROM waiters {_ONE_WAITER}", relay=relay_id, waiter=waiter)


def mark_answered(transaction: Transaction, request_id: str, relay_id: str, waiters: Collection[str]) -> None:
    sql = (
        "UPDATE waiters SET answered = true WHERE request_id = :id AND relay_id = :relay AND key IN :waiters"
    )
    transaction.write(sql, id=request_id, relay=relay_id, waiters=waiters)


def mark_all_answered(transaction: Transaction, request_id: str) -> None:
    transaction.write("UPDATE waiters SET answered = true WHERE request_id = :id", id=request_id)


def supersede_waiters(transaction: Transaction, request_id: str, relay_id: str | None) -> None:
    sql = "UPDATE waiters SET is_superseded = true WHERE request_id = :id AND relay_id = :relay AND NOT answered"
    transaction.write(sql, id=request_id, relay=relay_id)


def supersede_answers(transaction: Transaction, request_id: str, but: Collection[str]) -> None:
    sql = "UPDATE waiters SET is_superseded = true WHERE request_id = :id AND answered AND NOT key IN :but"
    transaction.write(sql, id=request_id, but=but)


def challenges(
    snapshot: Snapshot, caller: str, relay_ids: Collection[str]
) -> list[tuple[str, bool, bool, float]]:
    """The caller's, and any that these relays have not answered: each with its relay, whether it is
    the caller's, whether it is answered, and its time."""
    sql = (
        "SELECT id, caller = :caller, answered >= number, made_at FROM challenges JOIN relays ON id = relay_id "
        "WHERE id IN :relays AND (caller = :caller OR answered < number)"
    )
    return snapshot.all(sql, caller=caller, relays=relay_ids)


def challenge(transaction: Transaction, caller: str, relay_id: str) -> None:
    sql = "UPDATE relays SET challenged = challenged + 1 WHERE id = :id RETURNING challenged"
    for number in transaction.column(sql, id=relay_id):
        transaction.write(
            "INSERT INTO challenges (caller, relay_id, number, made_at) VALUES (:caller, :relay, :number, :now) "
            "ON CONFLICT DO NOTHING",
            caller=caller,
            relay=relay_id,
            number=number,
            now=transaction.now,
        )
