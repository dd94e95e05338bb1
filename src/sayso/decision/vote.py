"""What people do to a request: vote, edit, reject, withdraw, and resolve an unknown outcome."""

from collections.abc import Container

from sayso.core import roles, times
from sayso.core.errors import Conflict, Forbidden, SaysoError
from sayso.core.lifecycle import Status
from sayso.core.request import NO_PREVIEW, Kind, Preview, Request, Vote
from sayso.core.roles import Actor, Permission
from sayso.decision import approvers, commit
from sayso.decision.change import Change, Notice, log, move
from sayso.decision.rule import Facts, Trigger, rule
from sayso.policy import quorum
from sayso.policy.quorum import People


def may_vote(request: Request, person: Actor, people: People) -> bool:
    groups = people.get(person.name, set())
    return Permission.DECIDE in person.permissions and approvers.of(request).may_vote(person.name, groups)


def has_voted(request: Request, person: Actor, people: People) -> bool:
    """False again once a looser policy has made the votes enough, so that a voter can confirm."""
    voters = approvers.voters(request, people)
    return person.name in voters and (
        bool(request.preview.seen_before_edit) or not approvers.of(request).is_met(voters)
    )


def refusal(
    request: Request,
    person: Actor,
    people: People,
    digest: str | None,
    statuses: Container[Status] = (Status.PENDING,),
    is_cleanup: bool = False,
) -> SaysoError | None:
    """Why the person cannot act on the call that they saw, `digest`.

    A cleanup approves nothing, so it is also open to admins and to the agent's own person.
    """
    conflict, can_see = _conflict(request, digest, statuses), approvers.can_see(request, person, people)
    may_clean_up = Permission.MANAGE in person.permissions or (can_see and person.name == request.requester)
    if (can_see and (conflict or may_vote(request, person, people))) or (is_cleanup and may_clean_up):
        return conflict
    asked = approvers.of(request)
    if person.name in asked.barred and request.kind is Kind.CHANGE:
        return Forbidden(
            f"{request.requester} asked for this change, so others must decide request {request.id}."
        )
    if person.name in asked.barred:
        return Forbidden(
            f"{request.agent} works for {request.requester}, and the rule for request {request.id} "
            "needs someone else to decide it, under their own name."
        )
    if not asked.needed:
        return Forbidden(f"{person.name} was not asked about request {request.id}.")
    return Forbidden(
        f"Request {request.id} needs {quorum.in_words(asked.needed)}, and {person.name} is in no such group."
    )


def _conflict(request: Request, digest: str | None, statuses: Container[Status]) -> Conflict | None:
    if request.status is Status.EXPIRED:
        ended = times.iso(request.ended_at or request.expires_at)
        return Conflict(f"Request {request.id} expired at {ended}. Nothing ran; the agent can ask again.")
    if request.status not in statuses:
        decided = f"was already decided by {request.decided_by} and " if request.decided_by else ""
        way_out = " It can still be withdrawn." if request.status is Status.APPROVED else ""
        return Conflict(f"Request {request.id} {decided}is now {request.shown_status}.{way_out}")
    if digest not in (None, request.digest):
        return Conflict(f"Request {request.id} has changed since you saw it. Look at it again.")
    return None


def grant_refusal(request: Request, person: Actor, people: People, wraps_calls: bool) -> Forbidden | None:
    """Why the person cannot allow later calls like this one."""
    asked = approvers.of(request)
    if request.kind is not Kind.CALL:
        return Forbidden(
            "Only people decide this kind of request, one at a time. Approve it without a grant."
        )
    if not asked.is_met({person.name: people.get(person.name, set())}):
        return Forbidden(
            f"This call needs {quorum.in_words(asked.needed)}, and nobody can grant what they could not approve alone. "
            "Nothing was decided: approve it without a grant."
        )
    if wraps_calls:
        return Forbidden(
            f"A grant for {request.tool} would cover every tool behind it. Nothing was decided: "
            "approve it without a grant, and allow single tools with a rule."
        )
    return None


