"""The ASGI application."""

from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from sayso.core.errors import SaysoError
from sayso.service.context import Service
from sayso.web import people_api, policy_api, relay_api
from sayso.web.exchange import error_response
from sayso.web.inbox import pages
from sayso.web.origins import SameOriginOnly


def create_app(service: Service) -> Starlette:
    app = Starlette(
        routes=[*relay_api.ROUTES, *people_api.ROUTES, *policy_api.ROUTES, *pages.ROUTES],
        middleware=[Middleware(SameOriginOnly, url=service.url)],
        exception_handlers={404: pages.not_found, SaysoError: _on_error, ClientDisconnect: _on_disconnect},
    )
    app.state.service = service
    app.state.overdue_polls = {}
    return app


async def _on_error(_: Request, error: Exception) -> Response:
    assert isinstance(error, SaysoError)
    return error_response(error)


async def _on_disconnect(_: Request, __: Exception) -> Response:
    return Response(status_code=400)
