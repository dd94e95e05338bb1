"""What people have yet to attend to: open requests, and those that went wrong."""

from collections.abc import Collection
from typing import NamedTuple

from sayso.store.request_lists import IS_AWAITED, LINES, Audiences, Line, is_seen
from sayso.store.transaction import Snapshot, Transaction

# One that was asked again is told of by the request that took its place.
_IS_ALERT = "r.id IN (SELECT request_id FROM alerts) AND r.asked_again_as IS NULL"
# As `Request.is_left`, which is checked when one is withdrawn.
_IS_LEFT = f"r.kind = 'call' AND NOT {IS_AWAITED} AND NOT EXISTS (SELECT 1 FROM votes WHERE request_id = r.authority)"


class Group(NamedTuple):
    """The pending requests of one session of an agent."""

    agent: str
    session: str | None
    size: int
    first: int
    last: int


def groups(snapshot: Snapshot, audiences: Audiences) -> list[Group]:
    """The one that has waited longest comes first."""
    sql = (
        "SELECT r.agent, r.session, count(*), min(r.number), max(r.number) FROM requests r "
        f"WHERE r.status = 'pending' AND {is_seen(audiences)} GROUP BY r.agent, r.session ORDER BY 4"
    )
    return list(map(Group._make, snapshot.all(sql, audiences=audiences)))


def lines(
    snapshot: Snapshot,
    audiences: Audiences,
    status: str,
    after: int,
    limit: int,
    only_left: bool = False,
    /,
    **equal: str | None,
) -> list[Line]:
    """Oldest first. `equal` names columns."""
    # Only a literal lets the database use the index of pending requests.
    conditions = ["r.status = 'pending'" if status == "pending" else "r.status = :status", is_seen(audiences)]
    conditions += [
        f"r.{name} {'IS NULL' if value is None else f'= :{name}'}" for name, value in equal.items()
    ]
    conditions += [_IS_LEFT] * only_left
    chosen = f"SELECT r.id FROM requests r WHERE {' AND '.join(conditions)} AND r.number > :after"
    sql = f"{LINES} WHERE r.id IN ({chosen} ORDER BY r.number LIMIT :limit) ORDER BY r.number"
    found = snapshot.all(sql, audiences=audiences, status=status, after=after, limit=limit, **equal)
    return list(map(Line._make, found))


def count(snapshot: Snapshot, audiences: Audiences, status: str, after: int = -1) -> int:
    sql = f"SELECT count(*) FROM requests r WHERE r.status = :status AND r.number > :after AND {is_seen(audiences)}"
    return int(snapshot.value(sql, audiences=audiences, status=status, after=after))


def count_left(snapshot: Snapshot, audiences: Audiences, agent: str | None) -> int:
    sql = f"SELECT count(*) FROM requests r WHERE r.status = 'pending' AND {_IS_LEFT}"
    sql += f" AND {is_seen(audiences)}" + " AND r.agent = :agent" * bool(agent)
    return int(snapshot.value(sql, audiences=audiences, agent=agent))


def pending_among(snapshot: Snapshot, audiences: Audiences, ids: Collection[str]) -> list[str]:
    sql = f"SELECT r.id, r.status FROM requests r WHERE r.id IN :ids AND {is_seen(audiences)}"
    return [each for each, status in snapshot.all(sql, audiences=audiences, ids=ids) if status == "pending"]


def running_at(snapshot: Snapshot, audiences: Audiences, relay_id: str | None) -> str | None:
    sql = f"SELECT r.id FROM requests r WHERE r.relay_id = :relay AND r.status = 'running' AND {is_seen(audiences)}"
    found: str | None = snapshot.value(
        f"{sql} ORDER BY r.turn DESC LIMIT 1", audiences=audiences, relay=relay_id
    )
    return found


def alerts(snapshot: Snapshot, audiences: Audiences, limit: int) -> tuple[list[Line], int]:
    """The newest, and how many there are."""
    condition = f"WHERE {_IS_ALERT} AND {is_seen(audiences)}"
    if not (total := snapshot.value(f"SELECT count(*) FROM requests r {condition}", audiences=audiences)):
        return [], 0
    chosen = f"SELECT r.id FROM requests r {condition} ORDER BY r.number + 0 DESC LIMIT :limit"
    sql = f"{LINES} WHERE r.id IN ({chosen}) ORDER BY r.number DESC"
    return list(map(Line._make, snapshot.all(sql, audiences=audiences, limit=limit))), total


def add_alert(transaction: Transaction, request_id: str) -> None:
    transaction.write("INSERT INTO alerts (request_id) VALUES (:id) ON CONFLICT DO NOTHING", id=request_id)


def remove_alert(transaction: Transaction, request_id: str) -> None:
    transaction.write("DELETE FROM alerts WHERE request_id = :id", id=request_id)
