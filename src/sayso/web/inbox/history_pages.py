"""The inbox's pages of past requests."""

from typing import Annotated
from urllib.parse import urlencode

from pydantic import BaseModel, ConfigDict, Field

from sayso.core import shapes, status_filters, times
from sayso.core.errors import InvalidInput
from sayso.core.jsontext import Object
from sayso.service.requests import history
from sayso.web.api import bodies
from sayso.web.http.exchange import Exchange
from sayso.web.inbox import zones
from sayso.web.inbox.rendering import render_for
from sayso.web.inbox.routing import page_route

Filter = Annotated[str, Field(max_length=200, pattern=r"^[^\x00]*$")]


class HistoryQuery(BaseModel):
    model_config = ConfigDict(extra="ignore")

    q: Filter = ""
    status: Filter = ""
    agent: Filter = ""
    server: Filter = ""
    since: Filter = ""
    until: Filter = ""
    before: bodies.Index | None = None


def search(exchange: Exchange, overview: Object) -> str:
    query = shapes.checked(HistoryQuery, dict(exchange.request.query_params))
    zone, now, problem = zones.of(exchange.request), exchange.service.clock(), None
    filters = history.Filters(query.q, query.status, query.agent, query.server)
    try:
        filters = filters._replace(
            since=times.moment(query.since, now, zone=zone.rules) if query.since else None,
            until=times.moment(query.until, now, is_end=True, zone=zone.rules) if query.until else None,
        )
    except InvalidInput as error:
        problem = str(error)
    found = history.search(exchange.service, exchange.actor, filters, query.before)
    given = query.model_dump(exclude_defaults=True, exclude={"before"})
    return render_for(
        exchange,
        "history.html",
        overview=overview,
        given=given,
        search=urlencode(given),
        statuses=status_filters.OF_REQUESTS,
        zone=zone,
        problem=problem,
        found=found,
        is_first_page=query.before is None,
    )


ROUTES = [page_route("/history", search)]
