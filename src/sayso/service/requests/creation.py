"""Makes a new request of a call."""

from collections.abc import Hashable
from typing import NamedTuple

from sayso.core import limits, roles
from sayso.core.call import Call, digest_of
from sayso.core.errors import LimitReached
from sayso.core.lifecycle import Status
from sayso.core.request import Kind, Request
from sayso.core.verdict import Action, Verdict
from sayso.decision import rule
from sayso.decision.change import Change, log
from sayso.policy import rounds
from sayso.policy.likeness import likeness
from sayso.service.controls import verdicts
from sayso.service.people import directory
from sayso.service.requests import facts, preview_reads, records
from sayso.store import contents, request_queries, requests
from sayso.store.request_queries import Intake
from sayso.store.transaction import Snapshot, Transaction


class Prints(NamedTuple):
    """The digests by which a call finds earlier requests. See `Request`."""

    fingerprint: str
    first_round: str
    likeness: str

    @classmethod
    def of(cls, call: Call) -> "Prints":
        fingerprint = call.fingerprint()
        first_round = fingerprint if call.input is None else call.fingerprint(has_input=False)
        return cls(fingerprint, first_round, likeness(call))


class Judged(NamedTuple):
    verdict: Verdict
    plan: preview_reads.Planned


def judge(snapshot: Snapshot, call: Call, key: Hashable = "call", is_for_people: bool = False) -> Judged:
    """The slow part of making a request. `key` is for `Snapshot.compute`."""

    def work(fresh: Snapshot) -> Judged:
        verdict = verdicts.verdict_on(fresh, call)
        is_held = verdict.action is Action.ASK or is_for_people
        return Judged(verdict, preview_reads.plan(fresh, call) if is_held else None)

    return snapshot.compute(key, work)


def draft(
    transaction: Transaction,
    call: Call,
    prints: Prints,
    judged: Judged,
    relay_id: str | None,
    parent: Request | None = None,
) -> Request:
    """A request that is not ruled on or saved yet. A later round shares its arguments with its `parent`."""
    request_id = records.new_id()
    arguments = parent.arguments if parent else contents.keep(transaction, call.arguments)
    input = None if call.input is None else contents.keep(transaction, call.input)
    request = Request(
        id=request_id,
        kind=Kind.CALL,
        agent=call.agent,
        server=call.server,
        tool=call.tool,
        definition=contents.keep_definition(transaction, call.definition),
        digest=call.digest(arguments, input),
        fingerprint=prints.fingerprint,
        first_round=prints.first_round,
        likeness=prints.likeness,
        authority=request_id,
        created_at=transaction.now,
        expires_at=transaction.now + limits.PENDING_LIFETIME,
        original_arguments=parent.original_arguments if parent else arguments,
        arguments=arguments,
        input=input,
        preview=preview_reads.start(transaction, judged.plan),
        findings=contents.keep_definition(transaction, call.findings) if call.findings else None,
        requester=call.requester or directory.person_of(transaction, call.agent),
        session=call.context.get("session") if call.context else None,
        relay_id=relay_id,
        continues=parent and parent.id,
        edited_by=parent and parent.edited_by,
    )
    return facts.judged(transaction, request, judged.verdict)


def next_round(transaction: Transaction, call: Call, prints: Prints, relay_id: str) -> Request | None:
    """The draft of a call that answers the server's question to an earlier round. Each can be answered once."""
    if call.input is None or call.context:
        return None
    asking = request_queries.with_questions(
        transaction, prints.first_round, transaction.now - limits.APPROVAL_LIFETIME
    )
    for parent in reversed(requests.lock(transaction, asking)):
        if (
            parent.question
            and parent.definition == digest_of(call.definition)
            and rounds.answers(parent.question, call.input)
        ):
            break
    else:
        return None
    is_covered = not rounds.needs_approval(parent.question, call.input)
    call = call._replace(arguments=contents.value(transaction, parent.arguments))
    judged = judge(transaction, call._replace(input=None) if is_covered else call, ("round", parent.id))
    records.touch(transaction, parent, parent._replace(question=None))
    request = draft(transaction, call, prints._replace(likeness=likeness(call)), judged, relay_id, parent)
    if not is_covered:
        return request
    # It keeps those who stood in for the first round's approvers.
    escalated_at = transaction.now + (parent.escalated_at or parent.created_at) - parent.created_at
    return request._replace(
        authority=parent.authority, votes=parent.votes, shares=parent.shares, escalated_at=escalated_at
    )


def rule_on(transaction: Transaction, request: Request, intake: Intake | None = None) -> Change:
    """What becomes of a draft. The caller saves it."""
    intake = intake or request_queries.intake(
        transaction, request.agent, request.first_round, request.likeness
    )
    request = request._replace(unknown_twin=intake.unknown_twin)
    change = rule.create(
        request, facts.of(transaction, request, ("new", request.fingerprint)), transaction.now
    )
    if change.request.status is Status.PENDING and intake.pending >= limits.PENDING_PER_AGENT:
        raise LimitReached(
            f"{request.agent} already has {limits.PENDING_PER_AGENT} requests pending. "
            "Wait until a person has decided some of them."
        )
    if change.request.status is Status.PENDING and preview_reads.is_rehearsal(transaction, change.request):
        return change.then(log(change.request, "preview.rehearsed", roles.SAYSO))
    return change


def again(transaction: Transaction, earlier: Request, call: Call, needs_a_person: bool) -> Request:
    """The draft of a request that takes the place of an earlier one."""
    judged = judge(transaction, call, ("again", earlier.id), needs_a_person)
    request = draft(transaction, call, Prints.of(call), judged, earlier.relay_id)
    return request._replace(
        kind=earlier.kind,
        undoes=earlier.undoes,
        needs_a_person=needs_a_person,
        is_relay_gone=earlier.is_relay_gone,
    )
