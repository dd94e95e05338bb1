"""People and agents, their groups, and their tokens and keys."""

from collections.abc import Sequence

import sqlalchemy as sa

from sayso.core import lifecycle, times
from sayso.core.errors import Conflict, InvalidInput, NotFound
from sayso.core.jsontext import Object
from sayso.core.lifecycle import Status
from sayso.core.roles import PERMISSIONS, Actor, Permission, Role
from sayso.service import allowances, panels, records, settling
from sayso.service.context import Service
from sayso.service.controls import grants as granting
from sayso.service.controls import pause
from sayso.service.people import credentials, directory, sessions
from sayso.service.people.directory import Details
from sayso.service.wakeups import KEYS, PEOPLE
from sayso.store import tables
from sayso.store.tables import grants, requests, votes
from sayso.store.transaction import Row, Snapshot, Transaction

_UNCLAIMED = sa.select(requests).where(requests.c.status.in_(lifecycle.UNCLAIMED))


def list_all(service: Service, actor: Actor) -> list[Object]:
    service.require(actor, Permission.AUDIT)
    with service.read() as snapshot:
        return [_describe(snapshot, known, service.clock()) for known in directory.present(snapshot)]


def add(service: Service, actor: Actor, name: str, role: Role, details: Details) -> Object:
    service.require(actor, Permission.MANAGE)
    with service.change() as transaction:
        added = apply(transaction, actor, directory.add(transaction, name, role), details, "person.added")
        return _describe(transaction, added, transaction.now)


def change(service: Service, actor: Actor, name: str, details: Details) -> Object:
    service.require(actor, Permission.MANAGE)
    with service.change() as transaction:
        known = directory.get(transaction, name)
        if known.name == actor.name and details.role not in (None, Role.ADMIN):
            raise Conflict("You would lock yourself out. Ask another admin to change your role.")
        return _describe(transaction, apply(transaction, actor, known, details), transaction.now)


def apply(
    transaction: Transaction, actor: Actor, known: Row, details: Details, event: str = "person.changed"
) -> Row:
    """Change someone, and judge again what rested on them."""
    before = _standing(transaction, known)
    changed = directory.change(transaction, known, details)
    after = _standing(transaction, changed)
    if event != "person.changed" or (after, changed) != (before, known):
        contact = {"email": changed.email, "slack_id": changed.slack_id}
        content = {"contact": transaction.keep(contact)} if any(contact.values()) else None
        transaction.log(event, actor.name, principal=known.name, **after, content=content)
        transaction.topics.add(PEOPLE)
    if known.email not in (None, changed.email):
        sessions.end_all(transaction, known.name)  # Links may have gone to someone else.
    if after != before:
        if Permission.DECIDE not in PERMISSIONS[Role(changed.role)]:
            _end_say(transaction, actor, changed)
        if changed.works_for:
            _name_requester(transaction, changed)
        _reconsider(transaction)
    return changed


def remove(service: Service, actor: Actor, name: str) -> list[str]:
    """Returns who is gone: the person, and the agents that worked for them."""
    service.require(actor, Permission.MANAGE)
    with service.change() as transaction:
        known = directory.get(transaction, name)
        if known.name == actor.name:
            raise Conflict("You would lock yourself out. Ask another admin to remove you.")
        return dismiss(transaction, actor, known)


def sign_out(service: Service, actor: Actor, name: str) -> None:
    service.require(actor, Permission.MANAGE)
    with service.change() as transaction:
        known = directory.get(transaction, name)
        sessions.end_all(transaction, known.name)
        transaction.log("person.signed_out", actor.name, principal=known.name)
        transaction.topics.add(PEOPLE)


def dismiss(transaction: Transaction, actor: Actor, known: Row) -> list[str]:
    leaving = [known, *directory.present(transaction, tables.principals.c.works_for == known.name)]
    for each in leaving:
        _remove(transaction, actor, each)
    return [each.name for each in leaving]


def _remove(transaction: Transaction, actor: Actor, known: Row) -> None:
    directory.change(transaction, known, Details(groups=[]))
    directory.update(transaction, known, removed_at=transaction.now, removed_by=actor.name)
    transaction.log("person.removed", actor.name, principal=known.name, role=known.role)
    transaction.topics.update((PEOPLE, KEYS))
    for token in credentials.live(transaction, transaction.now, tables.tokens.c.principal == known.name):
        credentials.revoke(transaction, token, actor.name)
    sessions.end_all(transaction, known.name)
    _end_say(transaction, actor, known)
    for request in transaction.all(_UNCLAIMED.where(requests.c.agent == known.name)):
        records.move(
            transaction,
            request,
            Status.WITHDRAWN,
            actor.name,
            reason="Its agent was removed.",
            decided_by=actor.name,
            decided_at=transaction.now,
        )
    _reconsider(transaction)


