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
from sayso.service.people import mail_codes, oidc_claims, proofs
from sayso.service.people import sign_in as signing_in
from sayso.service.people.sessions import Session
from sayso.web.api import bodies
from sayso.web.http.exchange import ApiRoute, Exchange, cookie_name, json_response, status_code_of
from sayso.web.http.reading import read_json
from sayso.web.http.threads import in_thread
from sayso.web.inbox.rendering import render

_BODY_BYTES = 1024
_PROVIDER, _CALLBACK = "/sign-in/oidc", "/sign-in/oidc/callback"
# In the order in which they must be tried, since each names those after it too.
_BROWSERS = (
    ("Edg", "Edge"),
    ("Firefox", "Firefox"),
    ("Chrome", "Chrome"),
    ("CriOS", "Chrome"),
    ("Safari", "Safari"),
)
_SYSTEMS = (*((name, name) for name in ("iPhone", "iPad", "Android", "Windows", "Linux")), ("Mac", "a Mac"))


class SignIn(bodies.Body):
    secret: bodies.Key


class AskForCode(bodies.Body):
    address: bodies.Line
    request: bodies.Line = ""


class Code(bodies.Body):
    attempt: bodies.Key
    code: bodies.Key


class Assertion(bodies.Body):
    seed: bodies.Key
    assertion: str


def _request_id(text: str) -> str:
    return text if text.isascii() and text.isalnum() and len(text) < 40 else ""


def _page(service: Service, card: str, problem: str = "") -> str:
    oidc, site = service.settings().sign_in.oidc, proofs.site_of(service)
    sends_mail = mail_codes.channel(service) is not None
    return render("sign_in.html", card=card, problem=problem, oidc=oidc, sends_mail=sends_mail, site=site)


def _browser_of(request: Request) -> str:
    """Enough for a person to tell their sessions apart."""
    agent = request.headers.get("user-agent", "")
    browser, system = (
        next((name for mark, name in known if mark in agent), "") for known in (_BROWSERS, _SYSTEMS)
    )
    return " on ".join(filter(None, (browser, system)))


async def _opened(request: Request, sign_in: Callable[..., Session], *given: str) -> Response:
    service: Service = request.app.state.service
    session = await in_thread(sign_in, service, *given, _browser_of(request))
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


def _count(request: Request) -> None:
    """These routes write to the store for anyone who asks."""
    rate = limits.SIGN_INS_PER_SECOND
    request.app.state.throttle.take(
        ("sign-in", request.client and request.client.host), rate, rate * limits.BURST
    )


async def sign_in(request: Request) -> Response:
    if request.method != "POST":
        card = _request_id(request.query_params.get("request", ""))
        return HTMLResponse(_page(request.app.state.service, card))
    return await _opened(request, signing_in.sign_in, (await read_json(request, SignIn, _BODY_BYTES)).secret)


async def ask_for_code(request: Request) -> Response:
    _count(request)
    body = await read_json(request, AskForCode, _BODY_BYTES)
    attempt = await in_thread(
        mail_codes.ask, request.app.state.service, body.address, _request_id(body.request)
    )
    return json_response({"attempt": attempt})


async def use_code(request: Request) -> Response:
    _count(request)
    body = await read_json(request, Code, _BODY_BYTES)
    return await _opened(request, mail_codes.use, body.attempt, body.code)


async def passkey_options(request: Request) -> Response:
    _count(request)
    return json_response(await in_thread(signing_in.passkey_options, request.app.state.service))


async def use_passkey(request: Request) -> Response:
    _count(request)
    body = await read_json(request, Assertion, limits.ASSERTION_CHARS)
    return await _opened(request, signing_in.with_passkey, body.seed, body.assertion)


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
    signing_in.sign_out(exchange.service, exchange.actor)
    return {}


ROUTES: list[BaseRoute] = [
    Route("/sign-in", sign_in, methods=["GET", "POST"]),
    Route("/sign-in/mail", ask_for_code, methods=["POST"]),
    Route("/sign-in/code", use_code, methods=["POST"]),
    Route("/sign-in/passkey-options", passkey_options, methods=["POST"]),
    Route("/sign-in/passkey", use_passkey, methods=["POST"]),
    _provider_route(_PROVIDER, provider_redirect),
    _provider_route(_CALLBACK, provider_callback),
    ApiRoute("POST", "/sign-out", Permission.VIEW, bodies.Nothing, sign_out, prefix="/inbox"),
]
