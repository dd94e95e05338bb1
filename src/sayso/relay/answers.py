"""What the model reads. Every answer says whether the call ran, and what to do next.

A reply here is a JSON-RPC response without its id: `{"result": ...}` or `{"error": ...}`.
"""

from sayso.core import jsontext, limits
from sayso.core.call import RESUME_TOOL
from sayso.core.database import DECLINED
from sayso.core.errors import InvalidInput, Lasting, SaysoError, Unavailable
from sayso.core.jsontext import Object
from sayso.core.lifecycle import Status
from sayso.core.protocol import RequestState

META_KEY = "sayso/request"

RESUME_DEFINITION: Object = {
    "name": RESUME_TOOL,
    "title": "Resume a call that waits for approval",
    "description": (
        "Go on waiting for a call that Sayso is holding until a person approves it. Use this when a tool "
        "answered that its request is pending or running. If the person approves, the call runs once and you "
        "get its result. If they have not decided yet, you get 'pending' again: call this again. "
        "It cannot approve anything."
    ),
    "inputSchema": {
        "type": "object",
        "properties": {"id": {"type": "string", "description": "The request's id, from the pending answer."}},
        "required": ["id"],
        "additionalProperties": False,
    },
    "annotations": {"readOnlyHint": False, "idempotentHint": True},
}

_ASK_AGAIN = "If it is still needed, make the call again, and a person will be asked afresh."
_HALTED = "This call has not run (request {id}). Once writes can run again, call {resume}."
_TEXTS = {
    Status.PENDING: (
        "This call is pending and has not run: it waits for a person's approval (request {id}). {reason}\n"
        "Tell the user that they can decide it at {url} or with `sayso watch`. "
        "Then call {resume} to go on waiting. "
        "Do not try to get the same effect another way."
    ),
    Status.APPROVED: (
        "This call was approved (request {id}), but has not run yet: approved calls run one at a time. "
        "Call {resume} to run it."
    ),
    Status.RUNNING: (
        "This call was approved and is running (request {id}). Call {resume} for its result. Do not repeat it. "
        "If this answer keeps coming, tell the user: they can give up on it with `sayso withdraw {id}`."
    ),
    Status.REJECTED: (
        "{decided_by} rejected this call, and it did not run (request {id}).{comment}\n"
        "Do not repeat it or try to get the same effect another way. Follow their comment, or ask the user."
    ),
    Status.DENIED: "Sayso's policy refuses this call, and it did not run (request {id}). {reason}\nDo not repeat it.",
    Status.EXPIRED: "Request {id} expired, and the call did not run. {reason} Nobody rejected it.\n"
    + _ASK_AGAIN,
    Status.WITHDRAWN: (
        "Request {id} was withdrawn, and the call did not run.{comment}\nAsk the user before you make it again."
    ),
    Status.STALE: "Request {id} is stale, and the call did not run. {reason}\n" + _ASK_AGAIN,
    Status.UNKNOWN: (
        "The outcome of this call is unknown (request {id}): it may or may not have run. {reason}\n"
        "Sayso will not send it again. Check whether it took effect, and tell the user, before you ask again."
    ),
    Status.FAILED: "This call failed (request {id}). {reason}",
    Status.SUCCEEDED: "This call ran once (request {id}), but Sayso does not have its result. Do not repeat it.",
    Status.RELEASED: "This call was released to run (request {id}). Sayso has not heard its outcome.",
}


def _text(text: str) -> Object:
    return {"type": "text", "text": text}


def _not_a_result(text: str, meta: Object) -> Object:
    # No structuredContent: clients check that against the tool's output schema, even in an error.
    return {"result": {"content": [_text(f"[Sayso] {text}")], "isError": True, "_meta": {META_KEY: meta}}}


