"""The route by which a hook tells of the files that a call opens."""

from sayso.core.call import Call, Server
from sayso.core.jsontext import Object
from sayso.core.roles import Permission
from sayso.service import surveying
from sayso.web.api import bodies
from sayso.web.http.exchange import ApiRoute, Exchange


class Survey(bodies.Glance):
    survey: Object | None = None


def survey(exchange: Exchange, body: Survey) -> Object:
    server = Server(**dict(body.server))
    call = Call(exchange.actor.name, server, body.tool, body.definition, body.arguments, body.input)
    return surveying.take(exchange.service, exchange.actor, call, body.survey)


ROUTES = [ApiRoute("POST", "/surveys", Permission.CALL, Survey, survey)]
