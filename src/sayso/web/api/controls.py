"""The routes for the policy, tools, grants and the pause."""

from sayso.core.jsontext import Object
from sayso.core.roles import Permission
from sayso.service.controls import grants, history, policies, policy_changes, tools
from sayso.service.controls.pause import set_paused
from sayso.service.governance import terms
from sayso.service.requests import cards
from sayso.web.api import bodies
from sayso.web.http.exchange import ApiRoute, Exchange


class PolicyText(bodies.Body):
    text: str
    recover: bool = False


def policy(exchange: Exchange, _: bodies.Nothing) -> Object:
    return policies.describe(exchange.service, exchange.actor) | terms.describe(exchange.service)


def apply_policy(exchange: Exchange, body: PolicyText) -> Object:
    service, actor = exchange.service, exchange.actor
    version, held = policy_changes.apply(service, actor, body.text, body.recover)
    return {"version": version, "held": held and cards.summary(service, actor, held.id)}


def pause(exchange: Exchange, _: bodies.Nothing) -> Object:
    set_paused(exchange.service, exchange.actor, True)
    return {}


def unpause(exchange: Exchange, _: bodies.Nothing) -> Object:
    set_paused(exchange.service, exchange.actor, False)
    return {}


def list_tools(exchange: Exchange, _: bodies.Nothing) -> Object:
    return {"tools": tools.list_tools(exchange.service, exchange.actor)}


def accept_tool(exchange: Exchange, body: bodies.AcceptTool) -> Object:
    tools.accept(exchange.service, exchange.actor, **dict(body))
    return {}


def list_grants(exchange: Exchange, _: bodies.Nothing) -> Object:
    return grants.in_force(exchange.service, exchange.actor)


def revoke_grant(exchange: Exchange, _: bodies.Nothing) -> Object:
    grants.revoke(exchange.service, exchange.actor, exchange.path("id"))
    return {}


def recorded_calls(exchange: Exchange, query: bodies.CallsQuery) -> Object:
    return history.recorded_calls(exchange.service, exchange.actor, query.after)


ROUTES = [
    ApiRoute("GET", "/policy", Permission.VIEW, bodies.Nothing, policy),
    ApiRoute("POST", "/policy/apply", Permission.MANAGE, PolicyText, apply_policy),
    ApiRoute("POST", "/pause", Permission.RESTRICT, bodies.Nothing, pause),
    ApiRoute("POST", "/unpause", Permission.DECIDE, bodies.Nothing, unpause),
    ApiRoute("GET", "/tools", Permission.VIEW, bodies.Nothing, list_tools),
    ApiRoute("POST", "/tools/accept", Permission.DECIDE, bodies.AcceptTool, accept_tool),
    ApiRoute("GET", "/grants", Permission.VIEW, bodies.Nothing, list_grants),
    ApiRoute("POST", "/grants/{id}/revoke", Permission.RESTRICT, bodies.Nothing, revoke_grant),
    ApiRoute("GET", "/calls", Permission.AUDIT, bodies.CallsQuery, recorded_calls),
]
