"""The five tools: when to use each, and how each maps to the service's approvals."""

from collections.abc import Callable
from typing import Any, NamedTuple

from pydantic import BaseModel

from sayso.core.jsontext import Object
from sayso.core.shapes import status_as_asked
from sayso.entrances.approval_tools import schemas

_STOP = "Do not do it, and do not look for another way to the same effect. Tell the user."


class Plan(NamedTuple):
    """What one call of a tool comes to."""

    ask: Object | None = None
    approval_id: str = ""
    wait: float = 0


class Tool(NamedTuple):
    name: str
    family: str
    title: str
    description: str
    takes: type[BaseModel]
    gives: type[BaseModel]
    plan: Callable[[Any], Plan]
    answer: Callable[[Object], Object]
    only_reads: bool = False


def _plan_confirmation(given: schemas.RequestApproval) -> Plan:
    ask = given.model_dump(include={"summary", "payload", "reasoning", "recent_actions"})
    ask |= {"approvers": [given.notify], "expires_in_sec": given.ttl_minutes * 60, "join": True}
    return Plan(ask, wait=given.wait_minutes * 60)


def _ask_of(given: schemas.CreateApproval | schemas.RequestHumanApproval) -> Object:
    return {
        "summary": given.action,
        **given.model_dump(include={"context", "risk", "requested_by", "expires_in_sec"}),
    }


def _plan_waiting(given: schemas.RequestHumanApproval) -> Plan:
    return Plan(
        None if given.approval_id else {**_ask_of(given), "join": True}, given.approval_id, given.wait_sec
    )


def _message(approval: Object, status: str, approved: str, pending: str) -> str:
    again = (
        " This answer was given before: if it has been acted on, do not act again."
        if approval["read_before"]
        else ""
    )
    expired = (
        "What was approved has been erased, so the approval can no longer be used."
        if approval["status"] == "approved"
        else "Nobody decided in time, which is not a yes."
    )
    return {
        "approved": approved + again,
        "rejected": f"A person rejected this. {_STOP}",
        "expired": f"{expired} {_STOP}",
        "pending": f"Not approved yet, so do not act. A person can decide at {approval['url']}. {pending}",
    }[status]


def _confirmation(approval: Object) -> Object:
    status = "rejected" if approval["status"] == "withdrawn" else approval["status"]
    if status == "approved" and approval["erased"]:
        status = "expired"  # Given APPROVED and no payload, an agent would act on its own.
    edited = " The person edited it." if approval["edited"] else ""
    return {
        **{key: approval[key] for key in ("id", "edited", "decided_by", "comment")},
        "status": status.upper(),
        "effectivePayload": approval["payload"] if status == "approved" else None,
        "message": _message(
            approval,
            status,
            f"Approved. Do exactly what effectivePayload says, once.{edited}",
            "Call request_approval again with the same input to go on waiting, or check_approval with this id.",
        ),
    }


def _decision(approval: Object) -> Object:
    status = status_as_asked(approval)
    action = "the action that you asked about" if approval["erased"] else repr(approval["summary"])
    return {
        **{key: approval[key] for key in ("id", "decided_by", "decided_at", "comment")},
        "approved": status == "approved",
        "status": status,
        "message": _message(
            approval,
            status,
            f"A person approved {action}. Do exactly that, once.",
            "Call request_human_approval with this id as approval_id to go on waiting.",
        ),
    }


def _after_waiting(approval: Object) -> Object:
    decision = _decision(approval)
    return {**decision, "status": "timeout"} if decision["status"] == "pending" else decision


TOOLS = (
    Tool(
        "request_approval",
        "confirm",
        "Ask a person to approve an action",
        "Ask a named person or group before you do something that costs money, reaches other people or is hard to "
        "undo, and wait for the answer. Use this when the action is data that they may want to edit. Act only on "
        "APPROVED, and use effectivePayload. On PENDING, call again with the same input: that joins the open request.",
        schemas.RequestApproval,
        schemas.Confirmation,
        _plan_confirmation,
        _confirmation,
    ),
    Tool(
        "check_approval",
        "confirm",
        "Check a request",
        "Read where a request from request_approval stands. It answers at once and changes nothing. Use it after "
        "PENDING, when you have other work to do meanwhile.",
        schemas.CheckApproval,
        schemas.Confirmation,
        lambda given: Plan(approval_id=given.id),
        _confirmation,
        only_reads=True,
    ),
    Tool(
        "request_human_approval",
        "raposa",
        "Ask a person for a yes or no",
        "Ask a person for a yes or no on an action, and wait. Give action, context and risk. Use this before you do "
        "something that costs money, reaches other people or is hard to undo, when you cannot go on without the "
        "answer; otherwise use create_approval. Act only if approved is true. "
        "After timeout, call again with approval_id.",
        schemas.RequestHumanApproval,
        schemas.Decision,
        _plan_waiting,
        _after_waiting,
    ),
    Tool(
        "create_approval",
        "raposa",
        "Ask a person, without waiting",
        "Ask a person for a yes or no, and get the request's id at once. Use this when you have other work to do "
        "meanwhile, then read the answer with get_approval. Each call makes a new request. It approves nothing.",
        schemas.CreateApproval,
        schemas.Created,
        lambda given: Plan({**_ask_of(given), "webhook_url": given.webhook_url or None}),
        lambda approval: {"id": approval["id"], "status": approval["status"]},
    ),
    Tool(
        "get_approval",
        "raposa",
        "Read a request",
        "Read where a request from create_approval or request_human_approval stands. It answers at once and changes "
        "nothing. Act only if approved is true. To wait, use request_human_approval with approval_id.",
        schemas.GetApproval,
        schemas.Decision,
        lambda given: Plan(approval_id=given.approval_id),
        _decision,
        only_reads=True,
    ),
)
