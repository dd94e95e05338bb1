"""An agent's call becomes a passed read, joins the request that it repeats, or becomes a new request."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from sayso.core import jsontext, lifecycle
from sayso.core.call import Call
from sayso.core.errors import Conflict, InvalidInput, LimitReached
from sayso.core.jsontext import Object
from sayso.core.protocol import Read, RequestState, Submission
from sayso.core.roles import Actor
from sayso.core.verdict import Verdict
from sayso.policy import ambiguity
from sayso.service import creating, records, repeats
from sayso.service.context import Service
from sayso.service.controls import policies, verdicts
from sayso.service.log import reads
from sayso.service.log.reads import PassedRead
from sayso.service.requests import feed
from sayso.service.requests import relays as presence
from sayso.store.tables import relays
from sayso.store.transaction import Row, Transaction

_NOTE_BATCH = (
    relays.update().where(relays.c.id == sa.bindparam("relay")).values(reads_batch=sa.bindparam("batch"))
)


def submit(service: Service, agent: Actor, relay_id: str, submission: Submission) -> RequestState | None:
    """None means that the call is a read, and is on its way to the log."""
    service.follow_policy()
    began = time.monotonic()
    # Judged before the transaction, so that a slow statement or schema holds up nobody else.
    with service.read() as snapshot:
        relay = presence.relay_of(snapshot, agent, relay_id)
        call = Call(
            agent.name,
            records.server_of(relay),
            submission["tool"],
            submission["definition"],
            submission["arguments"],
            submission["input"],
        )
        with _logging_refusal(service, call):
            ambiguity.check_call(call)
        judged_under, verdict = policies.controls(snapshot), verdicts.verdict_on(snapshot, call)
        passes = verdict.is_read and not presence.attached_request(snapshot, relay, submission["waiter"])
    if passes and verdicts.still_holds(service, agent, judged_under, began):
        service.unlogged.admit(PassedRead.judged(service.clock(), call, judged_under.policy, verdict))
        return None
    with _logging_refusal(service, call), service.change() as transaction:
        relay = presence.relay_of(transaction, agent, relay_id)
        request = presence.attached_request(transaction, relay, submission["waiter"])
        if request is None:
            if (controls := policies.controls(transaction)) != judged_under:
                verdict = verdicts.verdict_on(transaction, call)
            if verdict.is_read:
                reads.log(transaction, [PassedRead.judged(transaction.now, call, controls.policy, verdict)])
                return None
            key = repeats.whole_key(transaction, call, submission.get("key_parts", []))
            request = _request_for(transaction, relay, call, verdict, key or submission["idempotency_key"])
            request = presence.attach(transaction, request, relay, submission["waiter"])
        return feed.state_of(service, transaction, request, relay)


@contextmanager
def _logging_refusal(service: Service, call: Call) -> Iterator[None]:
    try:
        yield
    except (InvalidInput, LimitReached) as refusal:
        with service.change() as transaction:
            subject = {"agent": call.agent, "server": call.server.name, "tool": call.tool}
            transaction.log("attempt.refused", call.agent, attempt="call", **subject, reason=refusal.code)
        raise


def resume(
    service: Service, agent: Actor, relay_id: str, request_id: str, waiter: str, input: Object | None
) -> RequestState:
    """With `input`, the client is answering a question that the server put to the resumed call."""
    with service.change() as transaction:
        relay = presence.relay_of(transaction, agent, relay_id)
        return resume_within(service, transaction, agent, relay, request_id, waiter, input)


def resume_within(
    service: Service,
    transaction: Transaction,
    agent: Actor,
    relay: Row,
    request_id: str,
    waiter: str,
    input: Object | None,
) -> RequestState:
    request = presence.attached_request(transaction, relay, waiter)
    if request is None:
        request = records.latest(transaction, records.get(transaction, request_id, agent.name))
        presence.check_reach(agent, request.server)
        if records.is_approval(request):
            raise Conflict(
                f"Request {request.id} has nothing to run. Read it with check_approval or get_approval."
            )
        if input is not None:
            _check_same_server(request, relay)
            call = records.original_call_of(transaction, request)._replace(input=input)
            ambiguity.check_call(call)
            request = _request_for(transaction, relay, call, verdicts.verdict_on(transaction, call))
        elif request.status in lifecycle.UNCLAIMED and presence.is_free_for(transaction, request, relay):
            _check_same_server(request, relay)
            request = records.update(transaction, request, relay_id=relay.id)
        request = presence.attach(transaction, request, relay, waiter)
    return feed.state_of(service, transaction, request, relay)


def log_reads(service: Service, agent: Actor, relay_id: str, batch: int, passed: list[Read]) -> None:
    """Record reads that a relay passed by itself. A batch that arrives twice is recorded once."""
    for read in passed:
        jsontext.parse(read["arguments"].encode())
    with service.change() as transaction:
        relay = presence.relay_of(transaction, agent, relay_id)
        if batch > relay.reads_batch:
            transaction.execute(_NOTE_BATCH, {"relay": relay.id, "batch": batch})
            reads.log(transaction, [PassedRead.unasked(relay.agent, relay.server, read) for read in passed])


def _check_same_server(request: Row, relay: Row) -> None:
    if (request.server, request.server_fingerprint) != (relay.server, relay.server_fingerprint):
        raise Conflict(
            f"Request {request.id} can run only on the server that it was made for: {request.server}, with the "
            "same command and working directory. Call sayso_resume of that server."
        )


def _request_for(
    transaction: Transaction, relay: Row, call: Call, verdict: Verdict, key: str | None = None
) -> Row:
    known = (
        repeats.repeated(transaction, relay, call)
        if key is None
        else repeats.with_key(transaction, call, key)
    )
    if known is None and call.context:
        known = repeats.approved_as(transaction, relay, call)
    if known is None:
        return creating.create(transaction, relay.id, call, verdict, idempotency_key=key)
    if key and known.status in lifecycle.UNCLAIMED and presence.is_free_for(transaction, known, relay):
        return records.update(transaction, known, relay_id=relay.id)
    return known
