"""Finding entries of the log."""

from collections.abc import Iterator
from typing import NamedTuple

import sqlalchemy as sa

from sayso.core import jsontext, times
from sayso.core.jsontext import Object
from sayso.core.roles import Actor, Permission
from sayso.service import records
from sayso.service.context import Service
from sayso.store.tables import entries, head, requests

PASSED = "passed"
_PAGE = 1000


class Search(NamedTuple):
    request: str | None = None
    agent: str | None = None
    tool: str | None = None
    person: str | None = None
    """Who acted, or whom the entry is about."""
    status: str | None = None
    """That of the entry's request now; or `PASSED`, for reads."""
    event: str | None = None
    since: str | None = None
    until: str | None = None


def find(
    service: Service,
    person: Actor,
    search: Search,
    limit: int,
    after: int | None = None,
    before: int | None = None,
) -> list[Object]:
    """Entries in order: those that follow the index `after`, or without it the last ones."""
    service.require(person, Permission.AUDIT)
    service.unlogged.flush_if_possible()
    return _find(service, search, limit, after, before)


def every(service: Service, actor: Actor, search: Search) -> Iterator[Object]:
    """All that are in the log now. An agent finds only its own."""
    if Permission.CALL in actor.permissions:
        search = search._replace(agent=actor.name)
    else:
        service.require(actor, Permission.AUDIT)
    service.unlogged.flush_if_possible()
    with service.read() as snapshot:
        size = snapshot.value(sa.select(head.c.log_size))

    def pages(page: list[Object]) -> Iterator[Object]:
        while page:
            yield from page
            page = _find(service, search, _PAGE, page[-1]["index"], size)

    # The first page is fetched at once, so that a bad search fails before an answer has begun.
    return pages(_find(service, search, _PAGE, -1, size))


def _find(
    service: Service, search: Search, limit: int, after: int | None, before: int | None
) -> list[Object]:
    query = sa.select(entries.c.line).where(*_conditions(search, service.clock())).limit(limit)
    if before is not None:
        query = query.where(entries.c.position < before)
    with service.read() as snapshot:
        if search.request:
            query = query.where(entries.c.request_id == records.get(snapshot, search.request).id)
        if after is None:
            rows = snapshot.all(query.order_by(entries.c.position.desc()))[::-1]
        else:
            rows = snapshot.all(query.where(entries.c.position > after).order_by(entries.c.position))
    return [jsontext.parse(row.line) for row in rows]


def _is(column: sa.ColumnElement[str], name: str) -> sa.ColumnElement[bool]:
    return sa.func.lower(column) == sa.func.lower(sa.literal(name.strip(), column.type))


def _conditions(search: Search, now: float) -> Iterator[sa.ColumnElement[bool]]:
    for name in ("agent", "tool", "event"):
        if wanted := getattr(search, name):
            yield _is(entries.c[name], wanted)
    if search.person:
        yield _is(entries.c.actor, search.person) | _is(entries.c.principal, search.person)
    if search.status == PASSED:
        yield entries.c.event == "read.passed"
    elif search.status:
        yield sa.exists().where(
            requests.c.id == entries.c.request_id, records.SHOWN_STATUS.in_([search.status])
        )
    if search.since:
        yield entries.c.time >= times.moment(search.since, now)
    if search.until:
        yield entries.c.time < times.moment(search.until, now, is_end=True)
