"""The routes of the log: search, checkpoints, the export, receipts and erasure."""

from typing import Annotated, Literal

from pydantic import Field

from sayso.audit.pages import Page
from sayso.core.jsontext import Object
from sayso.core.lifecycle import Status
from sayso.core.roles import Permission
from sayso.service.log import calls, checkpoints, erasure, export, search
from sayso.service.log.search import Search
from sayso.web.api import bodies
from sayso.web.api.bodies import Index, Key
from sayso.web.http.exchange import ApiRoute, Exchange

Position = Annotated[Index, Field(ge=0)]
Time = Annotated[Key, Field(description="ISO 8601, in UTC unless it says otherwise; or an age, such as 24h.")]


class SearchQuery(bodies.Query):
    request: Key | None = None
    agent: Key | None = None
    tool: bodies.ToolName | None = None
    person: Key | None = None
    status: Status | Literal["passed", "unsent"] | None = None
    event: Key | None = None
    since: Time | None = None
    until: Time | None = None

    def search(self) -> Search:
        return Search(*(getattr(self, name) for name in Search._fields))


class LogQuery(SearchQuery):
    after: Index | None = None
    limit: bodies.PageSize = 100
    calls: Literal["start", "whole"] | None = Field(
        None,
        description="Also give each entry's call. With `whole`, a page of large calls has fewer entries.",
    )


class PageQuery(bodies.Query):
    start: Position
    end: Position


class EraseEntry(bodies.Body):
    entry: Position


def read_log(exchange: Exchange, query: LogQuery) -> Object:
    service = exchange.service
    entries = search.find(service, exchange.actor, query.search(), query.limit, query.after)
    if query.calls is None:
        return {"entries": entries}
    if query.calls == "start":
        return {"entries": entries, "calls": calls.starts(service, entries)}
    entries, found = calls.page(service, entries, from_end=query.after is None)
    return {"entries": entries, "calls": found}


def checkpoint(exchange: Exchange, _: bodies.Nothing) -> Object:
    """A signed note over the log as it stands, and the verifier key."""
    return export.checkpoint(exchange.service, exchange.actor)


def export_page(exchange: Exchange, query: PageQuery) -> Page:
    """The next `count` entries from `start`, and before `end`, as stretches of an export's files."""
    return export.page(exchange.service, exchange.actor, query.start, query.end)


def rotate_key(exchange: Exchange, _: bodies.Nothing) -> Object:
    return {"key": str(checkpoints.rotate(exchange.service, exchange.actor))}


def receipt(exchange: Exchange, _: bodies.Nothing) -> Object:
    return export.receipt(exchange.service, exchange.actor, exchange.path("id"))


def erase_request(exchange: Exchange, _: bodies.Nothing) -> Object:
    return {"erased": erasure.erase_request(exchange.service, exchange.actor, exchange.path("id"))}


def erase_entry(exchange: Exchange, body: EraseEntry) -> Object:
    return {"erased": erasure.erase_entry(exchange.service, exchange.actor, body.entry)}


ROUTES = [
    ApiRoute("GET", "/log", Permission.AUDIT, LogQuery, read_log),
    ApiRoute("GET", "/log/checkpoint", Permission.VIEW, bodies.Nothing, checkpoint),
    ApiRoute("GET", "/log/export", Permission.AUDIT, PageQuery, export_page),
    ApiRoute("POST", "/log/rotate-key", Permission.MANAGE, bodies.Nothing, rotate_key),
    ApiRoute("POST", "/log/erase", Permission.MANAGE, EraseEntry, erase_entry),
    ApiRoute("GET", "/requests/{id}/receipt", Permission.VIEW, bodies.Nothing, receipt),
    ApiRoute("POST", "/requests/{id}/erase", Permission.MANAGE, bodies.Nothing, erase_request),
]
