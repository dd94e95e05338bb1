"""Requests as people see them."""

from typing import Any

import sqlalchemy as sa

from sayso.audit.entries import is_settled_by_hand
from sayso.core import jsontext, lifecycle, limits, times
from sayso.core.call import Call
from sayso.core.jsontext import Object
from sayso.core.lifecycle import Status
from sayso.core.roles import Actor, Permission
from sayso.policy import ambiguity, meta, quorum, schema, statements
from sayso.policy.batches import BatchEvaluation
from sayso.policy.evaluation import Evaluation
from sayso.service import panels, records
from sayso.service.context import Service
from sayso.service.controls import policies, verdicts
from sayso.service.controls import tools as registering
from sayso.service.people import directory
from sayso.service.requests import previews, relays, voting
from sayso.store.tables import entries, head, requests, tools
from sayso.store.transaction import Row, Snapshot


def list_requests(
    service: Service, person: Actor, status: Status | None, after: int, limit: int
) -> list[Object]:
    """Oldest first. `after` is the `number` of the last request of the page before."""
    service.require(person, Permission.VIEW)
    query = sa.select(requests).where(requests.c.number > after).order_by(requests.c.number).limit(limit)
    if status is not None:
        query = query.where(requests.c.status == status)
    with service.read() as snapshot:
        found = snapshot.all(query.where(panels.seen_by(snapshot, person)))
        return [_summary(snapshot, request) for request in found]


def queue(service: Service, person: Actor) -> Object:
    """The digest of each request that waits for people, oldest first, and a cursor that moves with what they see."""
    service.require(person, Permission.VIEW)
    pending = (
        sa.select(*requests.c["id", "digest"])
        .where(requests.c.status == Status.PENDING, requests.c.seen_before_edit.is_(None))
        .order_by(requests.c.number)
    )
    with service.read() as snapshot:
        cursor = snapshot.value(sa.select(head.c.inbox_revision))
        return {
            "cursor": cursor,
            "pending": {
                each.id: each.digest for each in snapshot.all(pending.where(panels.seen_by(snapshot, person)))
            },
        }


def summary(service: Service, person: Actor, request_id: str) -> Object:
    service.require(person, Permission.VIEW)
    with service.read() as snapshot:
        return _summary(snapshot, panels.visible(snapshot, person, request_id))


def show(service: Service, person: Actor, request_id: str) -> Object:
    service.require(person, Permission.VIEW)
    with service.read() as snapshot:
        request = panels.visible(snapshot, person, request_id)
        call = records.call_of(snapshot, request)
        was_edited = request.arguments != request.original_arguments
        timeline = sa.select(entries).where(entries.c.request_id == request.id).order_by(entries.c.position)
        logged = (jsontext.parse(entry.line) for entry in snapshot.all(timeline))
        theirs = panels.seen_by(snapshot, person)
        shown = {
            **_summary(snapshot, request),
            **_advice(snapshot, request, call, person),
            "command": request.server_label,
            "definition": call.definition,
            "tool_change": _tool_change(snapshot, request) if request.status == Status.PENDING else None,
            "input_schema": schema.input_schema(call.definition),
            "original_arguments": snapshot.json_content(request.original_arguments) if was_edited else None,
            "input": call.input if call.has_answers and not records.is_approval(request) else None,
            "context": call.context and {key: call.context.get(key) for key in ("cwd", "workspace", "paths")},
            "continues": request.continues,
            "asked_again_as": request.asked_again_as,
            "revision": request.revision,
            "preview": previews.shown(snapshot, request),
            "replaces": request.replaces,
            "likely_repeat_of": _likely_repeat_of(snapshot, request, theirs),
            "comment": snapshot.json_content(request.comment),
            "result": _result(snapshot, request),
            "is_result_erased": request.result is not None and snapshot.content(request.result) is None,
            "earlier": _earlier(snapshot, request, theirs),
            "timeline": [entry for entry in logged if not entry["event"].startswith("notice.")],
        }
    warnings = [] if shown["is_erased"] else ambiguity.warnings(call)
    if request.status == Status.PENDING and any(
        entry["event"] == "store.restored" for entry in shown["timeline"]
    ):
        warnings.insert(
            0, "This request comes from a backup, and may have run since. Check before you approve."
        )
    return {**shown, "warnings": warnings, **_from_timeline(shown["timeline"])}


def _from_timeline(timeline: list[Object]) -> Object:
    found: Object = dict.fromkeys(("lapsed_edit", "effect", "settled_by"))
    for entry in timeline:
        if entry["event"] == "vote.lapsed" and "reason" in entry:
            found["lapsed_edit"] = f"The approval by {entry['principal']} does not count. {entry['reason']}"
        elif entry["event"] == "request.voted":
            found["lapsed_edit"] = None
        elif is_settled_by_hand(entry):
            found["settled_by"] = entry["actor"]
        found["effect"] = entry.get("effect", found["effect"])
    return found


def _tool_change(snapshot: Snapshot, request: Row) -> Object | None:
    """How the tool differs from the one that a person last accepted."""
    this = tools.c["agent", "server", "name", "definition"]
    values = (request.agent, request.server, request.tool, request.definition)
    found = registering.describe(
        snapshot, *(column == value for column, value in zip(this, values, strict=True))
    )
    return next(({"review": each["review"], "was": each["was"]} for each in found if each["was"]), None)


