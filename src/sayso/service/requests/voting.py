"""A person's answer to a request."""

from collections.abc import Container, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from sayso.core import lifecycle, times
from sayso.core.errors import Conflict, Forbidden, InvalidInput, SaysoError
from sayso.core.jsontext import Object
from sayso.core.lifecycle import Status
from sayso.core.roles import Actor, Permission
from sayso.policy import quorum
from sayso.service import creating, panels, records, repeats, settling
from sayso.service.context import Service
from sayso.service.controls import grants, policies
from sayso.service.outgoing import Kind
from sayso.service.people import credentials, directory
from sayso.service.requests import drafts, edits, preview_reads, previews, timers
from sayso.store.tables import votes
from sayso.store.transaction import Row, Snapshot, Transaction


class Approval(NamedTuple):
    """What a person says yes to."""

    digest: str | None = None
    """Of the call that they saw."""
    arguments: Object | None = None
    """In place of that call's."""
    comment: str | None = None
    grant: grants.Terms | None = None
    preview: str | None = None
    """The digest of the preview that they saw, or "none". By default it is the request's current one."""


class _Rehearsed(Exception):
    """Rolls its transaction back."""


def approve(service: Service, person: Actor, request_id: str, **approval: Any) -> str | None:
    """Vote for a call. The keywords are the fields of `Approval`. Returns the grant's id."""
    with _approving(service, person, request_id, Approval(**approval)) as given:
        return given and given.id


def try_grant(service: Service, person: Actor, request_id: str, **fields: Any) -> Object:
    """The bounds of the grant that `approve` would give, and what it would release. Nothing is stored."""
    approval = Approval(**fields)
    if approval.grant is None:
        raise InvalidInput("grant: give the terms to try.")
    approval = approval._replace(grant=approval.grant._replace(releases=None))
    with suppress(_Rehearsed), _approving(service, person, request_id, approval) as given:
        raise _Rehearsed
    assert given is not None
    return {"bounds": str(given.bounds), "releases": given.released}


@contextmanager
def _approving(
    service: Service, person: Actor, request_id: str, approval: Approval
) -> Iterator[grants.Given | None]:
    service.require(person, Permission.DECIDE)
    if approval.arguments is not None:
        _check_edit(service, person, request_id, approval.arguments, approval.digest)
    with _deciding(service, person, request_id, approval.digest) as (transaction, request):
        if (controls := policies.controls(transaction)).policy is None:
            raise Conflict(f"{controls.halt} {controls.policy_problem}")
        if approval.arguments is not None and edits.changes(transaction, request, approval.arguments):
            request, seen = edits.apply(transaction, request, person, approval.arguments, approval.preview)
        else:
            seen = previews.seen(request, approval.preview)
        request = _vote(transaction, request, person, seen, approval.comment)
        if request.seen_before_edit:
            if request.preview_state not in preview_reads.AWAITED:
                request = previews.count_votes_on_edit(transaction, request)
            if approval.grant and (request.seen_before_edit or not panels.voters_of(transaction, request)):
                raise Conflict(
                    "A grant for the edited call would allow an effect that you have not seen. Nothing was decided: "
                    "approve the edit without a grant, or have it previewed first."
                )
        yield approval.grant and grants.give(transaction, request, person, approval.grant)


def _vote(
    transaction: Transaction, request: Row, person: Actor, seen: str | None, comment: str | None
) -> Row:
    if has_voted(transaction, request, person):
        raise Conflict(f"You have already approved request {request.id}, and each person counts once.")
    panels.admit(transaction, request, person.name)
    transaction.notices.add((request.id, Kind.CHANGED))
    if comment:
        request = records.update(transaction, request, comment=transaction.keep(comment))
    # An edit can route a call to other people, and then its author has no vote.
    if not may_vote(transaction, request, person) or request.status != Status.PENDING:
        return request
    transaction.execute(
        votes.delete().where(votes.c.request_id == request.authority, votes.c.person == person.name)
    )
    transaction.execute(
        votes.insert(),
        {"request_id": request.authority, "person": person.name, "revision": transaction.revision},
    )
    records.log(
        transaction,
        request,
        "request.voted",
        person.name,
        groups=sorted(directory.groups_of(transaction, person.name)) or None,
        preview=seen or preview_reads.NONE_SEEN,
        content={"comment": request.comment} if comment else None,
    )
    bound_to = None if request.seen_before_edit else request.bound_to or seen
    request = records.update(transaction, request, bound_to=bound_to)
    return settling.settle(transaction, request, person.name, may_allow=False, is_voting=True)


def try_edit(service: Service, person: Actor, request_id: str, arguments: Object, digest: str | None) -> None:
    """Have an edit previewed, for `editing.review`. The request and its votes stay as they are."""
    service.require(person, Permission.DECIDE)
    _check_edit(service, person, request_id, arguments, digest)
    with _deciding(service, person, request_id, digest) as (transaction, request):
        drafts.start(transaction, request, person.name, arguments)


def _check_edit(
    service: Service, person: Actor, request_id: str, arguments: Object, digest: str | None
) -> None:
    with _deciding(service, person, request_id, digest):
        pass  # Whoever may not decide hears why, and nothing of the call.
    # Outside the transaction, since a server's schema can be slow to apply.
    edits.check(service, person, request_id, arguments)


def has_voted(snapshot: Snapshot, request: Row, person: Actor) -> bool:
    """False again once a looser policy has made the votes enough, so that a voter can confirm."""
    voters = panels.voters_of(snapshot, request)
    return person.name in voters and (
        bool(request.seen_before_edit) or not panels.panel_of(request).is_met(voters)
    )


