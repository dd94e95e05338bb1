"""A write of `sayso db` commits only once the service has its ticket. So without one, it is known not to have run."""

from sayso.core import lifecycle, limits, roles
from sayso.core.lifecycle import Status
from sayso.core.records import Relay
from sayso.core.request import Kind, Request
from sayso.decision.change import Change, move

_ASKING = "Its relay was lost during the commit. PostgreSQL is asked as soon as `sayso db` runs again."


def prepare(request: Request, ticket: str | None) -> Change:
    """The ticket is empty where the engine cannot be asked afterwards."""
    return Change(request._replace(ticket=ticket or ""))


def is_uncommitted(request: Request) -> bool:
    return bool(request.server.engine) and request.status is Status.RUNNING and request.ticket is None


def lapse(request: Request, now: float) -> Change:
    """The relay that claimed it has not been heard of."""
    if is_uncommitted(request):
        reason = "Its relay was lost before the commit, so nothing was changed."
        return move(request, Status.FAILED, roles.SAYSO, now, reason=reason)
    if request.ticket:
        return Change(request._replace(expires_at=now + limits.LEASE, reason=_ASKING))
    reason = "The relay that claimed the call was lost before it reported."
    return move(request, Status.UNKNOWN, roles.SAYSO, now, reason=reason)


def adopt(request: Request, relay: Relay, now: float) -> Change:
    """By another relay of the same agent to the same database."""
    is_orphan = request.is_relay_gone or (
        request.relay_id == relay.id and request.claimed_by not in (None, relay.id)
    )
    if request.server[:2] != relay.server[:2] or request.claimed_by == relay.id or not is_orphan:
        return Change(request)
    if request.status is Status.RUNNING and not request.ticket:
        return lapse(request, now)
    is_undo = request.kind is Kind.UNDO and request.status in lifecycle.UNCLAIMED
    if (is_undo or (request.status is Status.RUNNING and request.ticket)) and request.relay_id != relay.id:
        return Change(request._replace(relay_id=relay.id, is_relay_gone=False))
    return Change(request)


def is_in_doubt_for(request: Request, relay_id: str) -> bool:
    """Whether this relay is to ask the engine."""
    return (
        request.status is Status.RUNNING
        and bool(request.ticket)
        and request.claimed_by != request.relay_id == relay_id
    )


def resolve(request: Request, has_committed: bool, now: float) -> Change:
    reason = (
        f"Its relay was lost, and PostgreSQL says that {'it' if has_committed else 'nothing'} was committed."
    )
    return move(
        request, Status.SUCCEEDED if has_committed else Status.FAILED, roles.SAYSO, now, reason=reason
    )


def roll_back(request: Request, successor: str, now: float) -> Change:
    reason = f"Its effect was not the one approved, so nothing was committed. Request {successor} shows that effect."
    return move(request._replace(asked_again_as=successor), Status.STALE, request.agent, now, reason=reason)
