"""The history: every request, by filters and words."""

from typing import NamedTuple

from sayso.core.jsontext import Object
from sayso.core.roles import Actor, Permission
from sayso.service.context import Service
from sayso.service.requests import lists, records
from sayso.store import history, relays

PAGE = 50


class Filters(NamedTuple):
    text: str = ""
    status: str = ""
    agent: str = ""
    server: str = ""


def search(service: Service, person: Actor, filters: Filters, before: int | None) -> Object:
    """A page of requests, newest first, and the values that the filters can take."""
    service.require(person, Permission.VIEW)
    equal = {name: wanted for name in ("status", "agent", "server") if (wanted := getattr(filters, name))}
    with service.read() as snapshot:
        theirs = records.audiences_of(snapshot, person)
        found = history.search(snapshot, theirs, equal, filters.text.split(), before, PAGE + 1)
        return {
            "requests": list(map(lists.row, found[:PAGE])),
            "older_than": found[PAGE - 1].number if len(found) > PAGE else None,
            "agents": relays.agents(snapshot),
            "servers": relays.servers(snapshot),
        }
