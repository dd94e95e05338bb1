"""An agent's call becomes a passed read, joins the request that it repeats, or becomes a new request."""

from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from sayso.core import jsontext, lifecycle, limits, roles
from sayso.core.call import Call, digest_of
from sayso.core.errors import Conflict, InvalidInput, LimitReached
from sayso.core.gate import Read, RequestState, Submission
from sayso.core.jsontext import Object
from sayso.core.lifecycle import Status
from sayso.core.roles import Actor
from sayso.core.verdict import Action, Verdict
from sayso.identity import principals
from sayso.policy import ambiguity, rounds
from sayso.policy.likeness import likeness
from sayso.service import (
    judging,
    looks,
    panels,
    policies,
    presence,
    reads,
    records,
    registering,
    settling,
    states,
    timers,
)
from sayso.service.context import Service
from sayso.service.reads import PassedRead
from sayso.store.tables import relays, requests, waiters
from sayso.store.transaction import Row, Transaction

_SAME_FIRST_ROUND = (
    sa.select(requests)
    .where(requests.c.first_round == sa.bindparam("first_round"))
    .order_by(requests.c.number.desc())
)
_JUST_REJECTED = (requests.c.status == Status.REJECTED) & (requests.c.ended_at > sa.bindparam("since"))
_ANSWERED = sa.exists().where(waiters.c.request_id == requests.c.id, waiters.c.answered)
_REPEATED = _SAME_FIRST_ROUND.where(
    requests.c.fingerprint == sa.bindparam("fingerprint"),
    requests.c.asked_again_as.is_(None),
    ~_ANSWERED | _JUST_REJECTED,
)
_ASKING = _SAME_FIRST_ROUND.where(
    requests.c.question.is_not(None), requests.c.ended_at > sa.bindparam("since")
)
_PENDING_COUNT = sa.select(sa.func.count()).where(
    requests.c.status == Status.PENDING, requests.c.agent == sa.bindparam("agent")
)
_NOTE_BATCH = (
    relays.update().where(relays.c.id == sa.bindparam("relay")).values(reads_batch=sa.bindparam("batch"))
)


def submit(service: Service, agent: Actor, relay_id: str, submission: Submission) -> RequestState | None:
    """None means that the call is a read, and is on its way to the log."""
    service.follow_policy()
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
        judged_under, verdict = policies.controls(snapshot), judging.verdict_on(snapshot, call)
        passes = verdict.is_read and not presence.attached_request(snapshot, relay, submission["waiter"])
    if passes:
        service.unlogged.admit(PassedRead.judged(service.clock(), call, judged_under.policy, verdict))
        return None
    with _logging_refusal(service, call), service.change() as transaction:
        relay = presence.relay_of(transaction, agent, relay_id)
        request = presence.attached_request(transaction, relay, submission["waiter"])
        if request is None:
            if (controls := policies.controls(transaction)) != judged_under:
                verdict = judging.verdict_on(transaction, call)
            if verdict.is_read:
                reads.log(transaction, [PassedRead.judged(transaction.now, call, controls.policy, verdict)])
                return None
            request = _request_for(transaction, relay, call, verdict, submission["idempotency_key"])
            request = presence.attach(transaction, request, relay, submission["waiter"])
        return states.state_of(service, transaction, request, relay)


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
            request = _request_for(transaction, relay, call, judging.verdict_on(transaction, call))
        elif request.status in lifecycle.UNCLAIMED and presence.is_free_for(transaction, request, relay):
            _check_same_server(request, relay)
            request = records.update(transaction, request, relay_id=relay.id)
        request = presence.attach(transaction, request, relay, waiter)
    return states.state_of(service, transaction, request, relay)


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
    known = _repeated(transaction, relay, call) if key is None else with_key(transaction, call, key)
    if known is None and call.context:
        known = _approved_as(transaction, relay, call)
    if known is None:
        return create(transaction, relay.id, call, verdict, idempotency_key=key)
    if key and known.status in lifecycle.UNCLAIMED and presence.is_free_for(transaction, known, relay):
        return records.update(transaction, known, relay_id=relay.id)
    return known


def _approved_as(transaction: Transaction, relay: Row, call: Call) -> Row | None:
    """Where a client takes no edited call from its hook, the agent is told the approved form and makes that."""
    edited = sa.select(requests).where(
        requests.c.status == Status.APPROVED,
        requests.c.agent == call.agent,
        requests.c.edited_by.is_not(None),
    )
    for request in transaction.all(edited):
        is_it = records.call_of(transaction, request).fingerprint() == call.fingerprint()
        if is_it and presence.is_free_for(transaction, request, relay):
            return records.update(transaction, request, relay_id=relay.id)
    return None


def with_key(transaction: Transaction, call: Call, key: str) -> Row | None:
    request = transaction.first(
        sa.select(requests).where(requests.c.agent == call.agent, requests.c.idempotency_key == key)
    )
    if request is not None and request.fingerprint != call.fingerprint():
        raise Conflict(
            f"This idempotency key belongs to request {request.id}, which asked for something else. Use a new key."
        )
    return request and records.latest(transaction, request)


def open_repeat(transaction: Transaction, request: Row) -> Row | None:
    """The request that the agent has made meanwhile for the same call, if that is still open."""
    repeats = _SAME_FIRST_ROUND.where(
        requests.c.fingerprint == request.fingerprint, requests.c.status.in_(lifecycle.OPEN)
    )
    return transaction.first(repeats, first_round=request.first_round)