def _end_say(transaction: Transaction, actor: Actor, known: Row) -> None:
    """Their votes on calls that have not been sent lapse, and so do their grants."""
    has_vote = requests.c.authority.in_(sa.select(votes.c.request_id).where(votes.c.person == known.name))
    for request in transaction.all(_UNCLAIMED.where(has_vote)):
        transaction.execute(
            votes.delete().where(votes.c.request_id == request.authority, votes.c.person == known.name)
        )
        records.log(transaction, request, "vote.lapsed", actor.name, principal=known.name)
    for grant in transaction.all(
        allowances.LIVE_GRANTS.where(grants.c.granted_by == known.name), now=transaction.now
    ):
        granting.end(transaction, grant, actor)


def _name_requester(transaction: Transaction, agent: Row) -> None:
    """A request that has a requester keeps them, so that nobody lifts their own bar by moving the agent."""
    unnamed = _UNCLAIMED.where(requests.c.agent == agent.name, requests.c.requester.is_(None))
    for request in transaction.all(unnamed):
        panels.admit(
            transaction, records.update(transaction, request, requester=agent.works_for), agent.works_for
        )


def _reconsider(transaction: Transaction) -> None:
    pause.touch_unclaimed(transaction)  # A quorum may have come within reach, or gone out of it.
    settling.settle_all(transaction, requests.c.status == Status.APPROVED, may_allow=False)


def create_token(
    service: Service,
    actor: Actor,
    name: str,
    role: Role,
    details: Details,
    seconds: float | None = None,
    servers: Sequence[str] = (),
) -> str:
    """Adds whoever is not there yet. `details` can add to someone who is, and takes nothing away."""
    service.require(actor, Permission.MANAGE)
    if servers and role != Role.AGENT:
        raise InvalidInput("Only an agent's key can be limited to servers.")
    with service.change() as transaction:
        known = directory.find(transaction, name)
        is_new = known is None or known.removed_at is not None or known.role != role
        if known is None or is_new:
            known = directory.add(transaction, name, role)
        groups = sorted({*directory.groups_of(transaction, known.name), *(details.groups or ())})
        holder = apply(
            transaction,
            actor,
            known,
            details._replace(groups=groups),
            "person.added" if is_new else "person.changed",
        )
        if known.works_for not in (None, holder.works_for):
            raise Conflict(f"{known.name} works for {known.works_for}. Give this agent a name of its own.")
        expires_at = seconds and transaction.now + seconds
        secret = credentials.issue(transaction, holder.name, role, actor.name, expires_at, servers)
        transaction.log(
            "token.created",
            actor.name,
            principal=holder.name,
            **_standing(transaction, holder),
            token=credentials.hashed(secret)[: credentials.ID_CHARS],
            servers=servers or None,
            until=expires_at and times.iso(expires_at),
        )
        transaction.topics.add(PEOPLE)
        return secret


def revoke_token(service: Service, actor: Actor, token_id: str) -> str:
    """Returns whose it was. Anyone can revoke their own."""
    with service.read() as snapshot:
        is_it = sa.func.substr(tables.tokens.c.hash, 1, credentials.ID_CHARS) == token_id.strip().lower()
        is_own = any(
            token.principal == actor.name for token in credentials.live(snapshot, service.clock(), is_it)
        )
    service.require(actor, Permission.VIEW if is_own else Permission.MANAGE)
    with service.change() as transaction:
        found = credentials.live(transaction, transaction.now, is_it)
        if not found:
            raise NotFound(f"No token in force has the id {token_id[:40]!r}. `sayso token list` shows them.")
        credentials.revoke(transaction, found[0], actor.name)
        transaction.topics.update((PEOPLE, KEYS))
        return str(found[0].principal)


def _standing(snapshot: Snapshot, known: Row) -> Object:
    groups = sorted(directory.groups_of(snapshot, known.name))
    return {"role": known.role, "groups": groups or None, "works_for": known.works_for}


def _describe(snapshot: Snapshot, known: Row, now: float) -> Object:
    return {
        **{name: getattr(known, name) for name in ("name", "role", "email", "slack_id", "works_for")},
        "groups": sorted(directory.groups_of(snapshot, known.name)),
        "uses_provider": known.subject is not None,
        "tokens": [
            {
                "id": token.hash[: credentials.ID_CHARS],
                "servers": token.servers and token.servers.split(),
                "created_by": token.created_by,
                "created_at": times.iso(token.created_at),
                "expires_at": token.expires_at and times.iso(token.expires_at),
            }
            for token in credentials.live(snapshot, now, tables.tokens.c.principal == known.name)
        ],
    }
