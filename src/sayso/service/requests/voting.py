"""A person's answer to a request. `decision.vote` has the rules."""

from collections.abc import Callable, Container
from functools import partial
from typing import Any, NamedTuple, TypeVar

from sayso.core import lifecycle
from sayso.core.errors import Conflict, InvalidInput, SaysoError
from sayso.core.jsontext import Object
from sayso.core.lifecycle import Status
from sayso.core.protocol import PreviewRead
from sayso.core.request import Kind, PreviewState, Request
from sayso.core.roles import Actor, Permission
from sayso.decision import approvers, vote
from sayso.decision.change import Change, expire, log
from sayso.decision.rule import Trigger
from sayso.service.context import Service
from sayso.service.controls import grants, review
from sayso.service.people import credentials, directory
from sayso.service.requests import cards, creation, drafts, edits, facts, preview_reads, previews, records
from sayso.store import contents, request_queries, requests
from sayso.store.database import Locks
from sayso.store.transaction import Transaction

T = TypeVar("T")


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
    may_wait: bool = False


class PreviewIsComing(Exception):
    """For a vote that names no preview, and `may_wait`. Without one, `sayso db` would let no row change."""


class _DryRun(Exception):
    """Rolls its transaction back."""


def approve(service: Service, person: Actor, request_id: str, **fields: Any) -> Object:
    """Vote for a call. The keywords are those of `Approval`. Returns the request's summary, with `new_grant`."""

    def answer(transaction: Transaction, request: Request, given: grants.Given | None) -> Object:
        return {**cards.summary_of(transaction, request), "new_grant": given and given.id}

    return _approve(service, person, request_id, Approval(**fields), answer)


def try_grant(service: Service, person: Actor, request_id: str, **fields: Any) -> Object:
    """The bounds of the grant that `approve` would give, and what it would release. Nothing is stored."""
    approval = Approval(**fields)
    if approval.grant is None:
        raise InvalidInput("grant: give the terms to try.")

    def answer(transaction: Transaction, request: Request, given: grants.Given | None) -> Object:
        raise _DryRun(given)

    try:
        return _approve(
            service,
            person,
            request_id,
            approval._replace(grant=approval.grant._replace(releases=None)),
            answer,
        )
    except _DryRun as tried:
        return {"bounds": str(tried.args[0].bounds), "releases": tried.args[0].released}


def _approve(
    service: Service,
    person: Actor,
    request_id: str,
    approval: Approval,
    answer: Callable[[Transaction, Request, grants.Given | None], Object],
) -> Object:
    if approval.arguments is not None:
        _check_edit(service, person, request_id, approval.arguments, approval.digest)

    def work(transaction: Transaction, request: Request) -> Object:
        if (controls := transaction.controls).policy is None:
            raise Conflict(f"{controls.halt} {controls.policy_problem}")
        is_coming = (
            request.server.engine
            and request.preview.state is PreviewState.WANTED
            and not request.is_relay_gone
        )
        if approval.may_wait and approval.preview is None and is_coming:
            raise PreviewIsComing
        key = None
        if approval.arguments is not None and edits.is_new(transaction, request, approval.arguments):
            request, seen, key = edits.apply(
                transaction, request, person, approval.arguments, approval.preview
            )
        else:
            seen = vote.preview_seen(request, approval.preview)
        comment = contents.keep(transaction, approval.comment) if approval.comment else None
        change = vote.vote(
            request, facts.of(transaction, request, key), person, seen, comment, transaction.now
        )
        request = records.save(transaction, request, change)
        if request.preview.seen_before_edit:
            if not request.preview.is_awaited:
                request = records.save(
                    transaction, request, previews.count_votes_on_edit(transaction, request, key)
                )
            if approval.grant and (request.preview.seen_before_edit or not request.votes):
                raise Conflict(
                    "A grant for the edited call would allow an effect that you have not seen. Nothing was decided: "
                    "approve the edit without a grant, or have it previewed first."
                )
        return answer(
            transaction, request, approval.grant and grants.give(transaction, request, person, approval.grant)
        )

    return _act(
        service, person, request_id, work, approval.digest, changes_controls=approval.grant is not None
    )


def try_edit(service: Service, person: Actor, request_id: str, arguments: Object, digest: str | None) -> None:
    """Have an edit previewed, for `edits.review`. The request and its votes stay as they are."""
    _check_edit(service, person, request_id, arguments, digest)
    _act(service, person, request_id, partial(drafts.start, person=person.name, arguments=arguments), digest)


def _check_edit(
    service: Service, person: Actor, request_id: str, arguments: Object, digest: str | None
) -> None:
    _act(
        service, person, request_id, lambda *_: None, digest
    )  # Whoever may not decide hears nothing of the call.
    edits.check(service, person, request_id, arguments)