def may_vote(snapshot: Snapshot, request: Row, person: Actor) -> bool:
    groups = directory.groups_of(snapshot, person.name)
    return Permission.DECIDE in person.permissions and panels.panel_of(request).may_vote(person.name, groups)


def reject(
    service: Service, person: Actor, request_id: str, *, digest: str | None = None, comment: str | None = None
) -> None:
    """One rejection ends a request, whoever else has approved."""
    service.require(person, Permission.DECIDE)
    with _deciding(service, person, request_id, digest) as (transaction, request):
        _end(transaction, request, Status.REJECTED, person, comment)


def withdraw(
    service: Service, person: Actor, request_id: str, *, digest: str | None = None, comment: str | None = None
) -> None:
    """End a request without saying no to its call. One that is running becomes `unknown`, and frees its relay."""
    service.require(person, Permission.DECIDE)
    with _deciding(service, person, request_id, digest, lifecycle.OPEN, is_tidying=True) as (
        transaction,
        request,
    ):
        if request.status == Status.RUNNING:
            reason = f"{person.name} gave up waiting for the server's answer."
            records.move(
                transaction, request, Status.UNKNOWN, person.name, reason=reason, abandoned_by=person.name
            )
        else:
            _end(transaction, request, Status.WITHDRAWN, person, comment)


def settle_unknown(service: Service, person: Actor, request_id: str, ran: bool) -> None:
    """A person has checked the effect of a call whose outcome was lost."""
    service.require(person, Permission.DECIDE)
    with _deciding(service, person, request_id, None, (Status.UNKNOWN,), is_tidying=True) as (
        transaction,
        request,
    ):
        reason = (
            f"Its outcome was unknown, and {person.name} found that it {'ran' if ran else 'did not run'}."
        )
        records.move(
            transaction, request, Status.SUCCEEDED if ran else Status.FAILED, person.name, reason=reason
        )


def ask_again(service: Service, person: Actor, request_id: str) -> str:
    """Make the agent's original call a new request, which the agent's repeat or resume then finds."""
    service.require(person, Permission.DECIDE)
    with service.change() as transaction:
        request = panels.visible(transaction, person, request_id)
        if request.asked_again_as:
            return str(request.asked_again_as)
        if request.status not in lifecycle.ASKABLE_AGAIN or records.is_approval(request):
            raise Conflict(f"Request {request.id} is {request.status}, so it cannot be asked again.")
        again = repeats.open_repeat(transaction, request) or creating.create(
            transaction, request.relay_id, records.original_call_of(transaction, request), may_allow=False
        )
        panels.admit(transaction, again, person.name)
        records.update(transaction, request, asked_again_as=again.id)
        records.log(transaction, request, "request.asked_again", person.name, again=again.id)
        return str(again.id)


@contextmanager
def _deciding(
    service: Service,
    person: Actor,
    request_id: str,
    digest: str | None,
    when: Container[Status] = (Status.PENDING,),
    is_tidying: bool = False,
) -> Iterator[tuple[Transaction, Row]]:
    """A transaction on a request that the person can decide. Otherwise the attempt is logged and refused.

    What approves nothing, `is_tidying`, is also open to admins and to the agent's own person.
    """
    service.follow_policy()
    with service.change() as transaction:
        credentials.check_standing(transaction, person, Permission.DECIDE, transaction.now)
        request = timers.expire_if_due(transaction, records.get(transaction, request_id))
        is_entitled = (
            may_vote(transaction, request, person) and panels.concerns(transaction, person, request)
        ) or (is_tidying and (Permission.MANAGE in person.permissions or person.name == request.requester))
        refusal = _why_not(request, digest, when)
        if not is_entitled and not (refusal and panels.concerns(transaction, person, request)):
            refusal = Forbidden(_why_not_theirs(request, person))
        if refusal is None:
            yield transaction, request
            return
        records.log(
            transaction, request, "attempt.refused", person.name, attempt="decide", reason=str(refusal)
        )
    raise refusal


def _why_not_theirs(request: Row, person: Actor) -> str:
    panel = panels.panel_of(request)
    if person.name in panel.barred:
        return (
            f"{request.agent} works for {request.requester}, and the rule for request {request.id} "
            "needs someone else to decide it, under their own name."
        )
    if not panel.needed:
        return f"{person.name} was not asked about request {request.id}."
    return (
        f"Request {request.id} needs {quorum.in_words(panel.needed)}, and {person.name} is in no such group."
    )


def _why_not(request: Row, digest: str | None, when: Container[Status]) -> SaysoError | None:
    if request.status == Status.EXPIRED:
        ended = times.iso(request.ended_at)
        return Conflict(f"Request {request.id} expired at {ended}. Nothing ran; the agent can ask again.")
    if request.status not in when:
        decided = f"was already decided by {request.decided_by} and " if request.decided_by else ""
        way_out = " It can still be withdrawn." if request.status == Status.APPROVED else ""
        return Conflict(f"Request {request.id} {decided}is now {records.status_of(request)}.{way_out}")
    if digest not in (None, request.digest):
        return Conflict(f"Request {request.id} has changed since you saw it. Look at it again.")
    return None


def _end(transaction: Transaction, request: Row, ending: Status, person: Actor, comment: str | None) -> None:
    kept = transaction.keep(comment) if comment else None
    panels.admit(transaction, request, person.name)
    records.move(
        transaction,
        request,
        ending,
        person.name,
        decided_by=person.name,
        decided_at=transaction.now,
        comment=kept,
    )
