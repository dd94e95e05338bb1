"""How a claimed call ended: the relay's report, checked against what can be seen of the effect."""

import re
from contextlib import suppress

import sqlalchemy as sa

from sayso.audit.entries import LATE_REPORT, is_settled_by_hand
from sayso.core import display, jsontext, roles
from sayso.core.errors import InvalidInput
from sayso.core.lifecycle import Status
from sayso.core.protocol import Report
from sayso.policy import statements
from sayso.service import records
from sayso.service.controls import verdicts
from sayso.service.outgoing import Kind
from sayso.service.requests import preview_reads
from sayso.store.tables import entries, requests
from sayso.store.transaction import Row, Snapshot, Transaction

_ERROR_TEXT = re.compile(r"\s*(\w+ )?error\b", re.IGNORECASE)
_LONGEST_ERROR = 100_000
_ENDINGS = (
    sa.select(entries.c.line)
    .where(entries.c.request_id == sa.bindparam("id"))
    .where(entries.c.event.in_(("request.succeeded", "request.failed", LATE_REPORT)))
    .order_by(entries.c.position.desc())
)


def record(transaction: Transaction, request: Row, outcome: Report) -> None:
    """A late report settles a request that had become `unknown`, and corrects one that a person had settled."""
    status, reason, effect = _checked(transaction, request, outcome)
    if request.status not in (Status.RUNNING, Status.UNKNOWN):
        ending = jsontext.parse(transaction.value(_ENDINGS, id=request.id))
        if status != Status.UNKNOWN and is_settled_by_hand(ending):
            _correct(transaction, request, status, ending["actor"], outcome)
    elif status != request.status:
        question = outcome["question"]
        records.move(
            transaction,
            request,
            status,
            request.agent,
            {"asks": True if question else None, "effect": effect},
            result=_kept_result(transaction, outcome),
            question=None if question is None else jsontext.dump(question),
            **({"reason": reason} if reason else {}),
        )


def _kept_result(transaction: Transaction, outcome: Report) -> str | None:
    return None if outcome["result"] is None else transaction.keep_all([outcome["result"].encode()])[0]


def _checked(snapshot: Snapshot, request: Row, outcome: Report) -> tuple[Status, str | None, str | None]:
    """The status, its reason, and whether the previewed effect was `seen` or `missing` afterwards."""
    status, sights = Status(outcome["status"]), outcome.get("sights")
    if status != Status.SUCCEEDED:
        return status, outcome["reason"], None
    is_seen = preview_reads.had_its_effect(snapshot, request, sights) if sights else None
    effect = None if is_seen is None else "seen" if is_seen else "missing"
    if not is_seen and _is_a_sql_error(snapshot, request, outcome["result"] or ""):
        return Status.FAILED, "The server answered with the text of an error.", effect
    if is_seen is False:
        # Not `failed`: the change may yet come, or be hidden from the preview's reads.
        return (
            Status.UNKNOWN,
            "The server reported no error, but afterwards Sayso saw none of the change.",
            effect,
        )
    return status, outcome["reason"], effect


def _is_a_sql_error(snapshot: Snapshot, request: Row, reply: str) -> bool:
    """Popular SQL servers give the engine's errors as ordinary results."""
    text = ""
    if len(reply) <= _LONGEST_ERROR:
        with suppress(InvalidInput):
            text = display.result_text(jsontext.object_at(jsontext.parse_foreign(reply.encode()), "result"))
    if not _ERROR_TEXT.match(text):
        return False
    call = records.call_of(snapshot, request)
    evaluation = verdicts.evaluation_of(snapshot, call)
    return bool(statements.likely_entries(evaluation.terms.sql if evaluation else (), call))


def _correct(transaction: Transaction, request: Row, status: Status, person: str, outcome: Report) -> None:
    """The relay's word outranks the person's finding, and the log keeps both."""
    found = "ran" if request.status == Status.SUCCEEDED else "did not run"
    reason = f"{person} had found that it {found}. The relay has since reported that it {status}."
    result = None if records.is_erased(transaction, request) else _kept_result(transaction, outcome)
    was, request = (
        request.status,
        records.update(transaction, request, status=status, reason=reason, result=result),
    )
    content = {"result": result} if result else None
    records.log(
        transaction,
        request,
        LATE_REPORT,
        request.agent,
        status=status,
        was=was,
        reason=reason,
        content=content,
    )
    transaction.notices.add((request.id, Kind.CHANGED))
    if (was, status) == (Status.FAILED, Status.SUCCEEDED):
        repeats = sa.select(requests).where(
            requests.c.likeness == request.likeness,
            requests.c.status == Status.APPROVED,
            requests.c.number > request.number,
        )
        for repeat in transaction.all(repeats):
            why = f"It looks like a repeat of request {request.id}, which turns out to have run."
            records.move(transaction, repeat, Status.STALE, roles.SAYSO, reason=why)
