"""A person's answer to a request."""

from collections.abc import Container, Iterator
from contextlib import contextmanager

from sayso.core import jsontext, lifecycle, times
from sayso.core.errors import Conflict, Forbidden, InvalidInput, SaysoError
from sayso.core.jsontext import Object
from sayso.core.lifecycle import Status
from sayso.core.roles import Actor, Permission
from sayso.core.verdict import Action
from sayso.identity import principals, tokens
from sayso.policy import ambiguity, quorum
from sayso.policy.likeness import likeness
from sayso.service import (
    creating,
    granting,
    looks,
    panels,
    policies,
    records,
    repeats,
    settling,
    timers,
)
from sayso.service.context import Service
from sayso.service.looks import PreviewState
from sayso.service.outgoing import Kind
from sayso.store.tables import votes
from sayso.store.transaction import Row, Snapshot, Transaction


def approve(
    service: Service,
    person: Actor,
    request_id: str,
    *,
    digest: str | None = None,
    arguments: Object | None = None,
    comment: str | None = None,
    grant: granting.Terms | None = None,
    preview: str | None = None,
) -> str | None:
    """Vote for the call that the person saw, `digest`, or for `arguments` in its place. Returns the grant's id.

    `preview` is the digest of the preview that they saw, or "none". By default it is the current one.
    """
    service.require(person, Permission.DECIDE)
    if arguments is not None:
        with _deciding(service, person, request_id, digest):
            pass  # Whoever may not decide hears why, and nothing of the call.
        # Outside the transaction, since a server's schema can be slow to apply.
        check_edit(service, person, request_id, arguments)
    with _deciding(service, person, request_id, digest) as (transaction, request):
        if (controls := policies.controls(transaction)).policy is None:
            raise Conflict(f"{controls.halt} {controls.policy_problem}")
        seen = _seen_preview(request, preview)
        if arguments is not None:
            edited = _edit(transaction, request, person, arguments)
            # An edit with the same target, such as new text for one file, stays bound to what was seen of it.
            has_same_target = transaction.content(edited.looks) == transaction.content(request.looks)
            if edited.digest != request.digest:
                transaction.discard(request.looks, request.preview_facts)
            request, seen = edited, seen if has_same_target else None
        if has_voted(transaction, request, person):
            raise Conflict(f"You have already approved request {request.id}, and each person counts once.")
        panels.admit(transaction, request, person.name)
        transaction.notices.add((request.id, Kind.CHANGED))
        if comment:
            request = records.update(transaction, request, comment=transaction.keep(comment))
        # An edit can route a call to other people, and then its author has no vote.
        if may_vote(transaction, request, person) and request.status == Status.PENDING:
            vote = {"request_id": request.authority, "person": person.name, "revision": transaction.revision}
            transaction.execute(
                votes.delete().where(votes.c.request_id == request.authority, votes.c.person == person.name)
            )
            transaction.execute(votes.insert(), vote)
            groups = sorted(principals.groups_of(transaction, person.name))
            content = {"comment": request.comment} if comment else None
            records.log(
                transaction,
                request,
                "request.voted",
                person.name,
                groups=groups or None,
                preview=seen or "none",
                content=content,
            )
            request = settling.settle(
                transaction,
                records.update(transaction, request, bound_to=request.bound_to or seen),
                person.name,
                may_allow=False,
                is_voting=True,
            )
        return grant and granting.give(transaction, request, person, grant)


def _seen_preview(request: Row, named: str | None) -> str | None:
    current = request.preview if request.preview_state == PreviewState.MEASURED else None
    if named not in (None, "none", current):
        raise Conflict(f"The preview of request {request.id} is not the one that you saw. Look at it again.")
    return None if named == "none" else current


def has_voted(snapshot: Snapshot, request: Row, person: Actor) -> bool:
    """False again once a looser policy has made the votes enough, so that a voter can confirm."""
    voters = panels.voters_of(snapshot, request)
    return person.name in voters and not panels.panel_of(request).is_met(voters)


def may_vote(snapshot: Snapshot, request: Row, person: Actor) -> bool:
    groups = principals.groups_of(snapshot, person.name)
    return Permission.DECIDE in person.permissions and panels.panel_of(request).may_vote(person.name, groups)


def check_edit(service: Service, person: Actor, request_id: str, arguments: Object) -> list[str]:
    """Raises `InvalidInput`, or returns what the person should know of the edited call."""
    service.require(person, Permission.DECIDE)
    service.follow_policy()
    with service.read() as snapshot:
        request = panels.visible(snapshot, person, request_id)
        call = records.call_of(snapshot, request)
        if records.is_approval(request) and arguments and not call.arguments:
            raise InvalidInput(
                "This request has no payload, so its agent would not hear of an edit. Reject it with a comment."
            )
        ambiguity.check_edit(call, arguments)
        edited = call._replace(arguments=arguments, preview=None)
        verdict = settling.verdict_on(snapshot, request, edited)
        has_votes = bool(panels.voters_of(snapshot, request).keys() - {person.name})
    if verdict.action is Action.DENY:
        raise InvalidInput(
            f"The policy refuses the edited call, so the request is unchanged. {verdict.reason}"
        )
    notes = ambiguity.warnings(edited)
    if verdict.quorum and verdict.quorum != jsontext.parse(request.quorum):
        notes.append(f"As edited, the call needs {quorum.in_words(verdict.quorum)}. {verdict.reason}")
    return [*notes, "An edit voids the approvals given so far."] if has_votes else notes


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
        reason = f"Its outcome was lost, and {person.name} found that it {'ran' if ran else 'did not run'}."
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
        tokens.check_standing(transaction, person, Permission.DECIDE, transaction.now)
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


def _edit(transaction: Transaction, request: Row, person: Actor, arguments: Object) -> Row:
    """An edit is a new call: earlier votes lapse, and it meets the policy again."""
    call = records.call_of(transaction, request)
    if jsontext.canonical(arguments) == jsontext.canonical(call.arguments):
        return request
    kept = transaction.keep(arguments)
    transaction.execute(votes.delete().where(votes.c.request_id == request.id))
    edited = records.update(
        transaction,
        request,
        arguments=kept,
        digest=call.digest(kept, request.input),
        authority=request.id,
        edited_by=person.name,
        comment=None,
        likeness=likeness(call._replace(arguments=arguments)),
        **looks.fresh_columns(
            transaction, call._replace(arguments=arguments), is_wanted=not records.is_approval(request)
        ),
    )
    records.log(
        transaction, edited, "request.edited", person.name, was=request.digest, content={"arguments": kept}
    )
    return settling.settle(transaction, edited, may_allow=False)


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
