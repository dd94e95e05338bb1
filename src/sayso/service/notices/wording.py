"""What a notice says. It is worded when it is sent, from the request as it then stands."""

from collections.abc import Iterator

from sayso.config.channels import Channel
from sayso.core import display, jsontext, limits, redaction, times
from sayso.core.call import Call
from sayso.core.jsontext import Object
from sayso.core.lifecycle import NEVER_RAN, Status
from sayso.core.request import Kind, PreviewState, Request
from sayso.decision import approvers
from sayso.notify import masking
from sayso.notify.notice import Notice
from sayso.policy import ambiguity, quorum, schema
from sayso.policy.rules import Policy
from sayso.service.context import Service
from sayso.service.controls import policies
from sayso.service.notices import outline, titles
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


def notice_of(service: Service, snapshot: Snapshot, request: Request, channel: Channel, kind: str) -> Notice:
    is_pending = request.status == Status.PENDING
    opening = _OPENINGS.get(kind, "Approval needed") if is_pending else _ending(request)
    details, gap, summary = "", "The call itself is shown only in Sayso.", ""
    call = records.call_of(snapshot, request)
    if channel.details and channel.type != "apprise":
        details, gap = _details(snapshot, request, call)
    if channel.details and is_pending and not details:
        summary = " ".join(_outline(snapshot, request, call))
    status = _needs(snapshot, request, summary) if is_pending else _outcome(request)
    if kind == "exceeded":
        opening, status = "More rows than were shown", f"{status} {request.reason}"
    return Notice(
        title=f"{opening}: {titles.who_wants_what(request, call.context)}",
        url=f"{proofs.url_for(service, request.routing.needs_passkey)}/requests/{request.id}",
        status=display.visible_line(status),
        details=details,
        gap=gap,
        request_id=request.id,
        digest=request.digest if is_pending else None,
        preview=request.preview.measured,
        needs_passkey=request.routing.needs_passkey,
    )


def _needs(snapshot: Snapshot, request: Request, summary: str) -> str:
    people = directory.everyone(snapshot)
    voters, asked = approvers.voters(request, people), approvers.of(request)
    lacking = asked.missing(voters)
    sentences = [
        summary or None,
        request.edited_by and f"Edited by {request.edited_by}.",
        voters and f"Approved so far by {', '.join(voters)}.",
        lacking and f"Needs {quorum.in_words(lacking)}.",
        approvers.awaits_confirmation(request, people)
        and "That is now enough, once one of them approves again.",
        request.routing.needs_passkey and "It is approved with a passkey, in Sayso.",
        asked.escalations and f"Escalated to {', '.join(asked.escalated_to)}.",
        request.preview.state == PreviewState.MEASURED
        and not summary
        and "Sayso has a preview of its effect.",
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


def _masked(policy: Policy, request: Request, call: Call, said: str = "") -> tuple[list[Object], bool] | str:
    """The arguments, an approval's brief and `said`, and whether they held secrets. Or why none may be shown."""
    brief = jsontext.object_at(call.input, "brief") if request.is_approval else {}
    parts = [call.arguments, brief, {"": said} if said else {}]
    if len(jsontext.dump(parts)) > limits.NOTICE_CALL_BYTES:
        return "The call is too long to show here."
    shown = masking.masked(parts, schema.input_schema(call.definition), policy.terms_of(call).secret)
    return "The call is not shown, since much of it is secret." if shown is None else (shown, shown != parts)


def _outline(snapshot: Snapshot, request: Request, call: Call) -> Iterator[str]:
    if (policy := policies.in_force(snapshot)) is None:
        return
    if not request.is_asked_by_a_person and not isinstance(found := _masked(policy, request, call), str):
        arguments, brief, _ = found[0]
        yield from outline.of_call(call._replace(arguments=arguments), policy.terms_of(call), brief)
    if preview := contents.value(snapshot, request.preview.measured):
        yield from outline.of_preview(preview, call.preview or {})
    yield from outline.of_rules(request)


def _details(snapshot: Snapshot, request: Request, call: Call) -> tuple[str, str]:
    """The call as text, and what that leaves out."""
    policy = policies.in_force(snapshot)
    if policy is None:
        return "", "The call is not shown, since the policy that names its secret fields has a mistake."
    if request.kind is Kind.CHANGE:  # Its diff can hold people's addresses, or the whole policy.
        return "", "The change is shown only in Sayso."
    is_pending, is_approval = request.status == Status.PENDING, request.is_approval
    found = _masked(policy, request, call, _of_preview(snapshot, request) if is_pending else "")
    if isinstance(found, str):
        return "", found
    (arguments, brief, said), has_secrets = found
    lines = [] if is_approval else [redaction.masked(each, masking.MASK) for each in _names(request, call)]
    if rules := request.rules:
        lines.append(f"Rules: {', '.join(rules)}")
    gaps = []
    if has_secrets:
        gaps.append("Secret values are masked here.")
    else:  # A reason or a warning can quote a value.
        lines += [
            redaction.masked(each, masking.MASK) for each in _remarks(request, call, has_rules=bool(rules))
        ]
    if call.has_answers and not is_approval:
        gaps.append("The agent's answers to the server's questions are not shown here.")
    if said:
        lines.append(f"Preview: {said['']}")
    elif is_pending and request.preview.state == PreviewState.WANTED:
        gaps.append("Its preview is being made.")
    lines = [display.visible_line(line) for line in lines]
    if is_approval:
        lines.append(f"In the agent's own words: {_as_json(brief)}")
    if not request.undoes:  # Those of an undo are Sayso's own bookkeeping.
        lines.append(f"{'Payload' if is_approval else 'Arguments'}: {_as_json(arguments)}")
    return "\n".join(lines), " ".join(gaps)


def _names(request: Request, call: Call) -> list[str]:
    if request.undoes:
        undone = call.arguments.get("requests") or [request.undoes]
        return [f"Takes back: {'request' if len(undone) == 1 else 'requests'} {', '.join(undone)}"]
    return [f"Tool: {call.tool}", f"{'Client' if call.context else 'Server'}: {call.server.name}"]


def _of_preview(snapshot: Snapshot, request: Request) -> str:
    """Its sentences, which can quote an argument. Rows, lines and fields stay in Sayso."""
    preview = contents.value(snapshot, request.preview.measured)
    if not preview or preview["kind"] == "fields":
        return ""
    said = [preview["summary"], *preview.get("warnings", ()), preview.get("note"), preview.get("undo")]
    return " ".join(filter(None, said))


def _remarks(request: Request, call: Call, has_rules: bool) -> list[str]:
    # A rule's reason can quote the preview.
    why = [] if has_rules or request.preview.facts or request.is_approval else [f"Why: {request.reason}"]
    return [*why, *(f"Warning: {warning}" for warning in ambiguity.warnings(call))]


def _as_json(value: object) -> str:
    """In JSON no value can pass for a second field."""
    return display.visible(jsontext.dump(value, 2).decode())
