"""What time alone changes. Every deadline is in the store, so none is lost in a restart."""

import sqlalchemy as sa

from sayso.core import lifecycle, limits, roles
from sayso.core.lifecycle import Status
from sayso.service import chores, panels, records, settling
from sayso.service.context import Service
from sayso.service.outgoing import Kind
from sayso.service.requests import relays as presence
from sayso.service.requests.preview_reads import PreviewState
from sayso.service.requests.relays import Presence
from sayso.store.tables import relays, requests
from sayso.store.transaction import Row, Transaction

_LIVING = relays.c.presence.in_((Presence.HERE, Presence.DOUBTED))
_OPEN = requests.c.status.in_(lifecycle.OPEN)
_LAPSED_RELAYS = sa.select(relays).where(_LIVING, relays.c.lease_until <= sa.bindparam("now"))
_DUE_REQUESTS = sa.select(requests).where(_OPEN, requests.c.expires_at <= sa.bindparam("now"))
_LATE_PREVIEWS = sa.select(requests).where(
    requests.c.preview_state == PreviewState.WANTED,
    requests.c.status == Status.PENDING,
    requests.c.preview_due <= sa.bindparam("now"),
)
_PENDING = sa.select(requests).where(requests.c.status == Status.PENDING)
_TO_ESCALATE = _PENDING.where(requests.c.escalate_at <= sa.bindparam("now"))
_TO_REMIND = _PENDING.where(requests.c.remind_at <= sa.bindparam("now"))
_ANYTHING_DUE = sa.select(
    sa.or_(
        *(each.exists() for each in (_LAPSED_RELAYS, _DUE_REQUESTS, _LATE_PREVIEWS, _TO_ESCALATE, _TO_REMIND))
    )
)
_TURN_SECONDS = 0.2
_IN_USE = sa.select(sa.exists().where(_LIVING) | sa.exists().where(_OPEN))


def expire_if_due(transaction: Transaction, request: Row) -> Row:
    """Called before a decision or a claim, so that neither depends on the sweep being on time."""
    if request.status not in lifecycle.UNCLAIMED or request.expires_at > transaction.now:
        return request
    reason = (
        "Nobody decided in time."
        if request.status == Status.PENDING
        else "It was approved, but the agent did not come back for it in time."
    )
    return records.move(transaction, request, Status.EXPIRED, roles.SAYSO, reason=reason)


def sweep(service: Service) -> None:
    with service.read() as snapshot:
        if not snapshot.value(_ANYTHING_DUE, now=service.clock()):
            return
    if not chores.take(service, "timers", _TURN_SECONDS):
        return
    with service.change() as transaction:
        for relay in transaction.all(_LAPSED_RELAYS, now=transaction.now):
            presence.set_presence(transaction, relay, Presence.GONE)
        for request in transaction.all(_LATE_PREVIEWS, now=transaction.now):
            late = records.update(
                transaction, request, preview_state=PreviewState.LATE, preview_due=transaction.now
            )
            transaction.notices.add((late.id, Kind.CHANGED))
            settling.settle_after_preview(transaction, late)
        # While the service was down, no relay could renew a lease.
        has_settled = transaction.now > service.started_at + limits.RECONNECT_GRACE
        for request in transaction.all(_DUE_REQUESTS, now=transaction.now):
            if request.status != Status.RUNNING:
                expire_if_due(transaction, request)
            elif has_settled:
                reason = "The relay that claimed the call was lost before it reported."
                records.move(transaction, request, Status.UNKNOWN, roles.SAYSO, reason=reason)
        for request in transaction.all(_TO_ESCALATE, now=transaction.now):
            panels.escalate(transaction, request)
        for request in transaction.all(_TO_REMIND, now=transaction.now):
            panels.remind(transaction, request)


def is_in_use(service: Service) -> bool:
    with service.read() as snapshot:
        return bool(snapshot.value(_IN_USE))
