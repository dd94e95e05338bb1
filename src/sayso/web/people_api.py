"""The routes for people and their commands."""

import os
from collections.abc import Callable

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from sayso.core.errors import InvalidInput
from sayso.core.jsontext import Object
from sayso.core.roles import Permission
from sayso.core.version import VERSION
from sayso.service import deciding, granting, signing_in, viewing
from sayso.service.wakeups import PEOPLE
from sayso.web import bodies
from sayso.web.exchange import SESSION_KEY_HEADER, ApiRoute, Exchange, json_response, long_poll


async def status(request: Request) -> Response:
    state = request.app.state
    answer = {"version": VERSION, "url": state.service.url, "pid": os.getpid(), "on_demand": state.on_demand}
    answer["database"] = "postgresql" if state.service.database.is_shared else "sqlite"
    if challenge := request.query_params.get("challenge"):
        answer["proof"] = state.address.proof(challenge)
    return json_response(answer)


def stop(exchange: Exchange, _: bodies.Nothing) -> Object:
    exchange.request.app.state.stop()
    return {}


def list_requests(exchange: Exchange, query: bodies.RequestsQuery) -> Object:
    found = viewing.list_requests(exchange.service, exchange.actor, query.status, query.after, query.limit)
    return {"requests": found}


def show(exchange: Exchange, _: bodies.Nothing) -> Object:
    return viewing.show(exchange.service, exchange.actor, exchange.path("id"))


def _decision(decide: Callable[..., str | None]) -> Callable[[Exchange, bodies.Reject], Object]:
    def handle(exchange: Exchange, body: bodies.Reject) -> Object:
        if body.digest is None and SESSION_KEY_HEADER in exchange.request.headers:
            raise InvalidInput("A decision from the inbox must name the digest that was on screen.")
        fields = dict(body)
        if terms := fields.get("grant"):
            fields["grant"] = granting.Terms(**dict(terms))
        grant = decide(exchange.service, exchange.actor, exchange.path("id"), **fields)
        return {**viewing.summary(exchange.service, exchange.actor, exchange.path("id")), "new_grant": grant}

    handle.__name__ = decide.__name__
    return handle


def settle(exchange: Exchange, body: bodies.Settle) -> Object:
    deciding.settle_unknown(exchange.service, exchange.actor, exchange.path("id"), body.ran)
    return viewing.summary(exchange.service, exchange.actor, exchange.path("id"))


def ask_again(exchange: Exchange, _: bodies.Nothing) -> Object:
    again = deciding.ask_again(exchange.service, exchange.actor, exchange.path("id"))
    return viewing.summary(exchange.service, exchange.actor, again)


def sign_in_link(exchange: Exchange, body: bodies.SignInLink) -> Object:
    return {"url": signing_in.link(exchange.service, exchange.actor, body.request, body.person)}


async def changes(exchange: Exchange, query: bodies.ChangesQuery) -> Object:
    return await long_poll(
        exchange,
        [PEOPLE],
        lambda: viewing.queue(exchange.service, exchange.actor),
        lambda queue: queue["cursor"] != query.cursor,
    )


ROUTES = [
    Route("/api/v1/status", status),
    ApiRoute("POST", "/stop", Permission.MANAGE, bodies.Nothing, stop),
    ApiRoute("GET", "/requests", Permission.VIEW, bodies.RequestsQuery, list_requests),
    ApiRoute("GET", "/requests/{id}", Permission.VIEW, bodies.Nothing, show),
    ApiRoute(
        "POST", "/requests/{id}/approve", Permission.DECIDE, bodies.Approve, _decision(deciding.approve)
    ),
    ApiRoute("POST", "/requests/{id}/reject", Permission.DECIDE, bodies.Reject, _decision(deciding.reject)),
    ApiRoute(
        "POST", "/requests/{id}/withdraw", Permission.DECIDE, bodies.Reject, _decision(deciding.withdraw)
    ),
    ApiRoute("POST", "/requests/{id}/ask-again", Permission.DECIDE, bodies.Nothing, ask_again),
    ApiRoute("POST", "/requests/{id}/settle", Permission.DECIDE, bodies.Settle, settle),
    ApiRoute("POST", "/sign-in-links", Permission.VIEW, bodies.SignInLink, sign_in_link),
    ApiRoute("GET", "/changes", Permission.VIEW, bodies.ChangesQuery, changes),
]
