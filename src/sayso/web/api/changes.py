"""What agents changed, and the undo of a whole session."""

from typing import Annotated

from pydantic import Field

from sayso.core.jsontext import Object
from sayso.core.roles import Permission
from sayso.service.requests import cards, undos
from sayso.service.workspaces import changes
from sayso.web.api.bodies import Nothing, Query
from sayso.web.http.exchange import ApiRoute, Exchange

_Session = Annotated[str, Field(max_length=128)]


class RunsQuery(Query):
    session: _Session | None = None
    """Its id, or the start of that."""
    since: Annotated[float, Field(strict=False, ge=0, le=2**33)] = 0
    """In seconds since the epoch."""
    before: Annotated[int, Field(strict=False, ge=0, le=2**62)] | None = None
    """The `next` of the page before."""


def list_runs(exchange: Exchange, query: RunsQuery) -> Object:
    """The writes that ran, newest first, each with its command and the files that it changed."""
    return changes.listed(exchange.service, exchange.actor, query.session, query.since, query.before)


def undo_session(exchange: Exchange, _: Nothing) -> Object:
    """Ask to take back what this request's session changed in files. The answer is the new request."""
    asked = undos.ask_for_session(exchange.service, exchange.actor, exchange.path("id"))
    return cards.summary(exchange.service, exchange.actor, asked)


ROUTES = [
    ApiRoute("GET", "/runs", Permission.VIEW, RunsQuery, list_runs),
    ApiRoute("POST", "/requests/{id}/undo-session", Permission.DECIDE, Nothing, undo_session),
]
