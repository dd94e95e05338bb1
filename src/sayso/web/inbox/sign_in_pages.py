"""The routes by which a browser signs in and out."""

import hmac
from collections.abc import Callable

from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import BaseRoute, Route

from sayso.config.sign_in import Oidc
from sayso.core import limits
from sayso.core.errors import NotFound, SaysoError, Unauthenticated
from sayso.core.jsontext import Object
from sayso.core.roles import Permission
from sayso.service.context import Service
from sayso.service.notices import addressing
from sayso.service.people import oidc_claims
from sayso.service.people import sign_in as signing_in
from sayso.web.api import bodies
from sayso.web.http.exchange import ApiRoute, Exchange, cookie_name, json_response, read_json, status_code_of
from sayso.web.http.threads import in_thread
from sayso.web.inbox.rendering import render

_BODY_BYTES = 1024
_PROVIDER, _CALLBACK = "/sign-in/oidc", "/sign-in/oidc/callback"


class SignIn(bodies.Body):
    secret: bodies.Key


class MailLink(bodies.Body):
    address: bodies.Line


def _request_id(text: str) -> str:
    return text if text.isascii() and text.isalnum() and len(text) < 40 else ""


def _page(service: Service, card: str, problem: str = "") -> str:
    oidc, sends_mail = service.settings().sign_in.oidc, addressing.sign_in_channel(service) is not None
    return render("sign_in.html", card=card, problem=problem, oidc=oidc, sends_mail=sends_mail)


async def sign_in(request: Request) -> Response:
    service: Service = request.app.state.service
    if request.method != "POST":
        return HTMLResponse(_page(service, _request_id(request.query_params.get("request", ""))))
    body = await read_json(request, SignIn, _BODY_BYTES)
    session = await in_thread(signing_in.sign_in, service, body.secret)
    response = json_response({"key": session.key})
    response.set_cookie(
        cookie_name(service),
        session.cookie,
        max_age=limits.SESSION_LIFETIME,
        httponly=True,
        samesite="lax",
        secure=request.headers.get("origin", "").startswith("https:"),
    )
    return response


async def mail_link(request: Request) -> Response:
    body = await read_json(request, MailLink, _BODY_BYTES)
    await in_thread(addressing.send_sign_in_link, request.app.state.service, body.address)
    return json_response({})


def _provider_route(path: str, step: Callable[[Service, Oidc, Request], Response]) -> Route:
    def endpoint(request: Request) -> Response:
        service: Service = request.app.state.service
        try:
            if (oidc := service.settings().sign_in.oidc) is None:
                raise NotFound("No sign-in provider is set up.")
            return step(service, oidc, request)
        except SaysoError as error:
            return HTMLResponse(_page(service, "", str(error)), status_code_of(error))

    return Route(path, endpoint)


def provider_redirect(service: Service, oidc: Oidc, request: Request) -> Response:
    from sayso.service.people import oidc as provider

    attempt = provider.Attempt.new()
    response = RedirectResponse(provider.address_for(oidc, service.url + _CALLBACK, attempt), 303)
    response.set_cookie(
        f"{cookie_name(service)}_attempt",
        ".".join([*attempt, _request_id(request.query_params.get("request", ""))]),
        max_age=limits.SIGN_IN_LINK_LIFETIME,
        path=_PROVIDER,
        httponly=True,
        samesite="lax",
        secure=service.url.startswith("https:"),
    )
    return response


def provider_callback(service: Service, oidc: Oidc, request: Request) -> Response:
    """Redirects to a one-time sign-in link, since only the page's script can store a session's key."""
    from sayso.service.people import oidc as provider

    query, name = request.query_params, f"{cookie_name(service)}_attempt"
    *parts, card = request.cookies.get(name, "").split(".")
    if len(parts) != 3 or not hmac.compare_digest(parts[0].encode(), query.get("state", "").encode()):
        raise Unauthenticated(
            f"This sign-in took too long, or did not begin at {service.url}. Try again there."
        )
    if "code" not in query:
        raise Unauthenticated("The provider did not sign you in. Try again, or ask an admin.")
    claims = provider.claims_for(oidc, service.url + _CALLBACK, provider.Attempt(*parts), query["code"])
    link = signing_in.link_from_provider(
        service, oidc, oidc_claims.read(oidc, claims), _request_id(card) or None
    )
    response = RedirectResponse(link, 303)
    response.delete_cookie(name, _PROVIDER)
    return response


def sign_out(exchange: Exchange, _: bodies.Nothing) -> Object:
    cookie = exchange.request.cookies.get(cookie_name(exchange.service), "")
    signing_in.sign_out(exchange.service, exchange.actor, cookie)
    return {}


ROUTES: list[BaseRoute] = [
    Route("/sign-in", sign_in, methods=["GET", "POST"]),
    Route("/sign-in/mail", mail_link, methods=["POST"]),
    _provider_route(_PROVIDER, provider_redirect),
    _provider_route(_CALLBACK, provider_callback),
    ApiRoute("POST", "/sign-out", Permission.VIEW, bodies.Nothing, sign_out, prefix="/inbox"),
]
