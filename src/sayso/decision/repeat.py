"""Whether a call is a repeat of an earlier request, or a new call that looks the same.

A time-out cannot tell a dead relay from a slow one, so nothing runs a second time on the strength of one.
A call that matches another relay's request challenges that relay. Only an answer proves that there are two
callers. Silence makes the call a repeat.
"""

from collections.abc import Mapping, Sequence
from enum import Enum, auto
from typing import NamedTuple

from sayso.core import lifecycle, limits
from sayso.core.lifecycle import Status
from sayso.core.records import Relay
from sayso.core.request import Request


class Liveness(Enum):
    """What is known of another relay, since this call arrived."""

    UNPROVEN = auto()
    ANSWERED = auto()
    SILENT = auto()
    SAME_CLIENTS = auto()
    """Both serve clients that have no session, whose next call may come to any node."""


class Join(NamedTuple):
    request: Request
    takes_over: bool = False
    """The agent has left the request's relay for this one."""


class Challenge(NamedTuple):
    relays: frozenset[str]


def find(
    earlier: Sequence[Request], relay: Relay, liveness: Mapping[str, Liveness], now: float
) -> Join | Challenge | None:
    """`earlier` are the requests for the very same call, newest first. None means that the call is new."""
    unproven = set()
    for request in sorted(earlier, key=lambda each: not _is_of(each, relay)):
        if not _is_joinable(request, now):
            continue
        if _is_of(request, relay) or _was_just_rejected(request, now):
            return Join(request, request.is_relay_gone and request.relay_id != relay.id)
        if request.is_relay_gone or request.relay_id is None:
            return Join(request, takes_over=True)
        if request.claimed_by and not request.waiters.relays:
            return Join(request)  # It was sent, and its caller has left. A relay can outlive its client.
        match liveness.get(request.relay_id, Liveness.UNPROVEN):
            case Liveness.SILENT:
                return Join(request, takes_over=True)
            case Liveness.SAME_CLIENTS:
                return Join(request)
            case Liveness.UNPROVEN:
                unproven.add(request.relay_id)
    return Challenge(frozenset(unproven)) if unproven else None


def _is_of(request: Request, relay: Relay) -> bool:
    return relay.id in (request.relay_id, request.claimed_by) or relay.id in request.waiters.relays


def _was_just_rejected(request: Request, now: float) -> bool:
    return request.status is Status.REJECTED and _age(request, now) < limits.REJECTION_MEMORY


def _is_joinable(request: Request, now: float) -> bool:
    """The same call joins its request until the agent has been given the outcome."""
    is_old_news = request.status in lifecycle.NEVER_RAN and _age(request, now) > limits.PENDING_LIFETIME
    if request.asked_again_as or is_old_news:
        return False
    return not request.is_delivered or _was_just_rejected(request, now)


def is_joinable_approval(request: Request, now: float) -> bool:
    """So that the retry of a client that gave up finds its request, and a rejected one pages nobody."""
    is_unread = not request.is_delivered and _age(request, now) < limits.APPROVAL_LIFETIME
    return request.status in lifecycle.OPEN or is_unread or _was_just_rejected(request, now)


def _age(request: Request, now: float) -> float:
    return now - (request.ended_at or now)
