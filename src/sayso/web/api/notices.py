"""The route that sends a test notice."""

from pydantic import Field

from sayso.config.channels import ADDRESS
from sayso.core.jsontext import Object
from sayso.core.roles import Permission
from sayso.service.notices import test_notice
from sayso.web.api import bodies
from sayso.web.http.exchange import ApiRoute, Exchange


class TestNotice(bodies.Body):
    channel: bodies.Key | None = None
    to: str | None = Field(None, max_length=254, pattern=ADDRESS)


def send_test_notice(exchange: Exchange, body: TestNotice) -> Object:
    """Send a test notice by one channel, or by all. `failure` is null for each that took it."""
    return {"channels": test_notice.send_test(exchange.service, exchange.actor, body.channel, body.to)}


ROUTES = [ApiRoute("POST", "/notices/test", Permission.MANAGE, TestNotice, send_test_notice)]
