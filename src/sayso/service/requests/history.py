"""The history: every request, by filters and words."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from sayso.core import status_filters
from sayso.core.jsontext import Object
from sayso.core.roles import Actor, Permission
from sayso.service.context import Service
from sayso.service.requests import lists, records
from sayso.service.search import terms, texts
from sayso.store import history, search_index
from sayso.store.history import Record
from sayso.store.request_lists import Audiences
from sayso.store.transaction import Snapshot

PAGE = 50
_MOST_CHECKED_AT_ONCE = 1000


class Filters(NamedTuple):
    text: str = ""
    status: str = ""
    agent: str = ""
    server: str = ""
    since: float | None = None
    until: float | None = None
    """A request that was made at this very time is left out."""


def search(service: Service, person: Actor, filters: Filters, before: int | None) -> Object:
    """A page of requests, newest first, and the values that the filters can take."""
    service.require(person, Permission.VIEW)
    filters = filters._replace(text=texts.fold(filters.text).strip())
    with service.read() as snapshot:
        theirs, end = records.audiences_of(snapshot, person), history.last_number(snapshot) + 1
        end = end if before is None else min(before, end)
        if theirs is None and filters == Filters():
            found = history.latest_numbers(snapshot, end, PAGE + 1)
        else:
            found = list(islice(_matching(snapshot, theirs, filters, end), PAGE + 1))
        sources = history.sources(snapshot, theirs)
        return {
            "requests": list(map(lists.row, history.lines(snapshot, found[:PAGE]))),
            "older_than": found[PAGE - 1] if len(found) > PAGE else None,
            "agents": sorted({agent for agent, _ in sources}),
            "servers": sorted({server for _, server in sources}),
        }


def _matching(snapshot: Snapshot, audiences: Audiences, filters: Filters, before: int) -> Iterator[int]:
    """The index only names candidates. What is found is decided here, from the request as it is now."""
    words = set(filters.text.split())
    statuses = status_filters.statuses_of(filters.status) if filters.status else ()
    query = terms.query(
        words, statuses, filters.agent, filters.server, audiences, filters.since, filters.until
    )

    def is_selected(record: Record) -> bool:
        return (
            (audiences is None or not record.audience.isdisjoint(audiences))
            and (not statuses or record.status in statuses)
            and filters.agent in ("", record.agent)
            and filters.server in ("", record.server)
            and (filters.since is None or record.created_at >= filters.since)
            and (filters.until is None or record.created_at < filters.until)
        )

    candidates, count = search_index.candidates(snapshot, query, before), PAGE + 1
    while numbers := list(islice(candidates, count)):
        selected = list(filter(is_selected, history.records(snapshot, numbers)))
        stored = texts.stored_for(snapshot, selected) if words else {}
        for record in selected:
            if not words or _has_all(texts.of(snapshot, record, stored), words):
                yield record.number
        count = min(2 * count, _MOST_CHECKED_AT_ONCE)


def _has_all(parts: Iterator[str], words: set[str]) -> bool:
    for part in parts:
        words = {word for word in words if word not in part}
        if not words:
            return True
    return False
