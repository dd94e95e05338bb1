"""The inbox's pages of the log: its search, and a request's receipt."""

from datetime import tzinfo
from typing import Literal, get_args
from urllib.parse import urlencode

from starlette.responses import Response, StreamingResponse

from sayso.audit import listing, receipts
from sayso.core import events, shapes, status_filters, times
from sayso.core.errors import InvalidInput, NotFound
from sayso.core.jsontext import Object
from sayso.core.roles import Permission
from sayso.service.log import calls, checkpoints, export, search
from sayso.web.api import bodies
from sayso.web.api.log import SearchQuery
from sayso.web.http.exchange import Exchange, batched
from sayso.web.inbox import zones
from sayso.web.inbox.rendering import render_for
from sayso.web.inbox.routing import page_route

_PAGE = 100


class LogPageQuery(SearchQuery):
    before: bodies.Index | None = None
    format: Literal["csv", "jsonl"] | None = None


def log(exchange: Exchange, overview: Object) -> str | Response:
    service, person, zone = exchange.service, exchange.actor, zones.of(exchange.request)
    service.require(person, Permission.AUDIT, "read the log")
    given = {name: value for name, value in exchange.request.query_params.items() if value.strip()}
    found, period, problem = [], {}, None
    try:
        query = shapes.checked(LogPageQuery, given)
        if query.format:
            return _download(exchange, query, zone.rules)
        found = search.find(service, person, query.search(), _PAGE + 1, before=query.before, zone=zone.rules)
        period = {
            name: times.iso(times.moment(given[name], service.clock(), name == "until", zone.rules))
            for name in ("since", "until")
            if name in given
        }
    except (InvalidInput, NotFound) as error:
        problem = str(error)
    entries = found[::-1][:_PAGE]
    return render_for(
        exchange,
        "log.html",
        overview=overview,
        is_first_page=given.pop("before", None) is None,
        given=given,
        search=urlencode(given),
        statuses=status_filters.OF_ENTRIES,
        events=get_args(events.Name),
        zone=zone,
        period=period,
        problem=problem,
        rows=_rows(entries, calls.starts(service, entries)),
        older_than=entries[-1]["index"] if len(found) > _PAGE else None,
    )


def _rows(entries: list[Object], found: list[listing.Call]) -> list[tuple[Object, dict[str, str]]]:
    """An entry does not repeat the call of the one above, unless it is the entry that made or edited it."""
    rows, above = [], None
    for entry, call in zip(entries, found, strict=True):
        excerpts = listing.excerpts(call)
        shown = entry.get("digest") if "arguments" in call else None
        if shown == above and "arguments" not in entry.get("content", {}):
            excerpts = {name: text for name, text in excerpts.items() if name not in ("summary", "arguments")}
        rows.append((entry, excerpts))
        above = shown
    return rows


def _download(exchange: Exchange, query: LogPageQuery, zone: tzinfo) -> Response:
    entries = search.every(exchange.service, exchange.actor, query.search(), zone)
    if query.format == "csv":
        lines, media_type = listing.as_csv(calls.whole(exchange.service, entries)), "text/csv"
    else:
        lines, media_type = listing.as_json_lines(entries), "application/jsonl"
    headers = {"Content-Disposition": f'attachment; filename="sayso-log.{query.format}"'}
    return StreamingResponse(batched(lines), 200, headers, media_type)


def receipt(exchange: Exchange, _: Object) -> str:
    """Verifies the receipt first, and shows only what that returns."""
    document = export.receipt(exchange.service, exchange.actor, exchange.path("id"))
    key = checkpoints.key(exchange.service)
    verified = receipts.verify(document, key)
    return render_for(
        exchange,
        "receipt.html",
        receipt=verified,
        summary=verified.summary(),
        key=str(key),
    )


ROUTES = [page_route("/log", log), page_route("/requests/{id}/receipt", receipt)]
