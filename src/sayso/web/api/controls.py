"""The routes for the policy, tools, grants and the pause."""

from pydantic import Field

from sayso.core import limits
from sayso.core.jsontext import Object
from sayso.core.roles import Permission
from sayso.service.controls import acceptance, allowances, grants, history, policies, policy_changes, tools
from sayso.service.controls.pause import describe as describe_pause
from sayso.service.controls.pause import set_paused
from sayso.service.governance import terms
from sayso.service.requests import cards
from sayso.web.api import bodies
from sayso.web.http.exchange import ApiRoute, Exchange


class PolicyText(bodies.Body):
    most_bytes = 6 * limits.SETTINGS_BYTES  # JSON can spell a byte with six.

    text: str
    recover: bool = False


class Releasing(bodies.Body):
    most_bytes = limits.LIST_BODY_BYTES

    releases: dict[bodies.Key, bodies.Key] | None = Field(
        default=None,
        description="From GET /pause or try-accept. Nothing is changed if any other call would be released.",
    )


class Acceptance(bodies.AcceptTool, Releasing):
    most_bytes = Releasing.most_bytes


class EndedQuery(bodies.Query):
    skip: int = Field(default=0, ge=0, le=10**9, description="The `next` of the page before.")


def policy(exchange: Exchange, _: bodies.Nothing) -> Object:
    return policies.describe(exchange.service, exchange.actor) | terms.describe(exchange.service)


def apply_policy(exchange: Exchange, body: PolicyText) -> Object:
    service, actor = exchange.service, exchange.actor
    version, held = policy_changes.apply(service, actor, body.text, body.recover)
    return {"version": version, "held": held and cards.summary(service, actor, held.id)}


def show_pause(exchange: Exchange, _: bodies.Nothing) -> Object:
    return describe_pause(exchange.service, exchange.actor)


def pause(exchange: Exchange, _: bodies.Nothing) -> Object:
    set_paused(exchange.service, exchange.actor, True)
    return {}


def unpause(exchange: Exchange, body: Releasing) -> Object:
    return {"released": set_paused(exchange.service, exchange.actor, False, body.releases)}


def list_tools(exchange: Exchange, _: bodies.Nothing) -> Object:
    return {"tools": tools.list_tools(exchange.service, exchange.actor)}


def try_accept(exchange: Exchange, body: bodies.AcceptTool) -> Object:
    return acceptance.try_out(exchange.service, exchange.actor, **dict(body))


def accept_tool(exchange: Exchange, body: Acceptance) -> Object:
    tool = (body.agent, body.server, body.name, body.digest)
    return {"released": acceptance.accept(exchange.service, exchange.actor, *tool, body.releases)}


def list_grants(exchange: Exchange, _: bodies.Nothing) -> Object:
    return allowances.in_force(exchange.service, exchange.actor)


def list_ended_grants(exchange: Exchange, query: EndedQuery) -> Object:
    return allowances.ended(exchange.service, exchange.actor, query.skip)


def revoke_grant(exchange: Exchange, _: bodies.Nothing) -> Object:
    grants.revoke(exchange.service, exchange.actor, exchange.path("id"))
    return {}


def recorded_calls(exchange: Exchange, query: bodies.CallsQuery) -> Object:
    return history.recorded_calls(exchange.service, exchange.actor, query.after)


ROUTES = [
    ApiRoute("GET", "/policy", Permission.VIEW, bodies.Nothing, policy),
    ApiRoute("POST", "/policy/apply", Permission.MANAGE, PolicyText, apply_policy),
    ApiRoute("GET", "/pause", Permission.VIEW, bodies.Nothing, show_pause),
    ApiRoute("POST", "/pause", Permission.RESTRICT, bodies.Nothing, pause),
    ApiRoute("POST", "/unpause", Permission.DECIDE, Releasing, unpause),
    ApiRoute("GET", "/tools", Permission.VIEW, bodies.Nothing, list_tools),
    ApiRoute("POST", "/tools/try-accept", Permission.DECIDE, bodies.AcceptTool, try_accept),
    ApiRoute("POST", "/tools/accept", Permission.DECIDE, Acceptance, accept_tool),
    ApiRoute("GET", "/grants", Permission.VIEW, bodies.Nothing, list_grants),
    ApiRoute("GET", "/grants/ended", Permission.VIEW, EndedQuery, list_ended_grants),
    ApiRoute("POST", "/grants/{id}/revoke", Permission.RESTRICT, bodies.Nothing, revoke_grant),
    ApiRoute("GET", "/calls", Permission.AUDIT, bodies.CallsQuery, recorded_calls),
]
