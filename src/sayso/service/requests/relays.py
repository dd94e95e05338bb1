"""Which relays live, and who waits for which request.

A relay is *here* while it polls. When its poll breaks it is *doubted* for a moment, in which it may come
back. After that, or when its lease lapses, it is *gone*: its waiters no longer count, and another relay
of the same agent and server may take its requests. A gone relay that returns keeps what was not taken.
One that has said goodbye is *closed*: gone for good, whatever its last poll still does.
"""

from enum import StrEnum

import sqlalchemy as sa

from sayso.core import lifecycle, limits
from sayso.core.call import Server, checked_name
from sayso.core.errors import Conflict, Forbidden, Unavailable, UnknownRelay
from sayso.core.roles import Actor
from sayso.policy.rules import matches
from sayso.service import records
from sayso.service.context import Service
from sayso.service.wakeups import agent_topic
from sayso.store.tables import relays, requests, waiters
from sayso.store.transaction import Row, Snapshot, Transaction


class Presence(StrEnum):
    HERE = "here"
    DOUBTED = "doubted"
    GONE = "gone"
    CLOSED = "closed"


_RELAY = sa.select(relays).where(relays.c.id == sa.bindparam("id"))
_WAITERS = (
    sa.select(waiters, relays.c.presence)
    .join(relays)
    .where(waiters.c.request_id == sa.bindparam("request_id"))
)
_ONE_WAITER = (waiters.c.relay_id == sa.bindparam("relay"), waiters.c.key == sa.bindparam("waiter"))
_WAITER = sa.select(waiters).where(*_ONE_WAITER)
_MARK_ANSWERED = waiters.update().where(*_ONE_WAITER).values(answered=True)
_FORGET = waiters.delete().where(*_ONE_WAITER)


def open_relay(
    service: Service, agent: Actor, relay_id: str, server: Server, is_pooled: bool = False
) -> None:
    check_reach(agent, checked_name(server.name, "a server"))
    with service.change() as transaction:
        known = transaction.first(_RELAY, id=relay_id)
        if known is None:
            transaction.execute(
                relays.insert().values(
                    id=relay_id,
                    agent=agent.name,
                    presence=Presence.HERE,
                    lease_until=transaction.now + limits.LEASE,
                    reads_batch=0,
                    is_pooled=is_pooled,
                    **records.server_columns(server),
                )
            )
        elif (known.agent, records.server_of(known)) != (agent.name, server):
            raise Conflict("Another relay has this id. Choose a random one.")


def relay_of(snapshot: Snapshot, agent: Actor, relay_id: str) -> Row:
    relay = snapshot.first(_RELAY, id=relay_id)
    if relay is None or relay.agent != agent.name:
        raise UnknownRelay("Sayso does not know this relay. Open it first.")
    check_reach(agent, relay.server)
    return relay


def check_reach(agent: Actor, server: str) -> None:
    if agent.servers is not None and not matches(agent.servers, server):
        raise Forbidden(f"This key is only for {', '.join(agent.servers)}.")


def serve_the_same_clients(snapshot: Snapshot, request: Row, relay: Row) -> bool:
    """With no session, a client's next call may come to any node."""
    return bool(
        relay.is_pooled and (owner := snapshot.first(_RELAY, id=request.relay_id)) and owner.is_pooled
    )


def set_presence(transaction: Transaction, relay: Row, presence: Presence, lease: float = 0) -> None:
    if relay.presence == Presence.CLOSED:
        return
    transaction.execute(
        relays.update()
        .where(relays.c.id == relay.id)
        .values(presence=presence, lease_until=transaction.now + lease)
    )
    if presence == relay.presence:
        return
    transaction.topics.add(agent_topic(relay.agent))
    touched = transaction.execute(
        requests.update()
        .where(requests.c.status.in_(lifecycle.OPEN), requests.c.agent == relay.agent, concerns(relay.id))
        .values(revision=transaction.revision)
    )
    if touched.rowcount:
        records.announce(transaction, relay.agent)


