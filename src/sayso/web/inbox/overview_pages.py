"""The inbox's overview, and adding a rule that it offers."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

from sayso.core import shapes, times
from sayso.core.jsontext import Object
from sayso.core.roles import Permission
from sayso.service.overview import figures, prompts
from sayso.web.api import bodies
from sayso.web.http.exchange import ApiRoute, Exchange
from sayso.web.inbox import zones
from sayso.web.inbox.rendering import render_for
from sayso.web.inbox.routing import page_route


class OverviewQuery(BaseModel):
    model_config = ConfigDict(extra="ignore")

    days: Literal["1", "7", "30", "90"] = "30"


class AddRule(bodies.Body):
    shown: bodies.Key


def show(exchange: Exchange, overview: Object) -> str:
    service, person, zone = exchange.service, exchange.actor, zones.of(exchange.request)
    days = int(shapes.checked(OverviewQuery, dict(exchange.request.query_params)).days)
    edges = figures.edges(service.clock(), days, zone.rules)
    return render_for(
        exchange,
        "overview.html",
        overview=overview,
        days=days,
        zone=zone,
        iso=times.iso,
        figures=figures.of(service, person, edges, zone.rules),
        wait_limits=figures.WAITS,
        prompts=prompts.find(service, person, edges[0], edges[-1]),
        least_approvals=prompts.LEAST_APPROVALS,
    )


def add_rule(exchange: Exchange, body: AddRule) -> Object:
    held = prompts.end(exchange.service, exchange.actor, exchange.path("id"), body.shown)
    return {"held": held and held.id}


ROUTES = [
    page_route("/overview", show),
    ApiRoute("POST", "/requests/{id}/rule", Permission.MANAGE, AddRule, add_rule, prefix="/inbox"),
]
