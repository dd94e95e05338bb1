"""People and agents, their groups, and their tokens and keys."""

from collections.abc import Sequence

from sayso.core import events, times
from sayso.core.errors import Conflict, InvalidInput, NotFound
from sayso.core.jsontext import Object
from sayso.core.lifecycle import Status
from sayso.core.roles import PERMISSIONS, Actor, Permission, Role
from sayso.decision import approvers, vote
from sayso.decision.change import Change, move
from sayso.service.context import Service
from sayso.service.controls import review
from sayso.service.people import credentials, directory
from sayso.service.people.directory import Details
from sayso.service.requests import records
from sayso.service.wakeups import KEYS, PEOPLE
from sayso.store import contents, grants, people, request_queries, requests
from sayso.store.people import Principal, Token
from sayso.store.transaction import Snapshot, Transaction


def list_all(service: Service, actor: Actor) -> list[Object]:
    service.require(actor, Permission.AUDIT)
    with service.read() as snapshot:
        tokens = people.live_tokens(snapshot, service.clock())
        return [_describe(known, tokens) for known in directory.present(snapshot)]


def add(service: Service, actor: Actor, name: str, role: Role, details: Details) -> Object:
    service.require(actor, Permission.MANAGE)
    with review.changing_controls(service) as transaction:
        return _describe(
            apply(transaction, actor, directory.add(transaction, name, role), details, is_new=True), []
        )


def change(service: Service, actor: Actor, name: str, details: Details) -> Object:
    service.require(actor, Permission.MANAGE)
    with review.changing_controls(service) as transaction:
        known = directory.get(transaction, name)
        if known.name == actor.name and details.role not in (None, Role.ADMIN):
            raise Conflict("You would lock yourself out. Ask another admin to change your role.")
        return _describe(
            apply(transaction, actor, known, details), people.live_tokens(transaction, transaction.now)
        )


def apply(
    transaction: Transaction, actor: Actor, known: Principal, details: Details, is_new: bool = False
) -> Principal:
    """Change someone, and have what rested on them ruled on again."""
    changed = directory.change(transaction, known, details)
    if is_new or changed != known:
        contact = {"email": changed.email, "slack_id": changed.slack_id}
        content = {"contact": contents.keep(transaction, contact)} if any(contact.values()) else None
        transaction.log(
            "person.added" if is_new else "person.changed",
            actor.name,
            **_membership(changed) | events.Details(content=content),
        )
        transaction.topics.add(PEOPLE)
    if known.email not in (None, changed.email):
        people.end_sign_ins(transaction, known.name)  # Links may have gone to someone else.
    if _membership(changed) != _membership(known):
        if Permission.DECIDE not in PERMISSIONS[changed.role]:
            _end_votes_and_grants(transaction, actor, changed)
        if changed.works_for:
            _name_requester(transaction, changed.name, changed.works_for)
        transaction.topics.add(KEYS)
        review.schedule(transaction)
    return changed


def remove(service: Service, actor: Actor, name: str) -> list[str]:
    """Returns who is gone: the person, and the agents that worked for them."""
    service.require(actor, Permission.MANAGE)
    with review.changing_controls(service) as transaction:
        known = directory.get(transaction, name)
        if known.name == actor.name:
            raise Conflict("You would lock yourself out. Ask another admin to remove you.")
        return remove_with_agents(transaction, actor, known)


def sign_out(service: Service, actor: Actor, name: str) -> None:
    service.require(actor, Permission.MANAGE)
    with service.change() as transaction:
        known = directory.get(transaction, name)
        people.end_sign_ins(transaction, known.name)
        transaction.log("person.signed_out", actor.name, principal=known.name)
        transaction.topics.add(PEOPLE)


def remove_with_agents(transaction: Transaction, actor: Actor, known: Principal) -> list[str]:
    leaving = [known, *(each for each in directory.present(transaction) if each.works_for == known.name)]
    for each in leaving:
        _remove(transaction, actor, each)
    return [each.name for each in leaving]


