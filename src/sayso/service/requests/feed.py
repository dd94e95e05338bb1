"""Requests as a relay sees them."""

import sqlalchemy as sa

from sayso.core import lifecycle, limits, times
from sayso.core.lifecycle import Status
from sayso.core.protocol import News, PreviewReads, RequestState
from sayso.core.roles import Actor
from sayso.policy import meta
from sayso.service import records
from sayso.service.context import Service
from sayso.service.controls import policies
from sayso.service.requests import drafts, relays
from sayso.service.requests.relays import Presence
from sayso.store.tables import head, requests
from sayso.store.transaction import Row, Snapshot

_REVISION = sa.select(head.c.revision)
_CHANGED = (
    sa.select(requests)
    .where(requests.c.revision > sa.bindparam("cursor"), relays.concerns(sa.bindparam("relay")))
    .order_by(requests.c.revision)
)
_ALL = sa.select(requests).where(relays.all_concerning(sa.bindparam("relay"))).order_by(requests.c.revision)


def may_claim(snapshot: Snapshot, request: Row, relay: Row, waiting: relays.Waiting) -> bool:
    """An approved call runs only while it has a waiter, and only on its own relay while that lives."""
    if request.status != Status.APPROVED or not waiting.relays or policies.controls(snapshot).halt:
        return False
    if request.relay_id == relay.id:
        return True
    return records.server_of(request) == records.server_of(relay) and relays.is_gone(
        snapshot, request.relay_id
    )


def state_of(service: Service, snapshot: Snapshot, request: Row, relay: Row) -> RequestState:
    waiting = relays.Waiting(snapshot, request)
    is_awaited = relay.id in waiting.owed
    was_edited = request.arguments != request.original_arguments
    result = snapshot.content(request.result) if is_awaited else None
    can_claim = may_claim(snapshot, request, relay, waiting)
    is_unseen = (
        request.status == Status.PENDING
        and request.looks
        and not request.preview
        and request.relay_id == relay.id
    )
    if request.bound_to if can_claim else is_unseen:
        wanted: PreviewReads | None = PreviewReads(
            stamp=request.looks, calls=snapshot.json_content(request.looks)
        )
    else:
        wanted = drafts.wanted_looks(snapshot, request) if request.relay_id == relay.id else None
    return RequestState(
        id=request.id,
        revision=request.revision,
        status=request.status,
        server=request.server,
        tool=request.tool,
        url=f"{service.url}/requests/{request.id}",
        reason=request.reason,
        expires_at=times.iso(request.expires_at),
        ended_at=request.ended_at and times.iso(request.ended_at),
        halt=policies.controls(snapshot).halt if request.status in lifecycle.UNCLAIMED else None,
        decided_by=request.decided_by,
        edited_by=request.edited_by,
        comment=snapshot.json_content(request.comment),
        edited_arguments=snapshot.json_content(request.arguments) if was_edited else None,
        edited_calls=_edited_calls(snapshot, request) if was_edited else None,
        result=None if result is None else result.decode(),
        answered=waiting.answered,
        is_abandoned=request.abandoned_by is not None,
        looks=wanted,
        replaced_by=request.asked_again_as,
        turn=request.turn if can_claim else None,
    )


def _edited_calls(snapshot: Snapshot, request: Row) -> str | None:
    policy = policies.in_force(snapshot)
    if not (wrapping := policy and policy.terms(request.agent, request.server, request.tool).wrapping):
        return None
    before, after = (
        snapshot.json_content(each) or {} for each in (request.original_arguments, request.arguments)
    )
    edit = meta.edit_of(wrapping, before, after)
    return edit.for_the_agent(has_list=wrapping.list is not None) if edit else None


def news(service: Service, agent: Actor, relay_id: str, cursor: int, running: list[str]) -> News:
    """What changed for a relay since `cursor`. Asking shows that the relay lives."""
    with service.read() as snapshot:
        relay = relays.relay_of(snapshot, agent, relay_id)
        is_due = relay.lease_until - service.clock() < limits.LEASE - limits.POLL / 2
        if relay.presence == Presence.HERE and not is_due:
            return _news(service, snapshot, relay, cursor)
    _renew_leases(service, agent, relay_id, running)
    with service.read() as snapshot:
        return _news(service, snapshot, relay, cursor)


def _news(service: Service, snapshot: Snapshot, relay: Row, cursor: int) -> News:
    latest = snapshot.value(_REVISION)
    # A cursor from the future means that the store was restored from a backup.
    changed = snapshot.all(_CHANGED if 0 < cursor <= latest else _ALL, cursor=cursor, relay=relay.id)
    return News(
        cursor=latest,
        gate_revision=policies.controls(snapshot).gate_revision,
        requests=[state_of(service, snapshot, row, relay) for row in changed],
        store_warning=service.store_warning,
        new_home=service.new_home,
    )


def is_news(news: News, cursor: int) -> bool:
    return bool(news["requests"]) or cursor < news["gate_revision"]


def _renew_leases(service: Service, agent: Actor, relay_id: str, running: list[str]) -> None:
    with service.change() as transaction:
        relay = relays.relay_of(transaction, agent, relay_id)
        relays.set_presence(transaction, relay, Presence.HERE, limits.LEASE)
        if running:
            transaction.execute(
                requests.update()
                .where(requests.c.id.in_(running), requests.c.relay_id == relay.id)
                .where(requests.c.status == Status.RUNNING)
                .values(expires_at=transaction.now + limits.LEASE)
            )
