"""What a notice says. It is worded when it is sent, from the request as it then stands."""

import re

from sayso.config.channels import Channel
from sayso.core import display, jsontext, limits, redaction, times
from sayso.core.call import Call
from sayso.core.lifecycle import NEVER_RAN, Status
from sayso.core.request import Kind, PreviewState, Request
from sayso.decision import approvers
from sayso.notify import masking
from sayso.notify.notice import Notice
from sayso.policy import ambiguity, quorum, schema
from sayso.service.context import Service
from sayso.service.controls import policies
from sayso.service.people import directory, proofs
from sayso.service.requests import records
from sayso.store import contents
from sayso.store.transaction import Snapshot

_OPENINGS = {"reminder": "Still waiting", "escalated": "Escalated"}
_RESULTS = {
    Status.SUCCEEDED: " It ran.",
    Status.FAILED: " It failed.",
    Status.UNKNOWN: " Its outcome is unknown.",
}
_PLAIN_NAME = re.compile(r"[A-Za-z0-9][\w.-]{0,63}", re.ASCII)


def notice_of(service: Service, snapshot: Snapshot, request: Request, channel: Channel, kind: str) -> Notice:
    is_pending = request.status == Status.PENDING
    opening = _OPENINGS.get(kind, "Approval needed") if is_pending else _ending(request)
    status = _needs(snapshot, request) if is_pending else _outcome(request)
    if kind == "exceeded":
        opening, status = "More rows than were shown", f"{status} {request.reason}"
    details, gap = (
        _details(snapshot, request)
        if channel.details and channel.type != "apprise"
        else ("", "The call itself is shown only in Sayso.")
    )
    return Notice(
        title=f"{opening}: {_who_wants_what(request)}",
        url=f"{proofs.url_for(service, request.routing.needs_passkey)}/requests/{request.id}",
        status=display.visible_line(status),
        details=details,
        gap=gap,
        request_id=request.id,
        digest=request.digest if is_pending else None,
        preview=request.preview.measured,
        needs_passkey=request.routing.needs_passkey,
    )


def _who_wants_what(request: Request) -> str:
    """A name that is not plain could be a mention or a link somewhere, so it is left to the details."""
    agent, tool, server = (
        name if _PLAIN_NAME.fullmatch(name) else unnamed
        for name, unnamed in (
            (request.agent, "an agent"),
            (request.tool, "a tool"),
            (request.server.name, "a server"),
        )
    )
    if request.kind is Kind.CHANGE:
        return f"{request.requester} asks for a change of Sayso itself, {tool}"
    if request.undoes:
        return f"{request.requester} asks to undo a write to {server}"
    return f"{agent} asks to go ahead" if request.is_approval else f"{agent} asks to run {tool} of {server}"


def _needs(snapshot: Snapshot, request: Request) -> str:
    people = directory.everyone(snapshot)
    voters, asked = approvers.voters(request, people), approvers.of(request)
    lacking = asked.missing(voters)
    sentences = [
        request.edited_by and f"Edited by {request.edited_by}.",
        voters and f"Approved so far by {', '.join(voters)}.",
        lacking and f"Needs {quorum.in_words(lacking)}.",
        approvers.awaits_confirmation(request, people)
        and "That is now enough, once one of them approves again.",
        request.routing.needs_passkey and "It is approved with a passkey, in Sayso.",
        asked.escalations and f"Escalated to {', '.join(asked.escalated_to)}.",
        request.preview.state == PreviewState.MEASURED and "Sayso has a preview of its effect.",
        f"Expires at {times.iso(request.expires_at)}.",
    ]
    return " ".join(sentence for sentence in sentences if isinstance(sentence, str))


def _ending(request: Request) -> str:
    return str(request.status).capitalize() if request.status in NEVER_RAN else "Approved"


def _outcome(request: Request) -> str:
    was_decided = request.status not in (Status.EXPIRED, Status.STALE, Status.DENIED) and request.decided_by
    by = f" by {request.decided_by}" if was_decided else ""
    edit = f", as edited by {request.edited_by}" if request.edited_by else ""
    return f"{_ending(request)}{by}{edit}.{_RESULTS.get(request.status, '')}"


def _details(snapshot: Snapshot, request: Request) -> tuple[str, str]:
    """The call as text, and what that leaves out."""
    call = records.call_of(snapshot, request)
    policy = policies.in_force(snapshot)
    if policy is None:
        return "", "The call is not shown, since the policy that names its secret fields has a mistake."
    if request.kind is Kind.CHANGE:  # Its diff can hold people's addresses, or the whole policy.
        return "", "The change is shown only in Sayso."
    is_approval = request.is_approval
    parts = [call.arguments, jsontext.object_at(call.input, "brief") if is_approval else {}]
    if len(jsontext.dump(parts)) > limits.NOTICE_CALL_BYTES:
        return "", "The call is too long to show here."
    shown = masking.masked(
        parts,
        schema.input_schema(call.definition),
        policy.terms_of(call).secret,
    )
    if shown is None:
        return "", "The call is not shown, since much of it is secret."
    arguments, brief = shown
    lines = [] if is_approval else [f"Tool: {call.tool}", f"Server: {call.server.name}"]
    if rules := request.rules:
        lines.append(f"Rules: {', '.join(rules)}")
    gaps = []
    if shown != parts:
        gaps.append("Secret values are masked here.")
    else:  # A reason or a warning can quote a value.
        lines += [
            redaction.masked(each, masking.MASK) for each in _remarks(request, call, has_rules=bool(rules))
        ]
    if call.has_answers and not is_approval:
        gaps.append("The agent's answers to the server's questions are not shown here.")
    is_pending = request.status == Status.PENDING
    preview = contents.value(snapshot, request.preview.measured) if is_pending else None
    if preview and preview["kind"] != "fields":  # Rows, lines and fields stay in Sayso.
        said = [preview["summary"], *preview.get("warnings", ()), preview.get("note"), preview.get("undo")]
        lines.append(f"Preview: {' '.join(filter(None, said))}")
    elif is_pending and request.preview.state == PreviewState.WANTED:
        gaps.append("Its preview is being made.")
    lines = [display.visible_line(line) for line in lines]
    if is_approval:
        lines.append(f"In the agent's own words: {_as_json(brief)}")
    lines.append(f"{'Payload' if is_approval else 'Arguments'}: {_as_json(arguments)}")
    return "\n".join(lines), " ".join(gaps)


def _remarks(request: Request, call: Call, has_rules: bool) -> list[str]:
    # A rule's reason can quote the preview.
    why = [] if has_rules or request.preview.facts or request.is_approval else [f"Why: {request.reason}"]
    return [*why, *(f"Warning: {warning}" for warning in ambiguity.warnings(call))]


def _as_json(value: object) -> str:
    """In JSON no value can pass for a second field."""
    return display.visible(jsontext.dump(value, 2).decode())