def preview_seen(request: Request, named: str | None) -> str | None:
    """The preview that a vote is bound to. The voter has `named` it, or else counts as having seen it."""
    current = request.preview.measured
    if named == NO_PREVIEW and current:
        raise Conflict(f"Request {request.id} has a preview now, which you have not seen. Look at it again.")
    if named not in (None, NO_PREVIEW, current):
        raise Conflict(f"The preview of request {request.id} is not the one that you saw. Look at it again.")
    return current


def vote(
    request: Request,
    facts: Facts,
    person: Actor,
    seen: str | None,
    comment: str | None,
    now: float,
    is_signed: bool = False,
    is_provisional: bool = False,
) -> Change:
    if has_voted(request, person, facts.people):
        raise Conflict(f"You have already approved request {request.id}, and each person counts once.")
    request = approvers.involve(request, person.name)._replace(comment=comment or request.comment)
    # An edit can route a call to other people, and then its author has no vote.
    if request.status is not Status.PENDING or not may_vote(request, person, facts.people):
        return Change(request).telling(Notice.CHANGED)
    others = [each for each in request.votes if each.person != person.name]
    own = Vote(
        person.name, max((each.order for each in request.votes), default=0) + 1, is_signed, is_provisional
    )
    preview = request.preview
    approved = None if preview.seen_before_edit else preview.approved or seen
    change = log(
        request._replace(votes=(*others, own), preview=preview._replace(approved=approved)),
        "request.voted",
        person.name,
        groups=sorted(facts.people.get(person.name, ())) or None,
        preview=seen or NO_PREVIEW,
        content={"comment": comment} if comment else None,
    )
    return change.telling(Notice.CHANGED).then(rule(change.request, facts, Trigger.VOTE, now, person.name))


def edit(
    request: Request, person: str, arguments: str, digest: str, likeness: str, preview: Preview
) -> Change:
    """An edit is a new call, with no votes and no verdict."""
    edited = request._replace(
        arguments=arguments,
        digest=digest,
        likeness=likeness,
        preview=preview,
        edited_by=person,
        authority=request.id,
        votes=(),
        shares=(),
        comment=None,
        judgement=None,
    )
    return log(edited, "request.edited", person, was=request.digest, content={"arguments": arguments})


def rehearse(request: Request, person: str, preview: Preview) -> Change:
    """Votes were given for the preview that the rehearsal replaces."""
    change = log(request._replace(preview=preview, judgement=None), "preview.rehearsed", person)
    for each in request.votes:
        change = change.then(lapse(change.request, each.person, person))
    return change.telling(Notice.CHANGED)


def count_votes_on_edit(request: Request, facts: Facts, surprise: str | None, now: float) -> Change:
    """The edit's preview has come. With a `surprise` in it, those who voted unseen must look and vote again."""
    preview = request.preview._replace(seen_before_edit=None)
    if surprise:
        change = Change(request._replace(preview=preview, needs_a_person=True))
        for each in request.votes:
            change = change.then(lapse(change.request, each.person, roles.SAYSO, surprise))
    else:
        change = Change(request._replace(preview=preview._replace(approved=preview.measured)))
    return change.then(rule(change.request, facts, Trigger.VOTE, now))


def lapse(request: Request, person: str, actor: str, reason: str | None = None) -> Change:
    votes = tuple(each for each in request.votes if each.person != person)
    return log(request._replace(votes=votes), "vote.lapsed", actor, principal=person, reason=reason)


def end(request: Request, status: Status, person: str, comment: str | None, now: float) -> Change:
    """Reject or withdraw. One rejection ends a request, whoever else has approved."""
    if commit.is_uncommitted(request):
        request, reason = request._replace(abandoned_by=person, decided_by=person), "It was rolled back."
        return move(request, Status.WITHDRAWN, person, now, reason=reason)
    if request.status is Status.RUNNING:
        reason = f"{person} gave up waiting for the server's answer."
        return move(request._replace(abandoned_by=person), Status.UNKNOWN, person, now, reason=reason)
    request = approvers.involve(request, person)._replace(decided_by=person, decided_at=now, comment=comment)
    return move(request, status, person, now, content={"comment": comment} if comment else None)


def resolve_unknown(request: Request, person: str, ran: bool, now: float) -> Change:
    reason = f"Its outcome was unknown, and {person} found that it {'ran' if ran else 'did not run'}."
    return move(request, Status.SUCCEEDED if ran else Status.FAILED, person, now, reason=reason)
