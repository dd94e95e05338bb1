"""The agent of a person whose MCP clients sign in with the provider.

A person has one, whatever the client: a client can register anew at will, and must not shed a budget or a
revocation that way. It has a key that nobody holds. That key outlives each access token, so sessions do, and is
listed, checked inside a claim and revoked as any other.
"""

import hashlib

from sayso.config.sign_in import Oidc
from sayso.core import events, limits, roles
from sayso.core.call import digest_of
from sayso.core.errors import Forbidden
from sayso.core.roles import Actor, Role
from sayso.service.context import Service
from sayso.service.controls import review
from sayso.service.notices import personal
from sayso.service.people import credentials, directory, members, sign_in
from sayso.service.people.directory import Details
from sayso.service.people.oidc_claims import Claimed
from sayso.service.wakeups import PEOPLE
from sayso.store import people
from sayso.store.people import Principal, Token
from sayso.store.transaction import Snapshot, Transaction

_PREFIX = "oauth."


def find(service: Service, oidc: Oidc, claimed: Claimed) -> Actor | None:
    """None if `enrol` has to make it first."""
    with service.peek() as snapshot:
        person = _person(service, snapshot, oidc, claimed)
        agent = person and _agent(snapshot, person)
        return agent and _actor(snapshot, agent, service.clock())


def enrol(service: Service, oidc: Oidc, claimed: Claimed) -> Actor:
    with review.changing_controls(service) as transaction:
        person = _person(service, transaction, oidc, claimed) or sign_in.recognise(transaction, oidc, claimed)
        if isinstance(person, str):
            raise Forbidden(person)
        agent = _agent(transaction, person) or members.add(
            transaction, roles.SAYSO, _name_for(person), Role.AGENT, Details(works_for=person.name)
        )
        return _actor(transaction, agent, transaction.now) or _give_key(transaction, person, agent)


def _person(service: Service, snapshot: Snapshot, oidc: Oidc, claimed: Claimed) -> Principal | None:
    """An access token often says less than a sign-in, so it changes nobody whom the provider has vouched for."""
    known = next(
        (each for each in people.principals(snapshot).values() if each.subject == claimed.subject), None
    )
    if known is None:
        goes_by_groups = any(group != "*" for groups in oidc.roles.values() for group in groups)
        # With no address, they could be someone who has another name here, and approve their own agent's calls.
        if claimed.verified_email is None or (goes_by_groups and claimed.groups is None):
            raise Forbidden(
                f"Sayso does not know whose token this is. Sign in once at {service.url}, and try again. "
                "If you have, ask an admin to check `sign_in.oidc.agents.subject_claim`."
            )
    elif known.removed_at is not None or (oidc.roles and claimed.groups is not None and claimed.role is None):
        raise Forbidden(
            f"{known.name} has no role in Sayso. Ask an admin for one, and sign in at {service.url}."
        )
    return known


def _name_for(person: Principal) -> str:
    name = _PREFIX + person.name
    return (
        name if len(name) <= limits.NAME_CHARS else f"{name[: limits.NAME_CHARS - 9]}.{digest_of(name)[:8]}"
    )


def _agent(snapshot: Snapshot, person: Principal) -> Principal | None:
    if person.role is Role.AUDITOR:
        raise Forbidden(f"{person.name} is an auditor, whose agent needs a key from an admin.")
    agent = directory.find(snapshot, _name_for(person))
    if agent is None:
        return None
    if agent.works_for != person.name:
        raise Forbidden(
            f"The name {agent.name} is taken by one who does not work for {person.name}. Ask an admin."
        )
    if agent.removed_at is None:
        return agent
    if agent.removed_at <= person.created_at:  # It left with its person, who is back.
        return None
    raise Forbidden(
        f"The agent {agent.name} has been removed. An admin can bring it back with {_adding(agent)}."
    )


def _key_of(agent: Principal) -> str:
    """It stands where a secret's SHA-256 would. Another hash function makes sure that no secret is known."""
    return hashlib.blake2b(f"{agent.name} {agent.created_at!r}".encode(), digest_size=32).hexdigest()


def _actor(snapshot: Snapshot, agent: Principal, now: float) -> Actor | None:
    if (key := people.token(snapshot, _key_of(agent))) is None:
        return None
    # It stays so, or the client would undo the revocation by refreshing its token.
    if key.revoked_at is not None:
        raise Forbidden(
            f"The agent {agent.name} has been revoked. An admin can let it in again with "
            f"`sayso people remove {agent.name}` and {_adding(agent)}."
        )
    return credentials.holder_of(snapshot, key.hash, now)


def _adding(agent: Principal) -> str:
    return f"`sayso people add {agent.name} --role agent --works-for {agent.works_for}`"


def _give_key(transaction: Transaction, person: Principal, agent: Principal) -> Actor:
    key = _key_of(agent)
    people.add_token(transaction, Token(key, agent.name, roles.SAYSO, transaction.now, None, None))
    made = events.Details(token=key[: credentials.ID_CHARS])
    transaction.log("token.created", roles.SAYSO, **members.membership(agent) | made)
    transaction.topics.add(PEOPLE)
    text = f"An MCP client has signed in as you, and is the agent {agent.name}. If it is not yours, tell an admin."
    personal.tell(transaction, person, "An agent now works for you", text)
    return credentials.holder_of(transaction, key, transaction.now)
