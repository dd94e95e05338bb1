"""Lists for the inbox. They hold the start of each call's arguments, so that none is slow to load."""

from typing import NamedTuple

import sqlalchemy as sa

from sayso.core import jsontext, limits, times
from sayso.core.jsontext import Object
from sayso.core.lifecycle import Status
from sayso.core.roles import Actor, Permission, Role
from sayso.service import panels, records
from sayso.service.context import Service
from sayso.service.controls import policies
from sayso.service.controls import tools as registering
from sayso.service.notices import delivery
from sayso.store.tables import contents, head, principals, relays, requests, tokens, tools
from sayso.store.text import Decoded
from sayso.store.transaction import Row

PAGE = 50
_QUEUE_LENGTH = 200
_EXCERPT_BYTES = 400

_IS_APPROVAL = requests.c.relay_id.is_(None)
_ROWS = sa.select(
    *requests.c["id", "number", "status", "agent", "server", "tool", "created_at", "decided_by", "relay_id"],
    sa.func.substr(contents.c.body, 1, _EXCERPT_BYTES, type_=sa.LargeBinary).label("excerpt"),
).outerjoin_from(
    requests,
    contents,
    contents.c.digest == sa.case((_IS_APPROVAL, requests.c.input), else_=requests.c.arguments),
)


def _distinct(column: sa.ColumnElement[str]) -> sa.Select[str]:
    """Steps through the index from one value to the next, where DISTINCT would read every row."""
    found = sa.select(sa.func.min(column).label("value")).cte(recursive=True)
    following = sa.select(sa.func.min(column)).where(column > found.c.value).scalar_subquery()
    found = found.union_all(sa.select(following).where(found.c.value.is_not(None)))
    return sa.select(found.c.value).where(found.c.value.is_not(None))


_AGENTS, _SERVERS = _distinct(relays.c.agent), _distinct(relays.c.server)


class Filters(NamedTuple):
    text: str = ""
    status: str = ""
    agent: str = ""
    server: str = ""


def overview(service: Service, person: Actor) -> Object:
    """What every page of the inbox shows: the queue, and what a person should know of the service."""
    service.require(person, Permission.VIEW)
    new_tokens = (
        sa.select(tokens.c.principal, tokens.c.created_by, tokens.c.created_at, principals.c.role)
        .join_from(tokens, principals)
        .where(
            principals.c.role != Role.AGENT, tokens.c.created_at > service.clock() - limits.NEW_TOKEN_NOTICE
        )
        .where(tokens.c.revoked_at.is_(None))
        .order_by(tokens.c.created_at.desc())
    )
    with service.read() as snapshot:
        theirs = panels.seen_by(snapshot, person)
        is_pending = (requests.c.status == Status.PENDING) & theirs
        queue = snapshot.all(_ROWS.where(is_pending).order_by(requests.c.number).limit(_QUEUE_LENGTH))
        return {
            "cursor": snapshot.value(sa.select(head.c.inbox_revision)),
            "queue": [_row(request) for request in queue],
            "pending_count": snapshot.value(
                sa.select(sa.func.count()).select_from(requests).where(is_pending)
            ),
            "has_requests": snapshot.value(sa.select(sa.exists().select_from(requests))),
            "servers": [row.value for row in snapshot.all(_SERVERS)[:PAGE]],
            "new_tokens": [
                {**token._asdict(), "created_at": times.iso(token.created_at)}
                for token in snapshot.all(new_tokens)
            ],
            "config_problem": service.settings_problem(),
            "troubles": delivery.troubles(service, snapshot),
            "controls": policies.controls(snapshot),
            "tools_to_review": [
                tool for tool in registering.describe(snapshot, tools.c.change.is_not(None)) if tool["review"]
            ],
        }


def revision_of(service: Service, person: Actor, request_id: str) -> int:
    service.require(person, Permission.VIEW)
    with service.read() as snapshot:
        return int(panels.visible(snapshot, person, request_id).revision)


def history(service: Service, person: Actor, filters: Filters, before: int | None) -> Object:
    """A page of requests, newest first, and the values that the filters can take."""
    service.require(person, Permission.VIEW)
    query = _ROWS.order_by(requests.c.number.desc()).limit(PAGE + 1)
    for name in ("status", "agent", "server"):
        if wanted := getattr(filters, name):
            query = query.where((records.SHOWN_STATUS if name == "status" else requests.c[name]) == wanted)
    for word in filters.text.split():
        query = query.where(_mentions(word))
    if before is not None:
        query = query.where(requests.c.number < before)
    with service.read() as snapshot:
        found = snapshot.all(query.where(panels.seen_by(snapshot, person)))
        agents, servers = snapshot.all(_AGENTS), snapshot.all(_SERVERS)
    return {
        "requests": [_row(request) for request in found[:PAGE]],
        "older_than": found[PAGE - 1].number if len(found) > PAGE else None,
        "agents": sorted(row.value for row in agents),
        "servers": sorted(row.value for row in servers),
    }


def _mentions(word: str) -> sa.ColumnElement[bool]:
    kept = contents.alias()
    in_content = sa.exists().where(
        kept.c.digest.in_(
            [requests.c.arguments, requests.c.original_arguments, requests.c.comment, requests.c.input]
        ),
        Decoded(kept.c.body).icontains(jsontext.dump(word).decode()[1:-1], autoescape=True),
    )
    names = requests.c["id", "agent", "server", "tool", "decided_by"]
    return sa.or_(*(name.icontains(word, autoescape=True) for name in names), in_content)


def _row(request: Row) -> Object:
    arguments = jsontext.parse_start(request.excerpt or b"{}")
    if records.is_approval(request):
        arguments = {"summary": jsontext.object_at(arguments, "brief").get("summary", "")}
    return {
        **request._asdict(),
        "status": records.status_of(request),
        "created_at": times.iso(request.created_at),
        "excerpt": arguments,
    }
