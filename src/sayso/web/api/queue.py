"""Short lists of what people have yet to attend to. They hold only the start of each call."""

from typing import Literal

from sayso.core.jsontext import Object
from sayso.core.lifecycle import Status
from sayso.core.roles import Permission
from sayso.service.requests import queue
from sayso.web.api import bodies
from sayso.web.http.exchange import ApiRoute, Exchange


class QueueQuery(bodies.Query):
    status: Literal["pending", "approved", "running"] = "pending"
    agent: bodies.Key | None = None
    left: bool = False
    """Only calls with no vote and no waiting agent."""
    after: bodies.Index = -1
    limit: bodies.PageSize = 100


class AlertsQuery(bodies.Query):
    limit: bodies.PageSize = 100


def list_open(exchange: Exchange, query: QueueQuery) -> Object:
    """Open requests, oldest first, each with its effect in a line."""
    wanted = Status(query.status), query.after, query.limit, query.agent, query.left
    return {"requests": queue.page(exchange.service, exchange.actor, *wanted)}


def list_alerts(exchange: Exchange, query: AlertsQuery) -> Object:
    """The requests that went wrong and that nobody has dismissed, newest first."""
    return queue.alerts(exchange.service, exchange.actor, query.limit)


def dismiss(exchange: Exchange, _: bodies.Nothing) -> Object:
    """Say that a person has seen that this request went wrong."""
    queue.dismiss(exchange.service, exchange.actor, exchange.path("id"))
    return {}


ROUTES = [
    ApiRoute("GET", "/queue", Permission.VIEW, QueueQuery, list_open),
    ApiRoute("GET", "/alerts", Permission.VIEW, AlertsQuery, list_alerts),
    ApiRoute("POST", "/requests/{id}/dismiss", Permission.DECIDE, bodies.Nothing, dismiss),
]
