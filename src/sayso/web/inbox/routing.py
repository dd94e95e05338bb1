"""What every page of the inbox has in common: signing in first, the overview, and errors as a page."""

from collections.abc import Callable
from urllib.parse import urlencode

from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from sayso.core.errors import SaysoError, Unauthenticated
from sayso.core.jsontext import Object
from sayso.core.roles import Permission
from sayso.service.context import Service
from sayso.service.requests import lists
from sayso.web.http.exchange import Exchange, admit, status_code_of
from sayso.web.inbox.rendering import render


def page_route(path: str, show: Callable[[Exchange, Object], str | Response]) -> Route:
    def endpoint(request: Request) -> Response:
        service: Service = request.app.state.service
        try:
            exchange = Exchange(service, admit(request, Permission.VIEW), request)
            page = show(exchange, lists.overview(service, exchange.actor))
        except Unauthenticated:
            card = {"request": request.path_params["id"]} if "id" in request.path_params else {}
            return RedirectResponse(f"/sign-in?{urlencode(card)}".rstrip("?"), 303)
        except SaysoError as error:
            return HTMLResponse(render("error.html", message=str(error)), status_code_of(error))
        return page if isinstance(page, Response) else HTMLResponse(page)

    return Route(path, endpoint)
