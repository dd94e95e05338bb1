"""Finding entries of the log."""

from collections.abc import Iterator
from datetime import UTC, tzinfo
from itertools import chain, islice
from typing import NamedTuple

from sayso.core import jsontext, status_filters, times
from sayso.core.folding import caseless
from sayso.core.jsontext import Object
from sayso.core.roles import Actor, Permission
from sayso.service.context import Service
from sayso.service.requests import records
from sayso.store import log

_PAGE = 1000


class Search(NamedTuple):
    request: str | None = None
    agent: str | None = None
    tool: str | None = None
    """Alone, or as the log prints it: after its server and a dot."""
    person: str | None = None
    """Who acted, or whom the entry is about."""
    status: str | None = None
    """One of `status_filters.OF_ENTRIES`, which the entry's request must fit now."""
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
    zone: tzinfo = UTC,
) -> list[Object]:
    """Entries in order: those that follow the index `after`, or without it the last ones."""
    service.require(person, Permission.AUDIT)
    service.catch_up_log()
    matching = _matching(service, search, zone) | {"after": after, "before": before}
    found = list(islice(_walk(service, search, matching, limit, from_end=after is None), limit))
    return found[::-1] if after is None else found


def every(service: Service, actor: Actor, search: Search, zone: tzinfo = UTC) -> Iterator[Object]:
    """All that are in the log now. An agent finds only its own."""
    own = actor.name if Permission.CALL in actor.permissions else None
    if not own:
        service.require(actor, Permission.AUDIT)
    service.catch_up_log()
    with service.read() as snapshot:
        size = log.head(snapshot).log_size
    matching = _matching(service, search, zone) | {"agent": own, "before": size}
    found = _walk(service, search, matching, _PAGE, from_end=False)
    # The first is fetched at once, so that a search fails before an answer has begun.
    return chain(list(islice(found, 1)), found)


def _matching(service: Service, search: Search, zone: tzinfo) -> Object:
    """The keywords of `log.find`, which may find more than `_has_names` then keeps."""
    tool, now = _name(search.tool), service.clock()
    # Both a server's name and a tool's can have dots.
    tools = [tool, *(tool[at + 1 :] for at, character in enumerate(tool) if character == ".")]
    matching: Object = {
        "maybe_agents": [_name(search.agent)] if search.agent else None,
        "maybe_tools": tools if search.tool else None,
        "maybe_people": [_name(search.person)] if search.person else None,
        "event": _name(search.event) if search.event else None,
        "since": times.moment(search.since, now, zone=zone) if search.since else None,
        "until": times.moment(search.until, now, is_end=True, zone=zone) if search.until else None,
    }
    if search.status == status_filters.PASSED:
        matching["events"] = ["read.passed"]
    elif search.status:
        matching["statuses"] = status_filters.statuses_of(search.status)
    if search.request:
        with service.peek() as snapshot:
            matching["request"] = records.get(snapshot, search.request).id
    return matching


def _walk(service: Service, search: Search, matching: Object, size: int, from_end: bool) -> Iterator[Object]:
    while True:
        with service.peek() as snapshot:
            rows = log.find(snapshot, size, from_end, **matching)
        entries = (jsontext.parse(row.line) for row in (reversed(rows) if from_end else rows))
        yield from (entry for entry in entries if _has_names(entry, search))
        if len(rows) < size:
            return
        matching = matching | ({"before": rows[0].position} if from_end else {"after": rows[-1].position})
        size = _PAGE


def _has_names(entry: Object, search: Search) -> bool:
    def is_among(wanted: str | None, *names: str | None) -> bool:
        return not wanted or _name(wanted) in map(_name, filter(None, names))

    return (
        is_among(search.agent, entry.get("agent"))
        and is_among(search.tool, entry.get("tool"), f"{entry.get('server')}.{entry.get('tool')}")
        and is_among(search.person, entry["actor"], entry.get("principal"))
    )


def _name(text: str | None) -> str:
    return caseless((text or "").strip())
