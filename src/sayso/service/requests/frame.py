"""What every page of the inbox shows around its content: the queue, and what to know of the service."""

from sayso.core import limits, times
from sayso.core.jsontext import Object
from sayso.core.roles import Actor, Permission, Role
from sayso.service.context import Service
from sayso.service.controls import tools
from sayso.service.governance import terms
from sayso.service.notices import delivery
from sayso.service.people import ownership
from sayso.service.requests import queue
from sayso.store import people, pins, relays, request_lists
from sayso.store.transaction import Snapshot

_MOST_SERVERS = 50


def overview(service: Service, person: Actor, current: str | None = None) -> Object:
    """`current` is the request on the page."""
    service.require(person, Permission.VIEW)
    with service.read() as snapshot:
        changed = (tools.describe(snapshot, pin) for pin in pins.every(snapshot, only_changed=True))
        return {
            "cursor": request_lists.inbox_revision(snapshot),
            **queue.in_brief(snapshot, person, current),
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
