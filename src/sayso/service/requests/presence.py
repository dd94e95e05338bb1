"""Which relays poll, and who waits for which request.

Presence rests on time-outs, so it only ever lets a request go on elsewhere. It never permits a second one.
"""

from collections.abc import Callable

from sayso.core import lifecycle, limits
from sayso.core.call import Server, checked_name
from sayso.core.errors import Conflict, Forbidden, UnknownRelay
from sayso.core.records import Presence, Relay
from sayso.core.request import Request
from sayso.core.roles import Actor
from sayso.decision.change import Change
from sayso.policy.rules import matches
from sayso.service.context import Service
from sayso.service.requests import records
from sayso.service.wakeups import PEOPLE, agent_topic
from sayso.store import relays, requests
from sayso.store.relays import Status
from sayso.store.transaction import Transaction

_LEASES = {Presence.HERE: limits.LEASE, Presence.DOUBTED: limits.RECONNECT_GRACE}


def open_relay(
    service: Service,
    agent: Actor,
    relay_id: str,
    server: Server,
    is_pooled: bool = False,
    has_listed: bool = False,
) -> None:
    check_reach(agent, checked_name(server.name, "a server"))
    relay = Relay(relay_id, agent.name, server, is_pooled)
    with service.change() as transaction:
        # To a new store, the relay's next listing is the first.
        has_listed = has_listed and relays.has_ever_listed(transaction, relay)
        relays.add(transaction, relay, transaction.now + limits.LEASE, has_listed)
        if (known := relays.get(transaction, relay_id)) is None or known.relay != relay:
            raise Conflict("Another relay has this id. Choose a random one.")
    service.memory_of(relay_id)["relay"] = relay


def relay_of(service: Service, agent: Actor, relay_id: str) -> Relay:
    """Who a relay is never changes, so a node asks the store once."""
    relay: Relay | None = service.memory_of(relay_id).get("relay")
    if relay is None or relay.agent != agent.name:
        with service.peek() as snapshot:
            return checked(service, agent, relay_id, relays.get(snapshot, relay_id)).relay
    check_reach(agent, relay.server.name)
    return relay


def checked(service: Service, agent: Actor, relay_id: str, status: Status | None) -> Status:
    if status is None or status.relay.agent != agent.name:
        raise UnknownRelay("Sayso does not know this relay. Open it first.")
    check_reach(agent, status.relay.server.name)
    service.memory_of(relay_id)["relay"] = status.relay
    return status


def check_reach(agent: Actor, server: str) -> None:
    if agent.servers is not None and not matches(agent.servers, server):
        raise Forbidden(f"This key is only for {', '.join(agent.servers)}.")


def set_presence(transaction: Transaction, status: Status, presence: Presence) -> None:
    """The transaction must hold the relay's lock."""
    if status.presence is Presence.CLOSED:  # Its last poll may still be on its way.
        return
    relays.update(
        transaction,
        status._replace(presence=presence, lease_until=transaction.now + _LEASES.get(presence, 0)),
    )
    if presence is not status.presence:
        transaction.topics.add(agent_topic(status.relay.agent))
        if requests.touch_those_of(transaction, status.relay.id):
            transaction.topics.add(PEOPLE)


def change_if(
    service: Service, relay_id: str, presence: Presence, condition: Callable[[Status, float], bool]
) -> None:
    with service.change() as transaction:
        if (status := relays.lock(transaction, relay_id)) and condition(status, transaction.now):
            set_presence(transaction, status, presence)


def revive(service: Service, agent: Actor, relay_id: str) -> Relay:
    """A relay that starts to wait for something is here."""
    with service.peek() as snapshot:
        status = checked(service, agent, relay_id, relays.get(snapshot, relay_id))
    if status.presence is not Presence.HERE:
        change_if(service, relay_id, Presence.HERE, lambda *_: True)
    return status.relay


def doubt(service: Service, relay_id: str | None = None) -> None:
    """Give one relay, or all, a moment to show that they live."""
    with service.change() as transaction:
        for each in [relay_id] if relay_id else sorted(relays.present(transaction)):
            if (status := relays.lock(transaction, each)) and status.presence is Presence.HERE:
                set_presence(transaction, status, Presence.DOUBTED)


def close_relay(service: Service, agent: Actor, relay_id: str) -> None:
    with service.change() as transaction:
        set_presence(
            transaction,
            checked(service, agent, relay_id, relays.lock(transaction, relay_id)),
            Presence.CLOSED,
        )


def remove_old(service: Service) -> None:
    has_more = True
    while has_more and not service.wakeups.closed:
        with service.change() as transaction:
            now = transaction.now
            has_more = relays.remove_old(transaction, now - limits.MINUTE, now - limits.GONE_RELAY_MEMORY)


def attach(
    transaction: Transaction, before: Request | None, change: Change, relay: Relay, waiter: str
) -> Request:
    """Save a change together with a new waiter."""
    waiters = change.request.waiters
    waiting = change.request._replace(
        waiters=waiters._replace(relays=waiters.relays | {relay.id}, size=waiters.size + 1, any_present=True)
    )
    request = records.save(transaction, before, change._replace(request=waiting), told=relay.id)
    relays.add_waiter(transaction, relay.id, waiter, request.id)
    return request


def leave(service: Service, agent: Actor, relay_id: str, waiter: str, answered: bool) -> None:
    """Leaving unanswered after an answer takes that answer back: the client had already given up."""
    relay = relay_of(service, agent, relay_id)
    with service.change() as transaction:
        for request in requests.lock(
            transaction, list(filter(None, [relays.waited_for(transaction, relay.id, waiter)]))
        ):
            if answered:
                relays.mark_answered(transaction, request.id, relay.id, [waiter])
            else:
                relays.remove_waiter(transaction, relay.id, waiter)
            if request.status in lifecycle.OPEN:
                records.touch(transaction, request, request)
