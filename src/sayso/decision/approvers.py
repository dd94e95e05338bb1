"""Who can decide a request and who can see it, and asking them: at first, again, and further up."""

from collections.abc import Set

from sayso.core import roles
from sayso.core.lifecycle import Status
from sayso.core.request import PreviewState, Request
from sayso.core.roles import Actor, Permission
from sayso.decision.change import Change, Notice, log
from sayso.policy import quorum
from sayso.policy.quorum import Approvers, People

# The members of an audience. Those of the last kind stay when other people are asked.
_ANYONE, _GROUP, _NAMED, _INVOLVED = "anyone", "group:", "named:", "involved:"
_CLOCK_ROUNDING = 1e-3


def of(request: Request) -> Approvers:
    routing = request.routing
    # Whoever has a terminal on the service's machine could be the agent's person.
    barred = {request.requester, roles.OWNER} if routing.bars_requester and request.requester else set()
    waited = request.escalated_at - request.created_at + _CLOCK_ROUNDING if request.escalated_at else 0
    return Approvers(
        request.quorum, barred, tuple(step for step in routing.escalations if step.after <= waited)
    )


def voters(request: Request, people: People) -> People:
    """Who has approved the call as it stands, with the groups that they belong to now.

    Removing a person removes their votes on open requests only, so an earlier round's are checked here.
    """
    return {
        vote.person: people.get(vote.person, set())
        for vote in request.votes
        if (vote.person in people or not request.is_covered)
        and (vote.is_signed or not request.routing.needs_passkey)
        and not (vote.is_provisional and of(request).has_seats)
    }


def awaits_confirmation(request: Request, people: People) -> bool:
    """Whether a change of the policy or of groups has made its votes enough. They count only as one is cast."""
    is_ready = not (request.preview.seen_before_edit or request.preview.state is PreviewState.WANTED)
    return request.status is Status.PENDING and is_ready and of(request).is_met(voters(request, people))


def memberships(person: Actor, people: People) -> Set[str] | None:
    """The audiences that a person belongs to. None for one who sees every request."""
    if Permission.AUDIT in person.permissions:
        return None
    groups = (_GROUP + group for group in people.get(person.name, ()))
    return {_ANYONE, _NAMED + person.name, _INVOLVED + person.name, *groups}


def can_see(request: Request, person: Actor, people: People) -> bool:
    theirs = memberships(person, people)
    return theirs is None or not request.audience.isdisjoint(theirs)


def involve(request: Request, person: str) -> Request:
    """Someone who has had a part in a request can see it for good."""
    return request._replace(audience=request.audience | {_INVOLVED + person})


def memberships_by_name(person: str) -> list[str]:
    return [_NAMED + person, _INVOLVED + person]


def ask(request: Request, now: float) -> Change:
    """The request has become pending, or is for other people now."""
    remind_after = request.routing.remind_after
    return Change(_addressed(request._replace(remind_at=remind_after and now + remind_after))).telling(
        Notice.HELD
    )


def escalate(request: Request, now: float) -> Change:
    request = _addressed(request._replace(escalated_at=now))
    change = log(request, "request.escalated", roles.SAYSO, escalations=of(request).escalations)
    return change.telling(Notice.ESCALATED)


def remind(request: Request, now: float) -> Change:
    """Each reminder comes after twice the wait of the one before."""
    change = log(request._replace(remind_at=2 * now - request.created_at), "request.reminded", roles.SAYSO)
    return change if request.escalated_at == now else change.telling(Notice.REMINDER)


def _addressed(request: Request) -> Request:
    approvers = of(request)
    audience = {member for member in request.audience if member.startswith(_INVOLVED)}
    if not approvers.needed:
        audience.add(_ANYONE)
    for people, groups in map(quorum.named_by, approvers.groups):
        audience |= {*(_NAMED + name for name in people), *(_GROUP + group for group in groups)}
    ahead = [step.after for step in request.routing.escalations if step not in approvers.escalations]
    escalate_at = request.created_at + min(ahead) if ahead else None
    return request._replace(audience=frozenset(audience), escalate_at=escalate_at)
