"""Who can decide a request, who can see it, and asking them: at first, again, and further up."""

import sqlalchemy as sa

from sayso.core import jsontext, roles
from sayso.core.errors import NotFound
from sayso.core.roles import Actor, Permission
from sayso.core.verdict import Routing, Verdict
from sayso.policy import quorum
from sayso.policy.quorum import Panel
from sayso.service import records
from sayso.service.outgoing import Kind
from sayso.service.people import directory
from sayso.service.wakeups import HELD
from sayso.store.tables import audiences, requests, votes
from sayso.store.transaction import Row, Snapshot, Transaction

# The members of an audience. Those of the last kind stay when a request is routed afresh.
_ANYONE, _GROUP, _NAMED, _INVOLVED = "anyone", "group:", "named:", "involved:"
_CLOCK_ROUNDING = 1e-3
_VOTES = sa.select(votes).where(votes.c.request_id == sa.bindparam("id")).order_by(votes.c.revision)
_MEMBERS = sa.select(audiences.c.member).where(audiences.c.request_id == sa.bindparam("id"))


def _routing_of(request: Row) -> Routing:
    return Routing.of(request.routing and jsontext.parse(request.routing))


def panel_of(request: Row, verdict: Verdict | None = None) -> Panel:
    """As the request was last judged, or as it is under `verdict`."""
    needed = verdict.quorum if verdict else jsontext.parse(request.quorum)
    routing = verdict.routing if verdict else _routing_of(request)
    # Whoever has a terminal on the service's machine could be the agent's person.
    barred = {request.requester, roles.OWNER} if routing.bars_requester and request.requester else set()
    waited = request.escalated_at - request.created_at + _CLOCK_ROUNDING if request.escalated_at else 0
    return Panel(needed, barred, tuple(step for step in routing.escalations if step.after <= waited))


def voters_of(snapshot: Snapshot, request: Row) -> dict[str, set[str]]:
    """Who has approved the call as it stands, with the groups that they belong to now."""
    cast = snapshot.all(_VOTES, id=request.authority)
    if (
        request.authority != request.id
    ):  # A vote for an earlier round has outlived whatever became of its voter.
        able = directory.everyone(snapshot)
        cast = [vote for vote in cast if vote.person in able]
    return {vote.person: directory.groups_of(snapshot, vote.person) for vote in cast}


def to_ask(snapshot: Snapshot, request: Row) -> list[Row]:
    """The people who can vote, and have not."""
    panel, voted, groups = panel_of(request), voters_of(snapshot, request), directory.everyone(snapshot)
    return [
        person
        for person in directory.deciders(snapshot)
        if person.name not in voted and panel.may_vote(person.name, groups[person.name])
    ]


def groups_asked(request: Row) -> set[str]:
    return {group for seat in panel_of(request).seats for group in quorum.named_by(seat)[1]}


def escalated_to(panel: Panel) -> list[str]:
    return sorted(
        {name for step in panel.escalations for names in quorum.named_by(step.to) for name in names}
    )


def seen_by(
    snapshot: Snapshot, person: Actor, request_id: sa.ColumnElement[str] = requests.c.id
) -> sa.ColumnElement[bool]:
    """The condition for the requests that concern a person."""
    if Permission.AUDIT in person.permissions:
        return sa.true()
    groups = (_GROUP + group for group in directory.groups_of(snapshot, person.name))
    members = [_ANYONE, _NAMED + person.name, _INVOLVED + person.name, *groups]
    return sa.exists().where(audiences.c.request_id == request_id, audiences.c.member.in_(members))


def concerns(snapshot: Snapshot, person: Actor, request: Row) -> bool:
    if Permission.AUDIT in person.permissions:
        return True
    return bool(snapshot.value(sa.select(seen_by(snapshot, person, sa.literal(request.id)))))


def visible(snapshot: Snapshot, person: Actor, request_id: str) -> Row:
    request = records.get(snapshot, request_id)
    if not concerns(snapshot, person, request):
        raise NotFound(f"There is no request {request.id!r} that concerns {person.name}.")
    return request


def admit(transaction: Transaction, request: Row, person: str) -> None:
    """Someone who has had a part in a request can see it for good."""
    if _INVOLVED + person not in _members(transaction, request):
        transaction.execute(audiences.insert(), {"request_id": request.id, "member": _INVOLVED + person})


def summon(transaction: Transaction, request: Row) -> Row:
    """A request has become pending, or is for other people now."""
    transaction.topics.add(HELD)
    transaction.notices.add((request.id, Kind.HELD))
    remind_after = _routing_of(request).remind_after
    return _address(transaction, request, remind_at=remind_after and transaction.now + remind_after)


def escalate(transaction: Transaction, request: Row) -> None:
    escalated = records.update(transaction, request, escalated_at=transaction.now)
    escalated, panel = _address(transaction, escalated), panel_of(escalated)
    records.log(transaction, escalated, "request.escalated", roles.SAYSO, escalations=panel.escalations)
    transaction.notices.add((request.id, Kind.ESCALATED))


def remind(transaction: Transaction, request: Row) -> None:
    """Each reminder comes after twice the wait of the one before."""
    records.update(transaction, request, remind_at=2 * transaction.now - request.created_at)
    records.log(transaction, request, "request.reminded", roles.SAYSO)
    if (request.id, Kind.ESCALATED) not in transaction.notices:
        transaction.notices.add((request.id, Kind.REMINDER))


def _address(transaction: Transaction, request: Row, **times: float | None) -> Row:
    panel = panel_of(request)
    wanted = set() if panel.needed else {_ANYONE}
    for people, groups in map(quorum.named_by, panel.seats):
        wanted |= {*(_NAMED + name for name in people), *(_GROUP + group for group in groups)}
    members = _members(transaction, request)
    if gone := {member for member in members - wanted if not member.startswith(_INVOLVED)}:
        transaction.execute(
            audiences.delete().where(audiences.c.request_id == request.id, audiences.c.member.in_(gone))
        )
    for member in wanted - members:
        transaction.execute(audiences.insert(), {"request_id": request.id, "member": member})
    ahead = [step.after for step in _routing_of(request).escalations if step not in panel.escalations]
    times["escalate_at"] = request.created_at + min(ahead) if ahead else None
    is_changed = any(getattr(request, name) != value for name, value in times.items())
    return records.update(transaction, request, **times) if is_changed else request


def _members(snapshot: Snapshot, request: Row) -> set[str]:
    return {row.member for row in snapshot.all(_MEMBERS, id=request.id)}
