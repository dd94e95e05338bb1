"""The inbox's pages of the log: its search, and a request's receipt."""

from typing import Literal
from urllib.parse import urlencode

from starlette.responses import Response, StreamingResponse

from sayso.audit import listing, receipts
from sayso.core import shapes
from sayso.core.errors import InvalidInput
from sayso.core.jsontext import Object
from sayso.core.roles import Permission
from sayso.service.log import checkpoints, export, search
from sayso.web.api import bodies
from sayso.web.api.log import SearchQuery
from sayso.web.http.exchange import Exchange, batched
from sayso.web.inbox.rendering import render_for
from sayso.web.inbox.routing import page_route

_PAGE = 100
_FORMATS = {"csv": (listing.as_csv, "text/csv"), "jsonl": (listing.as_json_lines, "application/jsonl")}


class LogPageQuery(SearchQuery):
    before: bodies.Index | None = None
    format: Literal["csv", "jsonl"] | None = None


def log(exchange: Exchange, overview: Object) -> str | Response:
    service, person = exchange.service, exchange.actor
    service.require(person, Permission.AUDIT, "read the log")
    given = {name: value for name, value in exchange.request.query_params.items() if value}
    found, problem = [], None
    try:
        query = shapes.checked(LogPageQuery, given)
        if query.format:
            write, media_type = _FORMATS[query.format]
            headers = {"Content-Disposition": f'attachment; filename="sayso-log.{query.format}"'}
            return StreamingResponse(
                batched(write(search.every(service, person, query.search()))), 200, headers, media_type
            )
        found = search.find(service, person, query.search(), _PAGE + 1, before=query.before)[::-1]
    except InvalidInput as error:
        problem = str(error)
    given.pop("before", None)
    return render_for(
        exchange,
        "log.html",
        overview=overview,
        given=given,
        search=urlencode(given),
        problem=problem,
        entries=found[:_PAGE],
        older_than=found[_PAGE - 1]["index"] if len(found) > _PAGE else None,
    )


def receipt(exchange: Exchange, _: Object) -> str:
    """Verifies the receipt first, and shows only what that returns."""
    document = export.receipt(exchange.service, exchange.actor, exchange.path("id"))
    key = checkpoints.key(exchange.service)
    verified = receipts.verify(document, key)
    return render_for(exchange, "receipt.html", receipt=verified, summary=verified.summary(), key=str(key))


ROUTES = [page_route("/log", log), page_route("/requests/{id}/receipt", receipt)]
