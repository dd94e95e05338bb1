"""Finds the earlier request that a call repeats. `decision.repeat` has the rules."""

from sayso.core import lifecycle, limits
from sayso.core.call import Call, digest_of
from sayso.core.errors import Conflict, Unavailable
from sayso.core.lifecycle import Status
from sayso.core.records import Relay
from sayso.core.request import Kind, Request
from sayso.decision import repeat
from sayso.decision.change import Change, expire, tool_changed
from sayso.decision.repeat import Challenge, Join, Liveness
from sayso.decision.rule import Trigger
from sayso.service.context import Service
from sayso.service.requests import facts, records
from sayso.service.requests.creation import Prints
from sayso.service.wakeups import relay_topic
from sayso.store import relays, request_queries, requests
from sayso.store.transaction import Restart, Transaction


class Undecided(Unavailable):
    """The caller tries again, as after any short outage. One that has died meanwhile so makes no request."""

    def __init__(self, caller: str, unasked: set[str]) -> None:
        super().__init__("Sayso is finding out whether this request's relay still lives. Try again.")
        self._caller, self._unasked = caller, unasked

    def challenge(self, service: Service) -> None:
        """In a transaction of its own, since a relay's row comes before any request in the order of locks."""
        if self._unasked:
            with service.change() as transaction:
                for relay_id in sorted(self._unasked):
                    relays.challenge(transaction, self._caller, relay_id)
                    transaction.topics.add(relay_topic(relay_id))


def lock_earlier(transaction: Transaction, first_round: str, kind: Kind) -> list[Request]:
    """Newest first. The transaction must hold the lock on `first_round`."""
    ids = request_queries.maybe_repeated(transaction, first_round, kind)
    earlier = requests.lock(transaction, ids)
    if any(each.asked_again_as for each in earlier):
        raise Restart  # A claim has just put a new request in its place.
    return earlier[::-1]


def find(transaction: Transaction, relay: Relay, waiter: str, prints: Prints) -> Join | None:
    """Raises `Undecided` while another relay has yet to answer its challenge."""
    earlier = [
        each
        for each in lock_earlier(transaction, prints.first_round, Kind.CALL)
        if each.fingerprint == prints.fingerprint
    ]
    caller, liveness, asked = f"{relay.id}/{waiter}", {}, set()
    owners = {each.relay_id for each in earlier if each.relay_id} - {relay.id}
    for owner, is_own, is_answered, made_at in (
        relays.challenges(transaction, caller, owners) if owners else ()
    ):
        asked |= {owner} if is_own else set()
        if is_answered:
            liveness[owner] = Liveness.ANSWERED
        elif abs(transaction.now - made_at) >= limits.CHALLENGE:
            liveness.setdefault(owner, Liveness.SILENT)
    for owner_id in owners if relay.is_pooled else ():
        if (status := relays.get(transaction, owner_id)) and status.relay.is_pooled:
            liveness[owner_id] = Liveness.SAME_CLIENTS
    found = repeat.find(earlier, relay, liveness, transaction.now)
    if isinstance(found, Challenge):
        raise Undecided(caller, set(found.relays) - asked)
    return found


def join(transaction: Transaction, found: Join, relay: Relay, call: Call) -> Change:
    request = take_over(transaction, found.request, relay) if found.takes_over else found.request
    if request.status not in lifecycle.UNCLAIMED:
        return Change(request)
    if call.definition is not None and request.definition != digest_of(call.definition):
        return tool_changed(request, transaction.now)
    change = expire(request, transaction.now)
    return (
        facts.rule_on(transaction, request, Trigger.CALL)
        if change.request.status is Status.PENDING
        else change
    )


def take_over(transaction: Transaction, request: Request, relay: Relay) -> Request:
    """Should the old relay come back and answer its waiter, that does not count: its client has moved on."""
    relays.supersede_waiters(transaction, request.id, request.relay_id)
    return request._replace(relay_id=relay.id, is_relay_gone=False)


def by_key(transaction: Transaction, agent: str, prints: Prints, key: str) -> Request | None:
    request_id = request_queries.with_key(transaction, agent, key)
    if request_id and records.get(transaction, request_id).fingerprint != prints.fingerprint:
        raise Conflict(
            f"This idempotency key belongs to request {request_id}, which asked for something else. Use a new key."
        )
    return records.lock_latest(transaction, request_id) if request_id else None


def whole_key(transaction: Transaction, prints: Prints, parts: list[str]) -> str | None:
    """The newest key of the same call that has one of `parts`, which are tried in order."""
    for part in parts:
        keys = request_queries.keys_with(transaction, prints.fingerprint, f"/{part}")
        if len({key.partition("/")[0] for key in keys}) > 1:
            raise Conflict(
                "Several conversations have made this very call, and nothing says which one is resuming. "
                "The program must give each run its conversation's id."
            )
        if keys:
            return keys[0]
    return None


def approved_edit(transaction: Transaction, relay: Relay, prints: Prints) -> Join | None:
    """Where a client takes no edited call from its hook, the agent is told the approved form and makes that."""
    for seen in request_queries.approved_edits(transaction, relay.agent):
        is_free = seen.relay_id == relay.id or seen.is_relay_gone
        if is_free and records.call_of(transaction, seen).fingerprint() == prints.fingerprint:
            (request,) = requests.lock(transaction, [seen.id])
            if request.revision != seen.revision:
                raise Restart
            return Join(request, takes_over=request.relay_id != relay.id)
    return None
