"""The routes for people and their commands."""

import os

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from sayso.core.jsontext import Object
from sayso.core.roles import Permission
from sayso.core.version import VERSION
from sayso.service import deciding, people, viewing
from sayso.service.wakeups import PEOPLE
from sayso.web import bodies
from sayso.web.exchange import Exchange, api_route, json_response, long_poll


async def status(request: Request) -> Response:
    state = request.app.state
    answer = {"version": VERSION, "url": state.service.url, "pid": os.getpid(), "on_demand": state.on_demand}
    if challenge := request.query_params.get("challenge"):
        answer["proof"] = state.address.proof(challenge)
    return json_response(answer)


def stop(exchange: Exchange, _: bodies.Nothing) -> Object:
    exchange.request.app.state.stop()
    return {}


def create_token(exchange: Exchange, body: bodies.CreateToken) -> Object:
    token = people.create_token(
        exchange.service, exchange.actor, body.name, body.role, body.groups, body.email
    )
    return {"token": token}


def list_requests(exchange: Exchange, query: bodies.RequestsQuery) -> Object:
    found = viewing.list_requests(exchange.service, exchange.actor, query.status, query.after, query.limit)
    return {"requests": found}


def show(exchange: Exchange, _: bodies.Nothing) -> Object:
    return viewing.show(exchange.service, exchange.actor, exchange.path("id"))


def approve(exchange: Exchange, body: bodies.Approve) -> Object:
    deciding.approve(exchange.service, exchange.actor, exchange.path("id"), **dict(body))
    return viewing.summary(exchange.service, exchange.actor, exchange.path("id"))


def reject(exchange: Exchange, body: bodies.Reject) -> Object:
    deciding.reject(exchange.service, exchange.actor, exchange.path("id"), **dict(body))
    return viewing.summary(exchange.service, exchange.actor, exchange.path("id"))


async def changes(exchange: Exchange, query: bodies.ChangesQuery) -> Object:
    return await long_poll(
        exchange,
        PEOPLE,
        lambda: viewing.queue(exchange.service, exchange.actor),
        lambda queue: queue["cursor"] != query.cursor,
    )


def read_log(exchange: Exchange, query: bodies.LogQuery) -> Object:
    found = viewing.read_log(
        exchange.service, exchange.actor, request_id=query.request, after=query.after, limit=query.limit
    )
    return {"entries": found}


ROUTES = [
    Route("/api/v1/status", status),
    api_route("POST", "/stop", Permission.MANAGE, bodies.Nothing, stop),
    api_route("POST", "/tokens", Permission.MANAGE, bodies.CreateToken, create_token),
    api_route("GET", "/requests", Permission.VIEW, bodies.RequestsQuery, list_requests),
    api_route("GET", "/requests/{id}", Permission.VIEW, bodies.Nothing, show),
    api_route("POST", "/requests/{id}/approve", Permission.DECIDE, bodies.Approve, approve),
    api_route("POST", "/requests/{id}/reject", Permission.DECIDE, bodies.Reject, reject),
    api_route("GET", "/changes", Permission.VIEW, bodies.ChangesQuery, changes),
    api_route("GET", "/log", Permission.AUDIT, bodies.LogQuery, read_log),
]
