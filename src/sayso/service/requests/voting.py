"""A person's answer to a request. `decision.vote` has the rules."""

from collections.abc import Callable, Container
from typing import Any, NamedTuple, TypeVar

from sayso.core import lifecycle
from sayso.core.errors import Conflict, Forbidden, InvalidInput, SaysoError
from sayso.core.events import Details, Name
from sayso.core.jsontext import Object
from sayso.core.lifecycle import Status
from sayso.core.protocol import PreviewRead
from sayso.core.request import Kind, PreviewState, Request
from sayso.core.roles import Actor, Permission
from sayso.decision import approvers, vote
from sayso.decision.change import Change, expire, log
from sayso.decision.rule import Trigger
from sayso.service.context import Service
from sayso.service.controls import grants, policies, review
from sayso.service.governance import changes
from sayso.service.people import credentials, directory, ownership, proofs
from sayso.service.requests import cards, creation, drafts, edits, facts, preview_reads, previews, records
from sayso.store import contents, queue, request_queries, requests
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
    offer: str | None = None
    """The digest of what "always allow" puts in force with it."""


class PreviewIsComing(Exception):
    """For a vote that names no preview, and `may_wait`. Without one, `sayso db` would let no row change."""


class _DryRun(Exception):
    """Rolls its transaction back."""


class _Held(Forbidden):
    """A reset keeps the person from filling a seat."""


class _NeedsTheControls(Exception):
    """The request has turned out to be a change of them."""


def approve(service: Service, person: Actor, request_id: str, **fields: Any) -> Object:
    """Vote for a call. The keywords are those of `Approval`. Returns the request's summary, with `new_grant`."""

    def answer(transaction: Transaction, request: Request, given: grants.Given | None) -> Object:
        return {**cards.summary_of(transaction, request), "new_grant": given and given.id}

    return _approve(service, person, request_id, Approval(**fields), answer)


def approve_and(
    service: Service,
    person: Actor,
    request_id: str,
    approval: Approval,
    change: Callable[[Transaction, Request], Request | None],
) -> Object:
    """Vote, and `change` the controls in the same transaction. If that raises, nothing is decided.

    It returns the request that it has become under governance, which the summary has as `held`.
    """

    def answer(transaction: Transaction, request: Request, _: grants.Given | None) -> Object:
        summary = cards.summary_of(transaction, request)
        held = change(transaction, request)
        return {**summary, "held": held and cards.summary_of(transaction, held)}

    return _approve(service, person, request_id, approval, answer, changes_controls=True)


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
            is_a_trial=True,
        )
    except _DryRun as tried:
        return {"bounds": str(tried.args[0].bounds), "releases": tried.args[0].released}


def _approve(
    service: Service,
    person: Actor,
    request_id: str,
    approval: Approval,
    answer: Callable[[Transaction, Request, grants.Given | None], Object],
    changes_controls: bool = False,
    is_a_trial: bool = False,
) -> Object:
    if approval.arguments is not None:
        _check_edit(service, person._replace(signing=None), request_id, approval.arguments, approval.digest)

    def work(transaction: Transaction, request: Request, person: Actor) -> Object:
        if (controls := transaction.controls).policy is None:
            raise Conflict(f"{controls.halt} {controls.policy_problem}")
        if request.kind is Kind.CHANGE and not transaction.is_exclusive:
            raise _NeedsTheControls
        is_coming = (
            request.server.engine
            and request.preview.state is PreviewState.WANTED
            and not request.is_relay_gone
        )
        if approval.may_wait and approval.preview is None and is_coming:
            raise PreviewIsComing
        request, is_signed = _vote(transaction, request, person, approval)
        given = approval.grant and grants.give(transaction, request, person, approval.grant, is_signed)
        _sign(service, transaction, person, is_signed and not is_a_trial, given, approval.offer)
        if request.kind is Kind.CHANGE and request.status is Status.APPROVED:
            request = changes.carry_out(service, transaction, request)
        return answer(transaction, request, given)

    is_exclusive = changes_controls or approval.grant is not None
    try:
        return _act(service, person, request_id, work, approval.digest, changes_controls=is_exclusive)
    except _NeedsTheControls:
        answered = _act(service, person, request_id, work, approval.digest, changes_controls=True)
    service.follow_policy()
    review.run_if_possible(service)
    return answered


def _vote(
    transaction: Transaction, request: Request, person: Actor, approval: Approval
) -> tuple[Request, bool]:
    """Also returns whether the vote must be signed: an edit needs what the call needs before it, and after."""
    key, is_signed = None, request.routing.needs_passkey or proofs.has_answered(person)
    held, has_seats = ownership.why_held(transaction, person.name), approvers.of(request).has_seats
    if approval.arguments is not None and edits.is_new(transaction, request, approval.arguments):
        request, seen, key = edits.apply(transaction, request, person, approval.arguments, approval.preview)
    else:
        seen = vote.preview_seen(request, approval.preview)
    comment = contents.keep(transaction, approval.comment) if approval.comment else None
    known = facts.of(transaction, request, key)
    is_signed = is_signed or known.verdict.routing.needs_passkey
    change = vote.vote(request, known, person, seen, comment, transaction.now, is_signed, held is not None)
    if held and (has_seats or approvers.of(change.request).has_seats):
        raise _Held(held)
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
    return request, is_signed


