"""The inbox's pages of past requests."""

from typing import Annotated
from urllib.parse import urlencode

from pydantic import BaseModel, ConfigDict, Field

from sayso.core import shapes
from sayso.core.jsontext import Object
from sayso.service.requests import history
from sayso.web.api import bodies
from sayso.web.http.exchange import Exchange
from sayso.web.inbox.rendering import render_for
from sayso.web.inbox.routing import page_route

Filter = Annotated[str, Field(max_length=200, pattern=r"^[^\x00]*$")]


class HistoryQuery(BaseModel):
    model_config = ConfigDict(extra="ignore")

    q: Filter = ""
    status: Filter = ""
    agent: Filter = ""
    server: Filter = ""
    before: bodies.Index | None = None


def search(exchange: Exchange, overview: Object) -> str:
    query = shapes.checked(HistoryQuery, dict(exchange.request.query_params))
    filters = history.Filters(query.q, query.status, query.agent, query.server)
    found = history.search(exchange.service, exchange.actor, filters, query.before)
    older = urlencode({**query.model_dump(exclude_defaults=True), "before": found["older_than"]})
    return render_for(exchange, "history.html", overview=overview, filters=filters, found=found, older=older)


ROUTES = [page_route("/history", search)]