def concerns(relay_id: str | sa.BindParameter[str]) -> sa.ColumnElement[bool]:
    """The requests that a relay owns or waits for."""
    waits = sa.exists().where(
        waiters.c.request_id == requests.c.id, waiters.c.relay_id == relay_id, ~waiters.c.answered
    )
    return (requests.c.relay_id == relay_id) | waits


def all_concerning(relay_id: sa.BindParameter[str]) -> sa.ColumnElement[bool]:
    """The same, found from the relay's side: for where nothing else narrows the search."""
    owned = requests.alias()
    return requests.c.id.in_(
        sa.union(
            sa.select(owned.c.id).where(owned.c.relay_id == relay_id),
            sa.select(waiters.c.request_id).where(waiters.c.relay_id == relay_id, ~waiters.c.answered),
        )
    )


def doubt(service: Service, relay_id: str | None = None) -> None:
    """Give one relay, or all, a moment to show that they live."""
    with service.change() as transaction:
        here = sa.select(relays).where(relays.c.presence == Presence.HERE)
        for relay in transaction.all(here if relay_id is None else here.where(relays.c.id == relay_id)):
            set_presence(transaction, relay, Presence.DOUBTED, limits.RECONNECT_GRACE)


def close_relay(service: Service, agent: Actor, relay_id: str) -> None:
    with service.change() as transaction:
        set_presence(transaction, relay_of(transaction, agent, relay_id), Presence.CLOSED)


def is_gone(snapshot: Snapshot, relay_id: str) -> bool:
    relay = snapshot.first(_RELAY, id=relay_id)
    return relay is None or relay.presence in (Presence.GONE, Presence.CLOSED)


def is_free_for(transaction: Transaction, request: Row, relay: Row) -> bool:
    """Whether `relay` owns the request or may take it. While that is in doubt, the caller must retry."""
    if request.relay_id == relay.id:
        return True
    owner = transaction.first(_RELAY, id=request.relay_id)
    if owner is not None and owner.presence == Presence.DOUBTED:
        raise Unavailable("Sayso is finding out whether this request's relay still lives. Try again.")
    return is_gone(transaction, request.relay_id)


class Waiting:
    """The waiters of one request."""

    def __init__(self, snapshot: Snapshot, request: Row) -> None:
        rows = snapshot.all(_WAITERS, request_id=request.id)
        self.answered = any(row.answered for row in rows)
        self.owed = {row.relay_id for row in rows if not row.answered}
        self.relays = {row.relay_id for row in rows if not row.answered and row.presence == Presence.HERE}


def attached_request(snapshot: Snapshot, relay: Row, waiter: str) -> Row | None:
    known = snapshot.first(_WAITER, relay=relay.id, waiter=waiter)
    return known and records.get(snapshot, known.request_id)


def attach(transaction: Transaction, request: Row, relay: Row, waiter: str) -> Row:
    transaction.execute(
        waiters.insert(), {"relay_id": relay.id, "key": waiter, "request_id": request.id, "answered": False}
    )
    if relay.presence != Presence.HERE:
        set_presence(transaction, relay, Presence.HERE, limits.LEASE)
    return records.update(transaction, request)


def detach(transaction: Transaction, relay: Row, waiter: str, answered: bool) -> None:
    """Forgetting a waiter that was answered takes the answer back: its client had already given up."""
    if request := attached_request(transaction, relay, waiter):
        transaction.execute(_MARK_ANSWERED if answered else _FORGET, {"relay": relay.id, "waiter": waiter})
        if request.status in lifecycle.OPEN:
            records.update(transaction, request)


def answer_all(transaction: Transaction, request: Row) -> None:
    transaction.execute(waiters.update().where(waiters.c.request_id == request.id).values(answered=True))


def leave(service: Service, agent: Actor, relay_id: str, waiter: str, answered: bool) -> None:
    with service.change() as transaction:
        detach(transaction, relay_of(transaction, agent, relay_id), waiter, answered)
