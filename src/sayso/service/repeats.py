"""Finds the earlier request that a call repeats or continues."""

import sqlalchemy as sa

from sayso.core import jsontext, lifecycle, limits, roles
from sayso.core.call import Call, digest_of
from sayso.core.errors import Conflict
from sayso.core.lifecycle import Status
from sayso.policy import rounds
from sayso.service import records, settling
from sayso.service.controls import tools
from sayso.service.requests import relays, timers
from sayso.store.tables import requests, waiters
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


def approved_as(transaction: Transaction, relay: Row, call: Call) -> Row | None:
    """Where a client takes no edited call from its hook, the agent is told the approved form and makes that."""
    edited = sa.select(requests).where(
        requests.c.status == Status.APPROVED,
        requests.c.agent == call.agent,
        requests.c.edited_by.is_not(None),
    )
    for request in transaction.all(edited):
        is_it = records.call_of(transaction, request).fingerprint() == call.fingerprint()
        if is_it and relays.is_free_for(transaction, request, relay):
            return records.update(transaction, request, relay_id=relay.id)
    return None


def whole_key(transaction: Transaction, call: Call, parts: list[str]) -> str | None:
    """The key of the same call that has the first of `parts` that any has. Within one scope, the newest."""
    for part in parts:
        keys = [
            row.idempotency_key
            for row in transaction.all(
                _SAME_FIRST_ROUND.with_only_columns(requests.c.idempotency_key).where(
                    requests.c.idempotency_key.contains(f"/{part}", autoescape=True)
                ),
                first_round=call.fingerprint(),
            )
        ]
        if len({key.partition("/")[0] for key in keys}) > 1:
            raise Conflict(
                "Several conversations have made this very call, and nothing says which one is resuming. "
                "The program must give each run its conversation's id."
            )
        if keys:
            return str(keys[0])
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


def repeated(transaction: Transaction, relay: Row, call: Call) -> Row | None:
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
        if not was_just_rejected and not relays.is_free_for(transaction, request, relay):
            if relays.serve_the_same_clients(transaction, request, relay):
                return request
            continue
        if request.status not in lifecycle.UNCLAIMED:
            return request
        if call.definition is not None and request.definition != digest_of(call.definition):
            return records.move(transaction, request, Status.STALE, roles.SAYSO, reason=tools.TOOL_CHANGED)
        request = timers.expire_if_due(transaction, records.update(transaction, request, relay_id=relay.id))
        return settling.settle(transaction, request) if request.status == Status.PENDING else request
    return None


def take_question(transaction: Transaction, call: Call, first_round: str) -> Row | None:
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
