"""The routes behind `sayso.core.protocol.Gate`, for relays that hold an agent key."""

import asyncio
from contextlib import suppress
from typing import Any, cast

from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request

from sayso.core import limits, protocol
from sayso.core.call import GATEWAY, Call, Server
from sayso.core.errors import Forbidden, SaysoError
from sayso.core.jsontext import Object
from sayso.core.roles import Actor, Permission
from sayso.service.context import Service
from sayso.service.controls import tools
from sayso.service.requests import claims, feed, hook_calls, previews, relays, submissions, tasks
from sayso.service.wakeups import RELAYS, agent_topic
from sayso.web.api import bodies
from sayso.web.http.exchange import ApiRoute, Exchange, long_poll
from sayso.web.http.keys import Keys


def _caller(exchange: Exchange) -> tuple[Service, Actor, str]:
    return exchange.service, exchange.actor, exchange.path("relay")


def open_relay(exchange: Exchange, body: bodies.OpenRelay) -> Object:
    if body.fingerprint.startswith(GATEWAY):
        raise Forbidden("Only the service itself relays to the gateway's servers.")
    relays.open_relay(*_caller(exchange), Server(body.name, body.fingerprint, body.label))
    return {}


def close_relay(exchange: Exchange, _: bodies.Nothing) -> Object:
    relays.close_relay(*_caller(exchange))
    return {}


def register(exchange: Exchange, body: bodies.Register) -> Object:
    return {"passing": tools.register(*_caller(exchange), body.tools, body.complete, body.server_name)}


def submit(exchange: Exchange, body: bodies.Submit) -> Object:
    return {"request": submissions.submit(*_caller(exchange), cast(protocol.Submission, dict(body)))}


def glance(exchange: Exchange, body: bodies.Glance) -> Object:
    call = Call(
        exchange.actor.name,
        Server(**dict(body.server)),
        body.tool,
        body.definition,
        body.arguments,
        body.input,
    )
    return {"is_read": hook_calls.glance(exchange.service, exchange.actor, call)}


def resume(exchange: Exchange, body: bodies.Resume) -> Object:
    return {"request": submissions.resume(*_caller(exchange), body.request, body.waiter, body.input)}


def follow(exchange: Exchange, body: bodies.Follow) -> Object:
    return {
        "request": tasks.follow(*_caller(exchange), body.request, body.waiter, body.responses, body.cancels)
    }


def leave(exchange: Exchange, body: bodies.Leave) -> Object:
    relays.leave(*_caller(exchange), body.waiter, body.answered)
    return {}


def claim(exchange: Exchange, body: bodies.Claim) -> protocol.ClaimAnswer:
    return claims.claim(*_caller(exchange), body.request, body.definition, body.model_dump()["sights"])


def preview(exchange: Exchange, body: bodies.Preview) -> Object:
    previews.take(*_caller(exchange), body.request, body.stamp, body.model_dump()["sights"])
    return {}


def report(exchange: Exchange, body: bodies.Report) -> Object:
    claims.report(
        *_caller(exchange), body.request, cast(protocol.Report, body.model_dump(exclude={"request"}))
    )
    return {}


def log_reads(exchange: Exchange, body: bodies.Reads) -> Object:
    submissions.log_reads(*_caller(exchange), body.batch, body.model_dump()["reads"])
    return {}


async def wait(exchange: Exchange, body: bodies.Wait) -> protocol.News:
    """A relay that lives is always polling, so one that hangs up or does not come back is in doubt."""
    service, agent, relay_id = _caller(exchange)
    loop = asyncio.get_running_loop()
    overdue: dict[tuple[str, str], asyncio.TimerHandle] = exchange.request.app.state.overdue_polls
    if timer := overdue.pop((agent.name, relay_id), None):
        timer.cancel()

    def doubt() -> None:
        with suppress(SaysoError):  # The relay's lease will tell, a little later.
            relays.doubt(service, relay_id)

    def on_overdue() -> None:
        overdue.pop((agent.name, relay_id), None)
        loop.run_in_executor(None, doubt)

    try:
        news = await long_poll(
            exchange,
            [agent_topic(agent.name), RELAYS],
            lambda: feed.news(service, agent, relay_id, body.cursor, body.running),
            lambda news: feed.is_news(news, body.cursor),
            body.seconds,
        )
    except ClientDisconnect:
        await run_in_threadpool(doubt)
        raise
    # With several nodes the next poll may go to another, and only the lease can tell.
    if not service.database.is_shared:
        overdue[agent.name, relay_id] = loop.call_later(limits.RECONNECT_GRACE, on_overdue)
    return news


class _JudgingRoute(ApiRoute):
    """A read may be waiting for the answer, so a key that was just checked is not checked again."""

    async def _admit(self, request: Request) -> Actor:
        keys: Keys = request.app.state.keys
        return await keys.admit(request, request.app.state.service.settings())


_TABLE: list[tuple[str, str, Any, Any]] = [
    ("PUT", "", bodies.OpenRelay, open_relay),
    ("DELETE", "", bodies.Nothing, close_relay),
    ("POST", "/tools", bodies.Register, register),
    ("POST", "/resume", bodies.Resume, resume),
    ("POST", "/follow", bodies.Follow, follow),
    ("POST", "/leave", bodies.Leave, leave),
    ("POST", "/claim", bodies.Claim, claim),
    ("POST", "/preview", bodies.Preview, preview),
    ("POST", "/report", bodies.Report, report),
    ("POST", "/reads", bodies.Reads, log_reads),
    ("POST", "/wait", bodies.Wait, wait),
]
_RELAY = "/relays/{relay:uuid}"
ROUTES = [
    _JudgingRoute("POST", f"{_RELAY}/submit", Permission.CALL, bodies.Submit, submit),
    _JudgingRoute("POST", "/glances", Permission.CALL, bodies.Glance, glance),
    *(
        ApiRoute(method, _RELAY + path, Permission.CALL, model, handler)
        for method, path, model, handler in _TABLE
    ),
]
