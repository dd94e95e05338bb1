"""Lists for the inbox. They hold the start of each call's arguments, so that none is slow to load."""

from sayso.core import jsontext, limits, times
from sayso.core.jsontext import Object
from sayso.core.request import Kind
from sayso.core.roles import Actor, Permission, Role
from sayso.service.context import Service
from sayso.service.controls import tools
from sayso.service.governance import terms
from sayso.service.notices import delivery
from sayso.service.people import ownership
from sayso.service.requests import feed, records
from sayso.store import people, pins, relays, request_lists
from sayso.store.request_lists import Line
from sayso.store.transaction import Snapshot

_MOST_SERVERS = 50
_QUEUE_LENGTH = 200


def overview(service: Service, person: Actor) -> Object:
    """What every page of the inbox shows: the queue, and what a person should know of the service."""
    service.require(person, Permission.VIEW)
    with service.read() as snapshot:
        queue, count = request_lists.queue(snapshot, records.audiences_of(snapshot, person), _QUEUE_LENGTH)
        changed = (tools.describe(snapshot, pin) for pin in pins.every(snapshot, only_changed=True))
        return {
            "cursor": request_lists.inbox_revision(snapshot),
            "queue": list(map(row, queue)),
            "pending_count": count,
            "has_requests": request_lists.has_any(snapshot),
            "servers": relays.servers(snapshot)[:_MOST_SERVERS],
            "new_tokens": _new_tokens(snapshot, service.clock()),
            "config_problem": service.settings_problem(),
            "governance": terms.notice(service, snapshot),
            "why_held": ownership.why_held(snapshot, person.name),
            "troubles": delivery.troubles(service, snapshot),
            "controls": snapshot.controls,
            "tools_to_review": [tool for tool in changed if tool["review"]],
        }


def _new_tokens(snapshot: Snapshot, now: float) -> list[Object]:
    known = people.principals(snapshot)
    return [
        {
            "principal": token.principal,
            "role": role,
            "created_by": token.created_by,
            "created_at": times.iso(token.created_at),
        }
        for token in people.tokens_since(snapshot, now - limits.NEW_TOKEN_NOTICE)
        if (role := known[token.principal].role) is not Role.AGENT
    ]


def revision_of(service: Service, person: Actor, request_id: str) -> int:
    service.require(person, Permission.VIEW)
    with service.peek() as snapshot:
        return feed.revision_of(snapshot, records.visible(snapshot, person, request_id))


def row(line: Line) -> Object:
    arguments = jsontext.parse_start(line.excerpt or b"{}")
    if line.kind == Kind.APPROVAL:
        arguments = {"summary": jsontext.object_at(arguments, "brief").get("summary", "")}
    elif line.kind == Kind.UNDO and arguments:
        session = arguments.get("session")
        request = arguments.get("request") or next(iter(arguments.get("requests", ())), "")
        arguments = {"summary": f"of session {session}" if session else f"of request {request}"}
    return {**line._asdict(), "created_at": times.iso(line.created_at), "excerpt": arguments}
