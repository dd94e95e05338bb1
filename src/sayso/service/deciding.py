"""A person's answer to a request."""

from collections.abc import Container, Iterator
from contextlib import contextmanager

from sayso.core import jsontext, lifecycle, times
from sayso.core.errors import Conflict
from sayso.core.jsontext import Object
from sayso.core.lifecycle import Status
from sayso.core.roles import Actor, Permission
from sayso.policy import ambiguity
from sayso.service import judging, records, submitting, timers
from sayso.service.context import Service
from sayso.store.transaction import Row, Transaction


def approve(
    service: Service,
    person: Actor,
    request_id: str,
    *,
    digest: str | None = None,
    arguments: Object | None = None,
    comment: str | None = None,
) -> None:
    """`digest` names the call that the person saw. With `arguments`, those are approved in its place."""
    service.require(person, Permission.DECIDE)
    if arguments is not None:
        # Outside the transaction, since a server's schema can be slow to apply.
        check_edit(service, person, request_id, arguments)
    with _deciding(service, person, request_id, digest) as (transaction, request):
        if arguments is not None:
            request = _edit(transaction, request, person, arguments)
        _decide(transaction, request, Status.APPROVED, person, comment)


def check_edit(service: Service, person: Actor, request_id: str, arguments: Object) -> list[str]:
    """Raises `InvalidEdit`, or returns the warnings that the edited call would carry."""
    service.require(person, Permission.DECIDE)
    with service.read() as snapshot:
        call = records.call_of(snapshot, records.get(snapshot, request_id))
    ambiguity.check_edit(call, arguments)
    return ambiguity.warnings(call._replace(arguments=arguments))


def reject(
    service: Service, person: Actor, request_id: str, *, digest: str | None = None, comment: str | None = None
) -> None:
    service.require(person, Permission.DECIDE)
    with _deciding(service, person, request_id, digest) as (transaction, request):
        _decide(transaction, request, Status.REJECTED, person, comment)


def withdraw(
    service: Service, person: Actor, request_id: str, *, digest: str | None = None, comment: str | None = None
) -> None:
    """End a request without saying no to its call. One that is running becomes `unknown`, and frees its relay."""
    service.require(person, Permission.DECIDE)
    with _deciding(service, person, request_id, digest, lifecycle.OPEN) as (transaction, request):
        if request.status == Status.RUNNING:
            reason = f"{person.name} gave up waiting for the server's answer."
            records.move(
                transaction, request, Status.UNKNOWN, person.name, reason=reason, abandoned_by=person.name
            )
        else:
            _decide(transaction, request, Status.WITHDRAWN, person, comment)


def ask_again(service: Service, person: Actor, request_id: str) -> str:
    """Make the agent's original call a new request, which the agent's repeat or resume then finds."""
    service.require(person, Permission.DECIDE)
    with service.change() as transaction:
        request = records.get(transaction, request_id)
        if request.asked_again_as:
            return str(request.asked_again_as)
        if request.status not in lifecycle.ASKABLE_AGAIN:
            raise Conflict(f"Request {request.id} is {request.status}, so it cannot be asked again.")
        call = records.original_call_of(transaction, request)
        again = submitting.open_repeat(transaction, request) or submitting.create(
            transaction, request.relay_id, call, judging.verdict_on(transaction, call)
        )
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
) -> Iterator[tuple[Transaction, Row]]:
    """A transaction on a request that can be decided. Otherwise the attempt is logged, and refused with the reason."""
    with service.change() as transaction:
        request = timers.expire_if_due(transaction, records.get(transaction, request_id))
        refusal = _why_not(request, digest, when)
        if refusal is None:
            yield transaction, request
            return
        records.log(transaction, request, "attempt.refused", person.name, attempt="decide", reason=refusal)
    raise Conflict(refusal)


def _why_not(request: Row, digest: str | None, when: Container[Status]) -> str | None:
    if request.status == Status.EXPIRED:
        return f"Request {request.id} expired at {times.iso(request.ended_at)}. Nothing ran; the agent can ask again."
    if request.status not in when:
        decided = f"was already decided by {request.decided_by} and " if request.decided_by else ""
        way_out = " It can still be withdrawn." if request.status == Status.APPROVED else ""
        return f"Request {request.id} {decided}is now {request.status}.{way_out}"
    if digest not in (None, request.digest):
        return f"Request {request.id} has changed since you saw it. Look at it again."
    return None


def _edit(transaction: Transaction, request: Row, person: Actor, arguments: Object) -> Row:
    call = records.call_of(transaction, request)
    if jsontext.canonical(arguments) == jsontext.canonical(call.arguments):
        return request
    kept = transaction.keep(arguments)
    edited = records.update(transaction, request, arguments=kept, digest=call.digest(kept, request.input))
    records.log(
        transaction, edited, "request.edited", person.name, was=request.digest, content={"arguments": kept}
    )
    return edited


def _decide(
    transaction: Transaction, request: Row, decision: Status, person: Actor, comment: str | None
) -> None:
    records.move(
        transaction,
        request,
        decision,
        person.name,
        decided_by=person.name,
        decided_at=transaction.now,
        comment=transaction.keep(comment) if comment else None,
    )
