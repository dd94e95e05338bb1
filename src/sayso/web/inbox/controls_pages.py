"""The inbox's page of what is in force."""

from sayso.core.jsontext import Object
from sayso.service.controls import grants, policies, tools
from sayso.web.http.exchange import Exchange
from sayso.web.inbox.rendering import render_for
from sayso.web.inbox.routing import page_route


def controls(exchange: Exchange, overview: Object) -> str:
    service, person = exchange.service, exchange.actor
    return render_for(
        exchange,
        "controls.html",
        overview=overview,
        policy=policies.describe(service, person),
        allowances=grants.in_force(service, person),
        tools=tools.list_tools(service, person),
    )


ROUTES = [page_route("/controls", controls)]
