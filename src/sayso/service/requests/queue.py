"""What people have yet to attend to. No agent's requests can crowd out another's."""

from collections import Counter
from collections.abc import Collection

from sayso.core import display
from sayso.core.jsontext import Object
from sayso.core.lifecycle import Status
from sayso.core.roles import Actor, Permission
from sayso.service.context import Service
from sayso.service.people import credentials
from sayso.service.requests import lists, records
from sayso.service.wakeups import PEOPLE
from sayso.store import queue, requests
from sayso.store.queue import Group
from sayso.store.request_lists import Audiences, Line
from sayso.store.transaction import Snapshot

_GROUPS, _LINES, _LEAST_LINES = 20, 12, 3  # beside a card
_GROUPS_ON_A_PAGE, _LINES_ON_A_PAGE = 50, 200


def in_brief(snapshot: Snapshot, person: Actor, current: str | None) -> Object:
    """The start of each group, and what follows the `current` request in its own."""
    theirs = records.audiences_of(snapshot, person)
    groups = queue.groups(snapshot, theirs)
    chosen = _fairly(groups, _GROUPS)
    lines = max(_LEAST_LINES, _LINES // len(chosen)) if chosen else 0
    shown = {group: _with_lines(snapshot, theirs, group, -1, lines) for group in chosen}
    if (
        request := current and requests.get(snapshot, records.tidy_id(current))
    ) and request.status is Status.PENDING:
        for group in (each for each in groups if each[:2] == (request.agent, request.session)):
            first = shown.get(group, {"requests": []})["requests"]
            if group.size > len(first):
                shown[group] = _with_lines(snapshot, theirs, group, request.number - 1, _LINES // 2)
                shown[group]["requests"] = list(
                    {row["id"]: row for row in first + shown[group]["requests"]}.values()
                )
    return {
        "groups": list(shown.values()),
        "pending_count": sum(group.size for group in groups),
        "newest": max((group.last for group in groups), default=-1),
        **_decided(snapshot, theirs, _LINES),
    }


def in_full(service: Service, person: Actor, agent: str | None, session: str | None, after: int) -> Object:
    """All agents, one agent, or one of its groups. The `session` "" is that of calls which have none."""
    service.require(person, Permission.VIEW)
    with service.read() as snapshot:
        theirs = records.audiences_of(snapshot, person)
        groups, agents = queue.groups(snapshot, theirs), Counter[str]()
        for group in groups:
            agents[group.agent] += group.size
        wanted = [
            each for each in groups if agent in (None, each.agent) and session in (None, each.session or "")
        ]
        shown = _fairly(wanted, _GROUPS_ON_A_PAGE)
        lines = _LINES_ON_A_PAGE if len(shown) == 1 else _LINES
        return {
            "groups": [_with_lines(snapshot, theirs, group, after, lines) for group in shown],
            "agents": agents,
            "unshown": sum(group.size for group in wanted) - sum(group.size for group in shown),
            "left_count": queue.count_left(snapshot, theirs, agent),
            **_decided(snapshot, theirs, _LINES_ON_A_PAGE),
        }


def _fairly(groups: list[Group], most: int) -> list[Group]:
    """Each agent gets a place before any gets a second. An agent's groups stand together."""
    places: dict[str, list[Group]] = {}
    for group in groups:
        places.setdefault(group.agent, []).append(group)
    ranked = sorted((turn, group.first, group) for own in places.values() for turn, group in enumerate(own))
    chosen = {group for _, _, group in ranked[:most]}
    return [group for own in places.values() for group in own if group in chosen]


def _with_lines(snapshot: Snapshot, theirs: Audiences, group: Group, after: int, limit: int) -> Object:
    found = queue.lines(
        snapshot, theirs, Status.PENDING, after, limit, agent=group.agent, session=group.session
    )
    return {**group._asdict(), "requests": list(map(lists.row, found))}


def _decided(snapshot: Snapshot, theirs: Audiences, limit: int) -> Object:
    found: Object = {}
    for status in (Status.RUNNING, Status.APPROVED):
        lines = queue.lines(snapshot, theirs, status, -1, limit)
        count = len(lines) if len(lines) < limit else queue.count(snapshot, theirs, status)
        found |= {status.value: list(map(lists.row, lines)), f"{status}_count": count}
    alerts, count = queue.alerts(snapshot, theirs, limit)
    return {**found, "alerts": list(map(lists.row, alerts)), "alerts_count": count}


def news(service: Service, person: Actor, after: int, shown: Collection[str]) -> Object:
    """For a page that has seen the requests up to `after`: what has come, and which of those `shown` have gone."""
    service.require(person, Permission.VIEW)
    with service.read() as snapshot:
        theirs = records.audiences_of(snapshot, person)
        count = queue.count(snapshot, theirs, Status.PENDING, after)
        first = queue.lines(snapshot, theirs, Status.PENDING, after, 1) if count else []
        groups = queue.groups(snapshot, theirs) if count else []
        return {
            # From the same moment as the arrivals, or one could be told of twice.
            "newest": max((group.last for group in groups), default=after),
            "arrivals": {"count": count, "first": _names(first[0])} if first else None,
            "gone": sorted(set(shown) - set(queue.pending_among(snapshot, theirs, shown))),
        }


def _names(line: Line) -> Object:
    return {
        "id": line.id,
        "agent": line.agent,
        "server": line.server,
        "tool": display.visible_line(line.tool),
    }


def page(
    service: Service,
    person: Actor,
    status: Status,
    after: int,
    limit: int,
    agent: str | None,
    only_left: bool,
) -> list[Object]:
    service.require(person, Permission.VIEW)
    with service.read() as snapshot:
        theirs, equal = records.audiences_of(snapshot, person), {"agent": agent} if agent else {}
        return list(map(lists.row, queue.lines(snapshot, theirs, status, after, limit, only_left, **equal)))


def alerts(service: Service, person: Actor, limit: int) -> Object:
    service.require(person, Permission.VIEW)
    with service.read() as snapshot:
        found, count = queue.alerts(snapshot, records.audiences_of(snapshot, person), limit)
        return {"requests": list(map(lists.row, found)), "count": count}


def dismiss(service: Service, person: Actor, request_id: str) -> None:
    """The person has seen that the request went wrong."""
    service.require(person, Permission.DECIDE)
    with service.change(records.lock_on(request_id)) as transaction:
        credentials.check(transaction, person, Permission.DECIDE, transaction.now)
        queue.remove_alert(transaction, records.visible(transaction, person, request_id).id)
        transaction.topics.add(PEOPLE)