def _repeated(transaction: Transaction, relay: Row, call: Call) -> Row | None:
    candidates = transaction.all(
        _REPEATED,
        first_round=call._replace(input=None).fingerprint(),
        fingerprint=call.fingerprint(),
        since=transaction.now - limits.REJECTION_MEMORY,
    )
    for request in sorted(candidates, key=lambda request: request.relay_id != relay.id):
        was_just_rejected = (
            request.status == Status.REJECTED and request.ended_at > transaction.now - limits.REJECTION_MEMORY
        )
        is_old_news = (
            request.status in lifecycle.NEVER_RAN
            and request.ended_at < transaction.now - limits.PENDING_LIFETIME
        )
        if is_old_news:
            continue
        if not was_just_rejected and not presence.is_free_for(transaction, request, relay):
            if presence.serve_the_same_clients(transaction, request, relay):
                return request
            continue
        if request.status not in lifecycle.UNCLAIMED:
            return request
        if call.definition is not None and request.definition != digest_of(call.definition):
            return records.move(
                transaction, request, Status.STALE, roles.SAYSO, reason=registering.TOOL_CHANGED
            )
        request = timers.expire_if_due(transaction, records.update(transaction, request, relay_id=relay.id))
        return settling.settle(transaction, request) if request.status == Status.PENDING else request
    return None


def create(
    transaction: Transaction,
    relay_id: str | None,
    call: Call,
    verdict: Verdict | None = None,
    may_allow: bool = True,
    **columns: object,
) -> Row:
    request_id = authority = records.new_id()
    first_round, fingerprint = call._replace(input=None).fingerprint(), call.fingerprint()
    parent = _take_question(transaction, call, first_round)
    if parent is None:
        original = arguments = transaction.keep(call.arguments)
        verdict = verdict or judging.verdict_on(transaction, call)
    else:
        original, arguments = parent.original_arguments, parent.arguments
        is_covered = not rounds.needs_approval(jsontext.parse(parent.question), call.input or {})
        authority = parent.authority if is_covered else request_id
        call = call._replace(arguments=transaction.json_content(arguments))
        verdict = judging.verdict_on(transaction, call._replace(input=None) if is_covered else call)

    verdict = settling.within_budgets(transaction, verdict, authority)
    input = None if call.input is None else transaction.keep(call.input)
    definition = transaction.keep_definition(call.definition)
    values = {
        "id": request_id,
        "number": transaction.log_size,
        "revision": transaction.revision,
        "status": Status.PENDING,
        **settling.columns_of(verdict),
        "authority": authority,
        "agent": call.agent,
        "requester": principals.person_of(transaction, call.agent),
        "relay_id": relay_id,
        **records.server_columns(call.server),
        "tool": call.tool,
        "definition": definition,
        "fingerprint": fingerprint,
        "first_round": first_round,
        "digest": call.digest(arguments, input),
        "original_arguments": original,
        "arguments": arguments,
        "input": input,
        "continues": parent and parent.id,
        "escalated_at": transaction.now + _escalated_for(parent)
        if parent and authority != request_id
        else None,
        "edited_by": parent and parent.edited_by,
        "created_at": transaction.now,
        "expires_at": transaction.now + (verdict.lifetime or limits.PENDING_LIFETIME),
        "likeness": likeness(call),
        "needs_a_person": not may_allow,
        **looks.fresh_columns(
            transaction,
            call,
            is_wanted=(verdict.action is Action.ASK or not may_allow) and relay_id is not None,
        ),
        **columns,
    }
    request = transaction.execute(requests.insert().returning(requests), values).one()
    records.log(
        transaction,
        request,
        "request.created",
        call.agent,
        verdict=verdict.action,
        reason=verdict.reason,
        **settling.grounds(transaction, verdict),
        server_fingerprint=call.server.fingerprint,
        definition=definition,
        continues=request.continues,
        covered=authority != request_id or None,
        requester=request.requester,
        content={"arguments": arguments} | ({"input": input} if input else {}),
    )
    records.announce(transaction, call.agent)
    if request.requester:
        panels.admit(transaction, request, request.requester)
    request = settling.settle(transaction, request, verdict=verdict, may_allow=may_allow)
    if request.status == Status.PENDING:
        if transaction.value(_PENDING_COUNT, agent=call.agent) > limits.PENDING_PER_AGENT:
            raise LimitReached(
                f"{call.agent} already has {limits.PENDING_PER_AGENT} requests pending. "
                "Wait until a person has decided some of them."
            )
        request = panels.summon(transaction, request)
    return request


def _escalated_for(request: Row) -> float:
    """A round that an earlier approval covers keeps those who stood in for that approval."""
    return float((request.escalated_at or request.created_at) - request.created_at)


def _take_question(transaction: Transaction, call: Call, first_round: str) -> Row | None:
    """The earlier round of this very call that `call.input` answers. Each can be answered once."""
    if call.input is None or call.context:
        return None
    since = transaction.now - limits.APPROVAL_LIFETIME
    for parent in transaction.all(_ASKING, first_round=first_round, since=since):
        is_same_tool = parent.definition == digest_of(call.definition)
        if is_same_tool and rounds.answers(jsontext.parse(parent.question), call.input):
            records.update(transaction, parent, question=None)
            return parent
    return None
