"""Raposa Aval's routes, for its clients. A field that Sayso does not honour is refused, never ignored."""

import threading
from collections.abc import Iterator
from itertools import chain
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field
from starlette.responses import Response, StreamingResponse

from sayso.core import jsontext, limits
from sayso.core.errors import RateLimited, Unverified
from sayso.core.jsontext import Object
from sayso.core.roles import Permission
from sayso.core.shapes import Ask, Name, Risk, Seconds, status_as_asked
from sayso.service.log import checkpoints, export, search
from sayso.service.requests import approvals, voting
from sayso.web.api import bodies
from sayso.web.api.approvals import idempotency_key
from sayso.web.http.exchange import RAPOSA, ApiRoute, Exchange, batched

_PAGE = 1000
_VERIFYING = threading.Lock()


def _as_list(value: object) -> object:
    return [] if value is None else [value] if isinstance(value, str) else value


class Create(bodies.Body):
    action: str = Field(min_length=1, max_length=200)
    context: str = Field(min_length=1, max_length=4000)
    risk: Risk
    requested_by: str | None = Field(None, max_length=200)
    expires_in_sec: int = Field(limits.PENDING_LIFETIME, ge=60, le=limits.LONGEST_LIFETIME)
    webhook_url: str | None = Field(None, max_length=2000)
    approvers: list[Name] = Field([], max_length=50)
    required: int = Field(1, ge=1, le=limits.LARGEST_QUORUM)
    remind_after_sec: Seconds | None = None
    escalate_to: Annotated[list[Name], BeforeValidator(_as_list), Field(max_length=50)] = []


class ListQuery(bodies.Query):
    status: Literal["pending", "approved", "rejected", "expired"] | None = None


class Decision(bodies.Body):
    decision: Literal["approve", "reject"]
    comment: bodies.Comment | None = None


def _as_raposas(approval: Object) -> Object:
    return {
        "id": approval["id"],
        "action": approval["summary"],
        "status": status_as_asked(approval),
        "decided_by": approval["decided_by"],
        "decided_at": approval["decided_at"],
        "decision_comment": approval["comment"],
    }


def create(exchange: Exchange, body: Create) -> Object:
    asked = Ask(summary=body.action, **body.model_dump(exclude={"action"}))
    approval = _as_raposas(approvals.ask(exchange.service, exchange.actor, asked, idempotency_key(exchange)))
    return {"id": approval["id"], "status": approval["status"]}


def get(exchange: Exchange, _: bodies.Nothing) -> Object:
    return _as_raposas(approvals.show(exchange.service, exchange.actor, exchange.path("id")))


def list_all(exchange: Exchange, query: ListQuery) -> Object:
    def every() -> Iterator[Object]:
        after, stored = -1, query.status if query.status != "rejected" else None
        while page := approvals.list_approvals(exchange.service, exchange.actor, stored, after, _PAGE):
            yield from map(_as_raposas, page)
            after = page[-1]["number"]

    return {"approvals": [approval for approval in every() if query.status in (None, approval["status"])]}


def decide(exchange: Exchange, body: Decision) -> Object:
    request_id = approvals.approval_id(exchange.service, exchange.path("id"))
    if body.decision == "approve":
        voting.approve(exchange.service, exchange.actor, request_id, comment=body.comment)
    else:
        voting.reject(exchange.service, exchange.actor, request_id, comment=body.comment)
    return get(exchange, bodies.Nothing())


def approvers(exchange: Exchange, _: bodies.Nothing) -> Object:
    return {"approvers": approvals.approvers(exchange.service)}


def me(exchange: Exchange, _: bodies.Nothing) -> Object:
    return {"name": exchange.actor.name, "may": sorted(each.value for each in exchange.actor.permissions)}


def export_audit(exchange: Exchange, _: bodies.Nothing) -> Response:
    found = search.every(exchange.service, exchange.actor, search.Search())
    start = {
        "key": str(checkpoints.key(exchange.service)),
        "checkpoint": checkpoints.checkpoint(exchange.service),
    }
    items = (b"," * bool(number) + jsontext.dump(entry) for number, entry in enumerate(found))
    document = chain([jsontext.dump(start)[:-1], b',"entries":['], items, [b"]}"])
    return StreamingResponse(batched(document), media_type="application/json")


def verify_audit(exchange: Exchange, _: bodies.Nothing) -> Object:
    if Permission.CALL not in exchange.actor.permissions:
        exchange.service.require(exchange.actor, Permission.AUDIT)
    if not _VERIFYING.acquire(timeout=1):  # It reads the whole log, so one at a time is enough.
        raise RateLimited("The log is being verified already. Try again shortly.")
    try:
        return {"ok": True, "entries": export.verify(exchange.service).checkpoint.size, "problem": None}
    except Unverified as error:
        return {"ok": False, "entries": None, "problem": str(error)}
    finally:
        _VERIFYING.release()


ROUTES = [
    ApiRoute("GET", "/audit/export", None, bodies.Nothing, export_audit, RAPOSA),
    ApiRoute("GET", "/audit/verify", None, bodies.Nothing, verify_audit, RAPOSA),
    ApiRoute("POST", "/approvals", Permission.CALL, Create, create, RAPOSA),
    ApiRoute("GET", "/approvals", None, ListQuery, list_all, RAPOSA),
    ApiRoute("GET", "/approvals/{id}", None, bodies.Nothing, get, RAPOSA),
    ApiRoute("POST", "/approvals/{id}/decision", Permission.DECIDE, Decision, decide, RAPOSA),
    ApiRoute("GET", "/approvers", None, bodies.Nothing, approvers, RAPOSA),
    ApiRoute("GET", "/me", None, bodies.Nothing, me, RAPOSA),
]
