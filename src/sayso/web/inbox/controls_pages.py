"""The inbox's page of what is in force."""

from collections import Counter

from starlette.routing import BaseRoute

from sayso.core import shapes, times
from sayso.core.jsontext import Object
from sayso.core.roles import Permission
from sayso.service.controls import acceptance, allowances, pause, policies, tools
from sayso.web.api import bodies
from sayso.web.api.controls import EndedQuery
from sayso.web.http.exchange import ApiRoute, Exchange
from sayso.web.inbox.clipping import Clipper
from sayso.web.inbox.rendering import render_for
from sayso.web.inbox.routing import page_route

_HELD_BACK, _ENDED = 3, 5  # that the page itself lists
_REFRESH_SECONDS = 30


def _in_force(exchange: Exchange) -> Object:
    service, person = exchange.service, exchange.actor
    allowed = allowances.in_force(service, person)
    # Nothing wakes the page when a grant expires, or when a share leaves its budget's window.
    ends = (times.from_iso(grant["expires_at"]) - service.clock() for grant in allowed["grants"])
    return {
        "policy": policies.describe(service, person),
        "pause": pause.describe(service, person, _HELD_BACK),
        "allowances": allowed,
        "ended": allowances.ended(service, person, limit=_ENDED),
        "tools": tools.list_tools(service, person),
        "stale_in": round(min([_REFRESH_SECONDS, *ends]), 1),
    }


def controls(exchange: Exchange, overview: Object) -> str:
    return render_for(exchange, "controls.html", overview=overview, **_in_force(exchange))


def ended_grants(exchange: Exchange, overview: Object) -> str:
    query = shapes.checked(EndedQuery, dict(exchange.request.query_params))
    ended = allowances.ended(exchange.service, exchange.actor, query.skip)
    return render_for(exchange, "ended_grants.html", overview=overview, ended=ended)


def in_force(exchange: Exchange, _: bodies.Nothing) -> Object:
    return {"html": render_for(exchange, "in_force.html", **_in_force(exchange))}


def ask_to_unpause(exchange: Exchange, _: bodies.Nothing) -> Object:
    return _question(exchange, pause.describe(exchange.service, exchange.actor))


def ask_to_accept(exchange: Exchange, body: bodies.AcceptTool) -> Object:
    return _question(exchange, acceptance.try_out(exchange.service, exchange.actor, **dict(body)))


def _question(exchange: Exchange, trial: Object) -> Object:
    """`releases` is what the page sends back with a yes. It is null if there is nothing to say yes to."""
    is_open = not trial["obstacle"] and trial.get("paused_by", True)
    tally = Counter(row["tool"] for row in trial["requests"]).most_common()
    exchange.request.state.clipper = Clipper(can_load=True)  # The page has the same diff.
    return {
        "html": render_for(exchange, "question.html", trial=trial, tally=tally),
        "releases": trial["releases"] if is_open else None,
    }


ROUTES: list[BaseRoute] = [
    page_route("/controls", controls),
    page_route("/controls/ended", ended_grants),
    ApiRoute("GET", "/controls", Permission.VIEW, bodies.Nothing, in_force, prefix="/inbox"),
    ApiRoute("POST", "/controls/unpause", Permission.DECIDE, bodies.Nothing, ask_to_unpause, prefix="/inbox"),
    ApiRoute(
        "POST", "/controls/accept", Permission.DECIDE, bodies.AcceptTool, ask_to_accept, prefix="/inbox"
    ),
]