def _remove(transaction: Transaction, actor: Actor, known: Principal) -> None:
    now = transaction.now
    people.put(transaction, known._replace(groups=frozenset(), removed_at=now, removed_by=actor.name))
    transaction.log("person.removed", actor.name, principal=known.name, role=known.role)
    transaction.topics.add(KEYS)
    for token in people.live_tokens(transaction, now):
        if token.principal == known.name:
            credentials.revoke(transaction, token, actor.name)
    people.end_sign_ins(transaction, known.name)
    _end_votes_and_grants(transaction, actor, known)
    for request in requests.lock(transaction, request_queries.unclaimed(transaction, known.name)):
        decided = request._replace(decided_by=actor.name, decided_at=now)
        records.save(
            transaction,
            request,
            move(decided, Status.WITHDRAWN, actor.name, now, reason="Its agent was removed."),
        )
    review.schedule(transaction)


def _end_votes_and_grants(transaction: Transaction, actor: Actor, known: Principal) -> None:
    """Votes on calls that have been sent stay."""
    for request in requests.lock(transaction, request_queries.voted_by(transaction, known.name)):
        records.save(transaction, request, vote.lapse(request, known.name, actor.name))
    for grant in grants.live(transaction, transaction.now):
        if grant.granted_by == known.name:
            grants.revoke(transaction, grant, actor.name)


def _name_requester(transaction: Transaction, agent: str, person: str) -> None:
    """A request that has a requester keeps them, so that nobody lifts their own bar by moving the agent."""
    for request in requests.lock(transaction, request_queries.unclaimed(transaction, agent)):
        if request.requester is None:
            records.save(
                transaction, request, Change(approvers.involve(request._replace(requester=person), person))
            )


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
    with review.changing_controls(service) as transaction:
        known = directory.find(transaction, name)
        is_new = known is None or known.removed_at is not None or known.role != role
        if known is None or is_new:
            known = directory.add(transaction, name, role)
        groups = sorted({*known.groups, *(details.groups or ())})
        holder = apply(transaction, actor, known, details._replace(groups=groups), is_new)
        if known.works_for not in (None, holder.works_for):
            raise Conflict(f"{known.name} works for {known.works_for}. Give this agent a name of its own.")
        expires_at = transaction.now + seconds if seconds else None
        secret = credentials.issue(transaction, holder.name, role, actor.name, expires_at, servers)
        token = events.Details(
            token=credentials.hashed(secret)[: credentials.ID_CHARS],
            servers=servers or None,
            until=times.iso(expires_at) if expires_at else None,
        )
        transaction.log("token.created", actor.name, **_membership(holder) | token)
        transaction.topics.add(PEOPLE)
        return secret


def revoke_token(service: Service, actor: Actor, token_id: str) -> str:
    """Returns whose it was. Anyone can revoke their own."""

    def find(snapshot: Snapshot) -> Token | None:
        live = people.live_tokens(snapshot, service.clock())
        return next(
            (each for each in live if each.hash[: credentials.ID_CHARS] == token_id.strip().lower()), None
        )

    with service.peek() as snapshot:
        token = find(snapshot)
    service.require(actor, Permission.VIEW if token and token.principal == actor.name else Permission.MANAGE)
    with review.changing_controls(service) as transaction:
        if (token := find(transaction)) is None:
            raise NotFound(f"No token in force has the id {token_id[:40]!r}. `sayso token list` shows them.")
        credentials.revoke(transaction, token, actor.name)
        transaction.topics.update((PEOPLE, KEYS))
        return token.principal


def _membership(known: Principal) -> events.Details:
    return {
        "principal": known.name,
        "role": known.role,
        "groups": sorted(known.groups) or None,
        "works_for": known.works_for,
    }


def _describe(known: Principal, tokens: Sequence[Token]) -> Object:
    return {
        **{name: getattr(known, name) for name in ("name", "role", "email", "slack_id", "works_for")},
        "groups": sorted(known.groups),
        "uses_provider": known.subject is not None,
        "tokens": [
            {
                "id": token.hash[: credentials.ID_CHARS],
                "servers": token.servers and token.servers.split(),
                "created_by": token.created_by,
                "created_at": times.iso(token.created_at),
                "expires_at": token.expires_at and times.iso(token.expires_at),
            }
            for token in tokens
            if token.principal == known.name
        ],
    }
