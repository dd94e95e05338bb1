"""An agent's call becomes a passed read, joins the request that it repeats, or becomes a new request."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from sayso.core import json_count, jsontext, lifecycle
from sayso.core.call import Call
from sayso.core.errors import Conflict, InvalidInput, LimitReached, Unavailable
from sayso.core.jsontext import Object
from sayso.core.lifecycle import Status
from sayso.core.protocol import Instruction, Read, RequestState, Submission
from sayso.core.records import Controls, Presence, Relay
from sayso.core.request import Request
from sayso.core.roles import Actor, Permission
from sayso.core.verdict import Verdict
from sayso.decision.change import Change, move
from sayso.decision.repeat import Join
from sayso.policy import ambiguity
from sayso.service.context import Service
from sayso.service.databases import directions
from sayso.service.databases.catalogues import Catalogue
from sayso.service.log import reads
from sayso.service.log.reads import PassedRead
from sayso.service.people import credentials
from sayso.service.requests import creation, feed, presence, records, repeats, tasks
from sayso.service.requests.creation import Prints
from sayso.store import relays, request_queries
from sayso.store.database import Locks
from sayso.store.request_queries import Intake
from sayso.store.transaction import Snapshot, Transaction


class _Away(Unavailable):
    """The service took the relay for gone, or has forgotten it."""


def submit(
    service: Service, agent: Actor, relay_id: str, submission: Submission
) -> RequestState | Instruction | None:
    """None, or directions, mean that the call is a read, and is on its way to the log."""
    service.adopt_policy()
    relay, waiter = presence.relay_of(service, agent, relay_id), submission["waiter"]
    call = Call(
        agent.name,
        relay.server,
        submission["tool"],
        submission["definition"],
        submission["arguments"],
        submission["input"],
    )
    with _logging_refusal(service, call):
        ambiguity.check_call(call)
    with service.peek(assumes_controls=True) as guess:
        catalogue = Catalogue(service, guess, relay.id, call, submission)
        call = call._replace(findings=catalogue.findings())
        verdict = creation.judge(guess, call).verdict
        if read := catalogue.wanted(call, verdict):
            return Instruction(reads=[read])
        as_read = _as_read(guess, call)
    if pass_read(service, agent, call, verdict, guess.controls, (relay.id, waiter)):
        return as_read
    prints, own_key = Prints.of(call), submission.get("idempotency_key")

    def work(transaction: Transaction) -> RequestState | Instruction | None:
        intake = request_queries.intake(
            transaction, agent.name, prints.first_round, prints.likeness, relay.id, waiter
        )
        credentials.check(transaction, agent, Permission.CALL, transaction.now)
        if intake.presence not in (Presence.HERE, Presence.CLOSED):
            raise _Away("Sayso has lost sight of this relay. Try again.")
        if intake.waits_for:
            return feed.state_of(service, transaction, records.get(transaction, intake.waits_for), relay)
        if (verdict := creation.judge(transaction, call).verdict).is_read:
            reads.log(
                transaction, [PassedRead.judged(transaction.now, call, transaction.controls.policy, verdict)]
            )
            return _as_read(transaction, call)
        key = repeats.whole_key(transaction, prints, submission.get("key_parts", [])) or own_key
        before, change = _request_for(transaction, relay, waiter, call, prints, intake, key)
        return feed.state_of(
            service, transaction, presence.attach(transaction, before, change, relay, waiter), relay
        )

    locks = Locks(names=(prints.first_round, f"{agent.name}/{own_key}") if own_key else (prints.first_round,))
    with _logging_refusal(service, call), _challenging(service):
        try:
            return service.transact(work, locks, guess.computed)
        except _Away:
            presence.revive(service, agent, relay.id)
            return service.transact(work, locks, guess.computed)


def _as_read(snapshot: Snapshot, call: Call) -> Instruction | None:
    return directions.for_read(snapshot, call) if call.server.engine else None


def pass_read(
    service: Service,
    agent: Actor,
    call: Call,
    verdict: Verdict,
    judged_under: Controls,
    waiter: tuple[str, str] | None = None,
) -> bool:
    """Let a read pass without a transaction, unless its submission has come before and was held.

    Judging can take seconds, in which the policy may have changed or the key been revoked.
    """
    if not verdict.is_read:
        return False
    service.adopt_policy()
    with service.peek() as snapshot:
        passes = not (waiter and relays.waited_for(snapshot, *waiter)) and snapshot.controls == judged_under
        credentials.check(snapshot, agent, Permission.CALL, service.clock())
    if passes:
        service.unlogged.admit(PassedRead.judged(service.clock(), call, judged_under.policy, verdict))
    return passes


def _request_for(
    transaction: Transaction,
    relay: Relay,
    waiter: str,
    call: Call,
    prints: Prints,
    intake: Intake,
    key: str | None,
) -> tuple[Request | None, Change]:
    """The request as it was, unless it is new, and what becomes of it."""
    if key and (keyed := repeats.by_key(transaction, call.agent, prints, key)):
        return keyed, _resumed(keyed, relay)
    found: Join | None = None
    if intake.may_repeat and not key:
        found = repeats.find(transaction, relay, waiter, prints)
    if found is None and call.context:
        found = repeats.approved_edit(transaction, relay, prints)
    if found:
        return found.request, repeats.join(transaction, found, relay, call)
    if error := (call.findings or {}).get("error"):
        raise InvalidInput(error)
    if later := creation.next_round(transaction, call, prints, relay.id):
        return None, creation.rule_on(transaction, later._replace(idempotency_key=key))
    request = creation.draft(transaction, call, prints, creation.judge(transaction, call), relay.id)
    return None, creation.rule_on(transaction, request._replace(idempotency_key=key), intake)


def _resumed(request: Request, relay: Relay) -> Change:
    """The agent has named the request, so no second one can come of this. Its own relay runs it while that lives."""
    if request.status in lifecycle.UNCLAIMED and (request.is_relay_gone or request.relay_id == relay.id):
        _check_same_server(request, relay)
        return Change(request._replace(relay_id=relay.id, is_relay_gone=False))
    return Change(request)


def resume(
    service: Service, agent: Actor, relay_id: str, request_id: str, waiter: str, input: Object | None
) -> RequestState:
    """With `input`, the client is answering a question that the server put to the resumed call."""

    def find(transaction: Transaction, request: Request, relay: Relay) -> tuple[Request, Object | None]:
        return request, input

    return _wait_for(service, agent, relay_id, request_id, waiter, find)


def follow(
    service: Service,
    agent: Actor,
    relay_id: str,
    request_id: str,
    waiter: str,
    responses: Object | None,
    cancels: bool,
) -> RequestState:
    """For an MCP task: wait for the request's last round, after answering that round's question or withdrawing it."""

    def find(transaction: Transaction, request: Request, relay: Relay) -> tuple[Request, Object | None]:
        request = tasks.last_round(transaction, request)
        if cancels and request.status in lifecycle.UNCLAIMED and request.server.name == relay.server.name:
            reason, cancelled = "The agent cancelled its task.", request._replace(decided_by=None)
            request = records.save(
                transaction,
                request,
                move(cancelled, Status.WITHDRAWN, agent.name, transaction.now, reason=reason),
            )
        return request, tasks.input_for(request, responses)

    return _wait_for(service, agent, relay_id, request_id, waiter, find)


def _wait_for(
    service: Service,
    agent: Actor,
    relay_id: str,
    request_id: str,
    waiter: str,
    find: Callable[[Transaction, Request, Relay], tuple[Request, Object | None]],
) -> RequestState:
    relay = presence.revive(service, agent, relay_id)
    with service.peek() as snapshot:
        named = records.get(snapshot, request_id, agent.name)
    presence.check_reach(agent, named.server.name)
    if named.undoes and not (named.server.is_files and relay.server[:2] == named.server[:2]):
        raise Conflict(f"Request {named.id} is a person's undo, which runs by itself.")
    if named.is_approval:
        raise Conflict(f"Request {named.id} has nothing to run. Read it with check_approval or get_approval.")

    def work(transaction: Transaction) -> RequestState:
        if known := relays.waited_for(transaction, relay.id, waiter):
            return feed.state_of(service, transaction, records.get(transaction, known), relay)
        request, input = find(transaction, records.lock_latest(transaction, named.id), relay)
        before: Request | None = request
        if input is None:
            change = _resumed(request, relay)
        else:
            _check_same_server(request, relay)
            call = records.original_call_of(transaction, request)._replace(input=input)
            ambiguity.check_call(call)
            prints = Prints.of(call)
            intake = request_queries.intake(transaction, agent.name, prints.first_round, prints.likeness)
            before, change = _request_for(transaction, relay, waiter, call, prints, intake, None)
        return feed.state_of(
            service, transaction, presence.attach(transaction, before, change, relay, waiter), relay
        )

    with _challenging(service):
        return service.transact(work, Locks(names=(named.first_round,)))


@contextmanager
def _challenging(service: Service) -> Iterator[None]:
    try:
        yield
    except repeats.Undecided as undecided:
        undecided.challenge(service)
        raise


@contextmanager
def _logging_refusal(service: Service, call: Call) -> Iterator[None]:
    try:
        yield
    except (InvalidInput, LimitReached) as refusal:
        with service.change() as transaction:
            transaction.log(
                "attempt.refused",
                call.agent,
                attempt="call",
                agent=call.agent,
                server=call.server.name,
                tool=call.tool,
                reason=refusal.code,
            )
        raise


def log_reads(service: Service, agent: Actor, relay_id: str, batch: int, passed: list[Read]) -> None:
    """Record reads that a relay passed by itself. A batch that arrives twice is recorded once."""
    for read in passed:
        if json_count.has_too_many(text := read["arguments"].encode()):
            # The read has run, so it must be logged. As one string, its arguments cost only their size.
            read["arguments"] = jsontext.dump({"sayso/unparsed": read["arguments"]}).decode()
        else:
            jsontext.parse(text)
    with service.change() as transaction:
        status = presence.checked(service, agent, relay_id, relays.lock(transaction, relay_id))
        if batch > status.reads_batch:
            relays.update(transaction, status._replace(reads_batch=batch))
            reads.log(
                transaction,
                [PassedRead.unasked(agent.name, status.relay.server.name, read) for read in passed],
            )


def _check_same_server(request: Request, relay: Relay) -> None:
    if (request.server.name, request.server.fingerprint) != (relay.server.name, relay.server.fingerprint):
        raise Conflict(
            f"Request {request.id} can run only on the server that it was made for: {request.server.name}, with the "
            "same command and working directory. Call sayso_resume of that server."
        )