def rehearse(service: Service, person: Actor, request_id: str, *, digest: str | None = None) -> None:
    """Have `sayso db` run the write and roll it back, so that the card shows what it really changes."""

    def work(transaction: Transaction, request: Request) -> None:
        if why := cards.why_no_rehearsal(transaction, request, person):
            raise Conflict(why)
        call = records.call_of(transaction, request)
        read = PreviewRead(
            tool=call.tool, arguments=call.arguments, unless=None, directions={"step": "rehearse"}
        )
        contents.discard(transaction, request.preview.reads, request.preview.facts)
        change = vote.rehearse(request, person.name, preview_reads.start(transaction, [read]))
        records.save(
            transaction, request, change.then(facts.rule_on(transaction, change.request, Trigger.REVIEW))
        )

    _act(service, person, request_id, work, digest)


def reject(
    service: Service, person: Actor, request_id: str, *, digest: str | None = None, comment: str | None = None
) -> None:
    _act(service, person, request_id, _ending(Status.REJECTED, person, comment), digest)


def withdraw(
    service: Service, person: Actor, request_id: str, *, digest: str | None = None, comment: str | None = None
) -> None:
    """End a request without saying no to its call. One that is running becomes `unknown`, and frees its relay."""
    _act(
        service,
        person,
        request_id,
        _ending(Status.WITHDRAWN, person, comment),
        digest,
        lifecycle.OPEN,
        is_cleanup=True,
    )


def _ending(status: Status, person: Actor, comment: str | None) -> Callable[[Transaction, Request], Request]:
    def work(transaction: Transaction, request: Request) -> Request:
        kept = (
            contents.keep(transaction, comment) if comment and request.status is not Status.RUNNING else None
        )
        return records.save(
            transaction, request, vote.end(request, status, person.name, kept, transaction.now)
        )

    return work


def resolve_unknown(service: Service, person: Actor, request_id: str, ran: bool) -> None:
    """A person has checked the effect of a call whose outcome was lost."""

    def work(transaction: Transaction, request: Request) -> None:
        records.save(transaction, request, vote.resolve_unknown(request, person.name, ran, transaction.now))

    _act(service, person, request_id, work, None, (Status.UNKNOWN,), is_cleanup=True)


def ask_again(service: Service, person: Actor, request_id: str) -> str:
    """Make the agent's original call a new request, which the agent's repeat or resume then finds."""
    service.require(person, Permission.DECIDE)
    with service.peek() as snapshot:
        seen = records.visible(snapshot, person, request_id)

    def work(transaction: Transaction) -> str:
        request = records.get(transaction, seen.id)
        if request.asked_again_as:
            return request.asked_again_as
        if request.status not in lifecycle.ASKABLE_AGAIN or request.kind is not Kind.CALL:
            raise Conflict(f"Request {request.id} is {request.status}, so it cannot be asked again.")
        before = next(
            iter(requests.lock(transaction, request_queries.open_for_same_call(transaction, request))), None
        )
        if before:
            change = Change(before)
        else:
            call = records.original_call_of(transaction, request)
            change = creation.rule_on(
                transaction, creation.again(transaction, request, call, needs_a_person=True)
            )
        again = records.save(
            transaction, before, change._replace(request=approvers.involve(change.request, person.name))
        )
        asked = log(
            request._replace(asked_again_as=again.id), "request.asked_again", person.name, again=again.id
        )
        records.save(transaction, request, asked)
        return again.id

    return service.transact(work, Locks(names=(seen.first_round,), request=seen.id))


def _act(
    service: Service,
    person: Actor,
    request_id: str,
    action: Callable[[Transaction, Request], T],
    digest: str | None,
    statuses: Container[Status] = (Status.PENDING,),
    is_cleanup: bool = False,
    changes_controls: bool = False,
) -> T:
    """Run `action` on the locked request, if the person may act on it. Otherwise the attempt is logged and refused."""
    service.require(person, Permission.DECIDE)
    service.follow_policy()

    def work(transaction: Transaction) -> T | SaysoError:
        request = records.get(transaction, request_id)
        credentials.check(transaction, person, Permission.DECIDE, transaction.now)
        request = records.save(transaction, request, expire(request, transaction.now))
        if review.is_outdated(transaction, request):
            request = review.rule_again(transaction, request)
        refusal = vote.refusal(request, person, directory.everyone(transaction), digest, statuses, is_cleanup)
        if refusal is None:
            return action(transaction, request)
        records.save(
            transaction,
            request,
            log(request, "attempt.refused", person.name, attempt="decide", reason=str(refusal)),
        )
        return refusal

    result = service.transact(work, records.lock_on(request_id, changes_controls))
    if isinstance(result, SaysoError):
        raise result
    return result