def of_status(state: RequestState, also: str = "") -> Object:
    """The answer while, or because, there is no result from the server."""
    is_halted = state["halt"] and state["status"] == Status.APPROVED
    text = (_HALTED if is_halted else _TEXTS[Status(state["status"])]).format(
        id=state["id"],
        reason=state["reason"],
        url=state["url"],
        resume=f'{RESUME_TOOL} with {{"id": "{state["id"]}"}}',
        decided_by=state["decided_by"] or "A person",
        comment=f" Their comment: {state['comment']}" if state["comment"] else "",
    )
    if state["status"] == Status.STALE and state["replaced_by"]:
        text = text.replace(
            _ASK_AGAIN, f'Call {RESUME_TOOL} with {{"id": "{state["replaced_by"]}"}} to wait for it.'
        )
    if state["halt"]:
        also = f"{state['halt']} Tell the user. {also}"
    if state["status"] in (Status.UNKNOWN, Status.RUNNING) and state["edited_arguments"] is not None:
        also = f"{_edit_note(state)} {also}"
    return _not_a_result(f"{text}\n{also}".rstrip(), {"id": state["id"], "status": state["status"]})


def behind(request_id: str) -> str:
    """For an approved call that waits for its turn."""
    return (
        f"It waits for request {request_id}, which the server has not answered, and goes ahead if the server "
        "stays silent on that one for a few minutes. "
        f"The user can give up on it sooner with `sayso withdraw {request_id}`."
    )


def status_in(reply: Object) -> object:
    """The status that one of Sayso's own answers gives."""
    return jsontext.object_at(jsontext.object_at(reply.get("result"), "_meta"), META_KEY).get("status")


def is_declined(reply: Object) -> bool:
    return DECLINED in jsontext.object_at(reply.get("result"), "_meta")


def of_task(state: RequestState) -> str:
    if state["status"] == Status.PENDING:
        return f"Waiting for a person's approval at {state['url']}"
    return state["halt"] or f"Approved by {state['decided_by'] or 'the policy'}"


def of_refusal(error: SaysoError, is_resume: bool) -> Object:
    """The answer to a call that did not get as far as a request."""
    what = "The request was not resumed." if is_resume else "This call did not run."
    if isinstance(error, Unavailable):
        advice = "Try again shortly; if this lasts, tell the user."
        if isinstance(error, Lasting):
            advice = "This will not pass by itself, so tell the user."
        text = f"{what} {error} {advice}"
        return _not_a_result(text, {"id": None, "status": "unavailable", "retryable": True})
    return _not_a_result(f"{what} {error}", {"id": None, "status": Status.DENIED})


def of_oversized_result(state: RequestState) -> Object:
    text = (
        f"This call ran (request {state['id']}), but the server's answer is larger than "
        f"{limits.MESSAGE_BYTES // limits.MIB} MiB and was dropped. Do not repeat the call; check its effect."
    )
    return _not_a_result(text, {"id": state["id"], "status": Status.UNKNOWN})


def of_stored_result(state: RequestState, is_repeat: bool) -> Object:
    try:
        reply = jsontext.parse_foreign((state["result"] or "").encode())
    except InvalidInput:
        reply = None
    return of_result(reply, state, is_repeat) if isinstance(reply, dict) else of_status(state)


def of_result(reply: Object, state: RequestState, is_repeat: bool) -> Object:
    """The server's own reply, with one more text block for each thing that the model would not expect."""
    notes = []
    if state["edited_arguments"] is not None:
        notes.append(f"[Sayso] {_edit_note(state)}")
    elif state["comment"]:
        notes.append(f"[Sayso] {state['decided_by']} approved this call. Their comment: {state['comment']}")
    if is_repeat:
        when = f", at {state['ended_at']}" if state["ended_at"] else ""
        notes.append(
            f"[Sayso] This call ran once{when} (request {state['id']}). This is its stored result; "
            "nothing ran again. If you do want it to run a second time, make the call once more."
        )
    if (error := reply.get("error")) is not None:
        if notes and isinstance(error, dict):
            error = {**error, "message": "\n".join([str(error.get("message")), *notes])}
        return {"error": error}
    result = reply.get("result")
    if notes and isinstance(result, dict) and ("content" in result or "structuredContent" in result):
        content = result.get("content")
        result = {**result, "content": [*(content if isinstance(content, list) else ()), *map(_text, notes)]}
    return {"result": result}


def _edit_note(state: RequestState) -> str:
    comment = f"\nTheir comment: {state['comment']}" if state["comment"] else ""
    calls = f"{told} " if (told := state.get("edited_calls")) else ""
    return (
        f"{state['edited_by']} edited this call before approving it. {calls}"
        f"These arguments were sent, in place of yours: {jsontext.dump(state['edited_arguments']).decode()}{comment}"
    )