def _sign(
    service: Service,
    transaction: Transaction,
    person: Actor,
    is_needed: bool,
    given: grants.Given | None,
    offer: str | None,
) -> None:
    """The vote, or the edit of one who has no vote on what they have made of the call."""
    names: tuple[Name, ...] = ("request.edited", "request.voted")
    signed = proofs.sign(
        service, transaction, person, *names, is_needed=is_needed, grants=given and given.terms, offer=offer
    )
    if given and signed:  # The receipt of a later call shows the grant without this request.
        events = transaction.events
        voted = next(event for event in events if "proof" in event.details)
        at = next(n for n, event in enumerate(events) if event.name == "grant.created")
        seen = Details(preview=voted.details.get("preview"))
        events[at] = events[at]._replace(details=events[at].details | signed | seen)


def try_edit(service: Service, person: Actor, request_id: str, arguments: Object, digest: str | None) -> None:
    """Have an edit previewed, for `edits.review`. The request and its votes stay as they are."""
    _check_edit(service, person, request_id, arguments, digest)

    def work(transaction: Transaction, request: Request, person: Actor) -> None:
        drafts.start(transaction, request, person=person.name, arguments=arguments)

    _act(service, person, request_id, work, digest)


def _check_edit(
    service: Service, person: Actor, request_id: str, arguments: Object, digest: str | None
) -> None:
    _act(
        service, person, request_id, lambda *_: None, digest
    )  # Whoever may not decide hears nothing of the call.
    edits.check(service, person, request_id, arguments)


def rehearse(service: Service, person: Actor, request_id: str, *, digest: str | None = None) -> None:
    """Have `sayso db` run the write and roll it back, so that the card shows what it really changes."""

    def work(transaction: Transaction, request: Request, person: Actor) -> None:
        if approvers.of(request).has_seats and (held := ownership.why_held(transaction, person.name)):
            raise _Held(held)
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
        proofs.sign(
            service, transaction, person, "preview.rehearsed", is_needed=request.routing.needs_passkey
        )

    _act(service, person, request_id, work, digest)


def reject(
    service: Service, person: Actor, request_id: str, *, digest: str | None = None, comment: str | None = None
) -> None:
    _act(service, person, request_id, _ending(service, Status.REJECTED, comment), digest)


def withdraw(
    service: Service,
    person: Actor,
    request_id: str,
    *,
    digest: str | None = None,
    comment: str | None = None,
    status: Status | None = None,
    if_left: bool = False,
) -> None:
    """End a request without saying no to its call. One that is running becomes `unknown`, and frees its relay.

    These differ so much that the person can name the `status` in which they saw it.
    """

    def work(transaction: Transaction, request: Request, person: Actor) -> None:
        if if_left and not request.is_left:
            raise Conflict(f"Request {request.id} stays, since its agent is back or someone has approved it.")
        _ending(service, Status.WITHDRAWN, comment)(transaction, request, person)

    statuses = [each for each in lifecycle.OPEN if status in (None, each)]
    _act(service, person, request_id, work, digest, statuses, is_cleanup=True)


def _ending(
    service: Service, status: Status, comment: str | None
) -> Callable[[Transaction, Request, Actor], None]:
    """Withdrawing never needs a passkey, so that anyone who may can always stop a call."""

    def work(transaction: Transaction, request: Request, person: Actor) -> None:
        kept = (
            contents.keep(transaction, comment) if comment and request.status is not Status.RUNNING else None
        )
        records.save(transaction, request, vote.end(request, status, person.name, kept, transaction.now))
        is_needed = status is Status.REJECTED and policies.needs_passkey(transaction)
        proofs.sign(
            service, transaction, person, "request.rejected", "request.withdrawn", is_needed=is_needed
        )

    return work


def resolve_unknown(service: Service, person: Actor, request_id: str, ran: bool) -> None:
    """A person has checked the effect of a call whose outcome was lost."""

    def work(transaction: Transaction, request: Request, person: Actor) -> None:
        records.save(transaction, request, vote.resolve_unknown(request, person.name, ran, transaction.now))
        queue.remove_alert(transaction, request.id)
        is_needed = policies.needs_passkey(transaction)
        proofs.sign(service, transaction, person, "request.succeeded", "request.failed", is_needed=is_needed)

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
    action: Callable[[Transaction, Request, Actor], T],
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
        credentials.check(transaction, signer, Permission.DECIDE, transaction.now)
        request = records.save(transaction, request, expire(request, transaction.now))
        if review.is_outdated(transaction, request):
            request = review.rule_again(transaction, request)
        refusal = vote.refusal(request, person, directory.everyone(transaction), digest, statuses, is_cleanup)
        if refusal is None:
            proofs.begin(transaction, signer)
            return action(transaction, request, signer)
        return _logged(transaction, request, person, refusal)

    try:
        with proofs.signing(service, person, records.tidy_id(request_id)) as signer:
            result = service.transact(work, records.lock_on(request_id, changes_controls))
    except _Held as held:
        with service.change(records.lock_on(request_id)) as transaction:
            result = _logged(transaction, records.get(transaction, request_id), person, held)
    if isinstance(result, SaysoError):
        raise result
    return result


def _logged(transaction: Transaction, request: Request, person: Actor, refusal: SaysoError) -> SaysoError:
    change = log(request, "attempt.refused", person.name, attempt="decide", reason=str(refusal))
    records.save(transaction, request, change)
    return refusal
