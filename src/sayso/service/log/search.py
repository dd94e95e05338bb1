"""Finding entries of the log."""

from collections.abc import Iterator
from typing import NamedTuple

from sayso.core import jsontext, times
from sayso.core.jsontext import Object
from sayso.core.roles import Actor, Permission
from sayso.service.context import Service
from sayso.service.requests import records
from sayso.store import log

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
    service.catch_up_log()
    return _find(service, search, limit, after, before)


def every(service: Service, actor: Actor, search: Search) -> Iterator[Object]:
    """All that are in the log now. An agent finds only its own."""
    if Permission.CALL in actor.permissions:
        search = search._replace(agent=actor.name)
    else:
        service.require(actor, Permission.AUDIT)
    service.catch_up_log()
    with service.read() as snapshot:
        size = log.head(snapshot).log_size

    def pages(page: list[Object]) -> Iterator[Object]:
        while page:
            yield from page
            page = _find(service, search, _PAGE, page[-1]["index"], size)

    # The first page is fetched at once, so that a bad search fails before an answer has begun.
    return pages(_find(service, search, _PAGE, -1, size))


def _find(
    service: Service, search: Search, limit: int, after: int | None, before: int | None
) -> list[Object]:
    matching: Object = {name: value.strip() for name, value in search._asdict().items() if value}
    if search.status == PASSED:
        matching |= {"status": None, "events": ["read.passed"]}
    if search.since:
        matching["since"] = times.moment(search.since, service.clock())
    if search.until:
        matching["until"] = times.moment(search.until, service.clock(), is_end=True)
    with service.peek() as snapshot:
        if search.request:
            matching["request"] = records.get(snapshot, search.request).id
        found = log.find(snapshot, limit, from_end=after is None, after=after, before=before, **matching)
    return [jsontext.parse(entry.line) for entry in found]
