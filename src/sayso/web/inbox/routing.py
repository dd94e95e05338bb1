"""What every page of the inbox has in common: signing in first, the overview, and errors as a page."""

from collections.abc import Callable
from functools import partial
from urllib.parse import urlencode

from pydantic import ConfigDict
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from sayso.core import shapes
from sayso.core.errors import Conflict, SaysoError, Unauthenticated
from sayso.core.jsontext import Object
from sayso.core.roles import Permission
from sayso.service.context import Service
from sayso.service.requests import frame
from sayso.web.api import bodies
from sayso.web.http.exchange import Exchange, admit, error_response, json_response, status_code_of
from sayso.web.http.threads import in_thread
from sayso.web.inbox.clipping import Clipper
from sayso.web.inbox.rendering import render


class PartQuery(bodies.Query):
    model_config = ConfigDict(extra="ignore")

    part: bodies.Key
    start: bodies.Index


def _part_of(exchange: Exchange, show: Callable[[], object]) -> Response:
    """More of a text or a diff that the page has cut."""
    query = shapes.checked(PartQuery, dict(exchange.request.query_params))
    clipper = exchange.request.state.clipper = Clipper(True, query.part, max(query.start, 0))
    show()
    if clipper.found is None:
        return error_response(Conflict("This has changed since the page was loaded. Reload it."))
    return json_response({"html": str(clipper.found)})


def page_route(path: str, show: Callable[[Exchange, Object], str | Response]) -> Route:
    def endpoint(request: Request) -> Response:
        service: Service = request.app.state.service
        try:
            exchange = Exchange(service, admit(request, Permission.VIEW), request)
            overview = frame.overview(service, exchange.actor, request.path_params.get("id"))
            if "part" in request.query_params:
                return _part_of(exchange, partial(show, exchange, overview))
            page = show(exchange, overview)
        except Unauthenticated:
            card = {"request": request.path_params["id"]} if "id" in request.path_params else {}
            return RedirectResponse(f"/sign-in?{urlencode(card)}".rstrip("?"), 303)
        except SaysoError as error:
            return HTMLResponse(render("error.html", message=str(error)), status_code_of(error))
        return page if isinstance(page, Response) else HTMLResponse(page)

    async def serve(request: Request) -> Response:
        return await in_thread(endpoint, request)

    return Route(path, serve)
