"""Makes a new request of a call."""

import sqlalchemy as sa

from sayso.core import jsontext, limits
from sayso.core.call import Call
from sayso.core.errors import LimitReached
from sayso.core.lifecycle import Status
from sayso.core.verdict import Action, Verdict
from sayso.policy import rounds
from sayso.policy.likeness import likeness
from sayso.service import panels, records, repeats, settling
from sayso.service.controls import verdicts
from sayso.service.people import directory
from sayso.service.requests import preview_reads
from sayso.store.tables import requests
from sayso.store.transaction import Row, Transaction

_PENDING_COUNT = sa.select(sa.func.count()).where(
    requests.c.status == Status.PENDING, requests.c.agent == sa.bindparam("agent")
)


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
    parent = repeats.take_question(transaction, call, first_round)
    if parent is None:
        original = arguments = transaction.keep(call.arguments)
        verdict = verdict or verdicts.verdict_on(transaction, call)
    else:
        original, arguments = parent.original_arguments, parent.arguments
        is_covered = not rounds.needs_approval(jsontext.parse(parent.question), call.input or {})
        authority = parent.authority if is_covered else request_id
        call = call._replace(arguments=transaction.json_content(arguments))
        verdict = verdicts.verdict_on(transaction, call._replace(input=None) if is_covered else call)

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
        "requester": directory.person_of(transaction, call.agent),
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
        **preview_reads.fresh_columns(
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
