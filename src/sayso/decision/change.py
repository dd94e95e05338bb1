"""What a decision returns, and the one way in which a request's status changes."""

from enum import StrEnum
from typing import NamedTuple, Unpack, cast

from sayso.core import lifecycle, limits, roles
from sayso.core.errors import Conflict
from sayso.core.events import Details, Event, Name
from sayso.core.lifecycle import Status
from sayso.core.request import Request


class Notice(StrEnum):
    HELD = "held"
    REMINDER = "reminder"
    ESCALATED = "escalated"
    CHANGED = "changed"
    EXCEEDED = "exceeded"
    """A write has changed more rows than its approvers were shown."""


class Change(NamedTuple):
    request: Request
    events: tuple[Event, ...] = ()
    notices: frozenset[Notice] = frozenset()

    def then(self, later: "Change") -> "Change":
        return Change(later.request, self.events + later.events, self.notices | later.notices)

    def telling(self, notice: Notice) -> "Change":
        return self._replace(notices=self.notices | {notice})


def log(of: Request, name: Name, actor: str, /, **details: Unpack[Details]) -> Change:
    call = Details(request=of.id, agent=of.agent, server=of.server.name, tool=of.tool, digest=of.digest)
    return Change(of, (Event(name, actor, call | details),))


def move(of: Request, status: Status, actor: str, now: float, /, **details: Unpack[Details]) -> Change:
    """One transition of the life cycle, with its log entry. A `reason` also becomes the request's."""
    if not lifecycle.can_move(of.status, status):
        raise Conflict(f"Request {of.id} is {of.status}, and cannot become {status}.")
    request = of._replace(status=status, reason=details.get("reason") or of.reason)
    if status is Status.APPROVED:
        request = request._replace(expires_at=now + limits.APPROVAL_LIFETIME)
    elif status is Status.RUNNING:
        request = request._replace(expires_at=now + limits.LEASE)
    elif status is not Status.PENDING:
        request = request._replace(ended_at=now, ticket=request.ticket and "")
    if status in lifecycle.NEVER_RAN and not request.is_covered:
        request = request._replace(shares=())
    return log(request, cast(Name, f"request.{status}"), actor, **details).telling(Notice.CHANGED)


def expire(request: Request, now: float) -> Change:
    """Comes before every vote and claim, so that neither depends on a timer being on time."""
    if request.status not in lifecycle.UNCLAIMED or request.expires_at > now:
        return Change(request)
    reason = (
        "Nobody decided in time."
        if request.status is Status.PENDING
        else "It was approved, but the agent did not come back for it in time."
    )
    return move(request, Status.EXPIRED, roles.SAYSO, now, reason=reason)


def withdraw(request: Request, by: str, now: float, reason: str) -> Change:
    return move(request._replace(decided_by=by, decided_at=now), Status.WITHDRAWN, by, now, reason=reason)


def tool_changed(request: Request, now: float) -> Change:
    reason = "The server changed the tool's definition after the call was made."
    return move(request, Status.STALE, roles.SAYSO, now, reason=reason)