def _summary(snapshot: Snapshot, request: Row) -> Object:
    is_open, arguments = request.status in lifecycle.OPEN, snapshot.json_content(request.arguments)
    return {
        "id": request.id,
        "number": request.number,
        "kind": "approval" if records.is_approval(request) else "call",
        "status": records.status_of(request),
        "agent": request.agent,
        "server": request.server,
        "tool": request.tool,
        "arguments": arguments or {},
        "is_erased": arguments is None,
        "brief": records.brief_of(snapshot, request) if records.is_approval(request) else None,
        "digest": request.digest,
        "reason": request.reason,
        "rules": jsontext.parse(request.rules),
        "approvers": jsontext.parse(request.quorum),
        "grant": request.grant_id,
        **_votes(snapshot, request),
        "agent_waiting": is_open and bool(relays.Waiting(snapshot, request).relays),
        "created_at": times.iso(request.created_at),
        "expires_at": times.iso(request.expires_at) if request.status in lifecycle.UNCLAIMED else None,
        "edited_by": request.edited_by,
        "awaits_preview": request.status == Status.PENDING and request.seen_before_edit is not None,
        "decided_by": request.decided_by,
        "decided_at": request.decided_at and times.iso(request.decided_at),
        "ended_at": request.ended_at and times.iso(request.ended_at),
    }


def _votes(snapshot: Snapshot, request: Row) -> Object:
    voters, panel = panels.voters_of(snapshot, request), panels.panel_of(request)
    lacking = panel.missing(voters) if request.status == Status.PENDING else None
    return {
        "votes": list(voters),
        "still_needs": quorum.in_words(lacking) if lacking else None,
        "requester": request.requester,
        "bars_requester": bool(panel.barred),
        "escalated_to": panels.escalated_to(panel),
    }


def _advice(snapshot: Snapshot, request: Row, call: Call, person: Actor) -> Object:
    """What helps the person to decide, and what they can do."""
    evaluation, panel = verdicts.evaluation_of(snapshot, call), panels.panel_of(request)
    statement = evaluation and evaluation.statement
    is_pending = request.status == Status.PENDING
    may_vote = is_pending and voting.may_vote(snapshot, request, person)
    is_enough = panel.is_met({person.name: directory.groups_of(snapshot, person.name)})
    entry = statements.suggested_entry(request.server, request.server_label, call.definition)
    return {
        "sql": statement and {"summary": statement.summary or [statement.reason], **statement.variable},
        "batch": evaluation and _batch(snapshot, request, call, evaluation),
        "suggested_entry": entry if is_pending and not statement else None,
        "quorum_problem": panel.why_never(directory.everyone(snapshot)) if is_pending else None,
        "halt": policies.controls(snapshot).halt if request.status in lifecycle.UNCLAIMED else None,
        "may_vote": may_vote,
        "has_voted": voting.has_voted(snapshot, request, person),
        "may_grant": may_vote
        and is_enough
        and call.definition is not None
        and not (evaluation and evaluation.terms.wrappings)
        and not records.is_approval(request),
    }


def _batch(snapshot: Snapshot, request: Row, call: Call, evaluation: Evaluation) -> Object | None:
    """The calls inside that of a meta-tool. Today's verdicts say nothing of a request that has ended."""
    wrapping = None if records.is_approval(request) else evaluation.terms.wrapping
    was_edited = request.arguments != request.original_arguments
    original = snapshot.json_content(request.original_arguments) if was_edited else None
    batch = wrapping and meta.shown(wrapping, call.arguments, original)
    if batch and request.status == Status.PENDING and isinstance(evaluation, BatchEvaluation):
        for shown, inner in zip(batch["calls"], evaluation.inner, strict=True):
            verdict = inner.verdict()
            needs = f" It needs {quorum.in_words(verdict.quorum)}." if verdict.quorum else ""
            shown |= {"verdict": verdict.action, "reason": verdict.reason + needs}
    return batch or None


def _result(snapshot: Snapshot, request: Row) -> Any:
    reply = snapshot.json_content(request.result)
    return reply.get("result", {"error": reply.get("error")}) if isinstance(reply, dict) else reply


def _earlier(snapshot: Snapshot, request: Row, theirs: sa.ColumnElement[bool]) -> Object | None:
    """What became of this same call the last time that the agent made it."""
    earlier = snapshot.first(
        sa.select(requests)
        .where(requests.c.first_round == request.first_round, requests.c.fingerprint == request.fingerprint)
        .where(requests.c.number < request.number, theirs)
        .order_by(requests.c.number.desc())
        .limit(1)
    )
    if earlier is None or earlier.id == request.replaces:  # The preview tells of that one.
        return None
    return {
        **_summary(snapshot, earlier),
        "edited": earlier.arguments != earlier.original_arguments,
        "comment": snapshot.json_content(earlier.comment),
    }


def _likely_repeat_of(snapshot: Snapshot, request: Row, theirs: sa.ColumnElement[bool]) -> Object | None:
    """The call that was sent lately and differs at most in ids, timestamps and keys. An unknown outcome comes first."""
    is_unknown = requests.c.status == Status.UNKNOWN
    was_sent = requests.c.status.in_((Status.RUNNING, Status.SUCCEEDED, Status.FAILED))
    is_recent = requests.c.created_at > request.created_at - limits.REPEAT_MEMORY
    like_it = snapshot.first(
        sa.select(requests)
        .where(
            requests.c.likeness == request.likeness,
            requests.c.number < request.number,
            is_unknown | (was_sent & is_recent),
            theirs,
        )
        .order_by(is_unknown.desc(), requests.c.number.desc())
        .limit(1)
    )
    if like_it is None or request.continues:
        return None
    return {"id": like_it.id, "status": like_it.status, "created_at": times.iso(like_it.created_at)}
