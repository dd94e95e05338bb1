"""People and agents, and the groups that people belong to."""

import re
from typing import NamedTuple

from sayso.core import roles
from sayso.core.call import checked_name
from sayso.core.errors import Conflict, InvalidInput, NotFound
from sayso.core.roles import Role
from sayso.policy.quorum import People
from sayso.store import people
from sayso.store.people import Principal
from sayso.store.transaction import Snapshot, Transaction

_EMAIL = re.compile(r"[^@\s]{1,64}@[^@\s]{1,255}")
_SLACK_ID = re.compile(r"[UW][A-Z0-9]{2,20}")
_DECIDING = (Role.APPROVER, Role.ADMIN)


def find(snapshot: Snapshot, name: str) -> Principal | None:
    """Also one who was removed. "Ada" and "ada" are one person."""
    wanted = name.strip().casefold()
    return next(
        (each for each in people.principals(snapshot).values() if each.name.casefold() == wanted), None
    )


def get(snapshot: Snapshot, name: str) -> Principal:
    known = find(snapshot, name)
    if known is None or known.removed_at is not None:
        raise NotFound(f"There is no person or agent {name[:80]!r}. `sayso people` lists them.")
    return known


def present(snapshot: Snapshot) -> list[Principal]:
    return [each for each in people.principals(snapshot).values() if each.removed_at is None]


def deciders(snapshot: Snapshot) -> list[Principal]:
    return [each for each in present(snapshot) if each.role in _DECIDING]


def everyone(snapshot: Snapshot) -> People:
    """Each person who can decide, with their groups."""
    return snapshot.cached(
        "deciders",
        lambda: {roles.OWNER: frozenset(), **{each.name: each.groups for each in deciders(snapshot)}},
    )


def by_email(snapshot: Snapshot, address: str) -> Principal | None:
    """Only where one person has it."""
    wanted = address.strip().casefold()
    found = [
        each
        for each in present(snapshot)
        if each.role is not Role.AGENT and each.email and each.email.casefold() == wanted
    ]
    return found[0] if len(found) == 1 else None


def other_with_email(snapshot: Snapshot, known: Principal, address: str) -> str | None:
    others = (each for each in present(snapshot) if each.name != known.name and each.role is not Role.AGENT)
    sharing = (each.name for each in others if each.email and each.email.casefold() == address.casefold())
    return None if known.role is Role.AGENT else next(sharing, None)


def by_slack_id(snapshot: Snapshot, slack_id: str) -> Principal | None:
    return next((each for each in present(snapshot) if each.slack_id == slack_id), None)


def person_of(snapshot: Snapshot, agent: str) -> str | None:
    known = people.principals(snapshot).get(agent)
    return known and known.works_for


def email_of(snapshot: Snapshot, name: str) -> str | None:
    known = people.principals(snapshot).get(name)
    return known and known.email


def is_reserved(name: str) -> bool:
    return name.casefold() in roles.BUILT_IN


def is_email(address: str) -> bool:
    return bool(_EMAIL.fullmatch(address)) and address.isprintable()


def add(transaction: Transaction, name: str, role: Role) -> Principal:
    """A name that was removed can be given again, with nothing that it had."""
    if is_reserved(checked_name(name, "a person or an agent")):
        raise InvalidInput(f"Sayso uses the name {name!r} itself. Choose another.")
    known = find(transaction, name)
    if known is None:
        return people.put(transaction, Principal(name, role, transaction.now))
    if known.removed_at is None:
        raise Conflict(f"{known.name} already has the role {known.role}. Choose another name.")
    _check_same_kind(known, role)
    return people.put(transaction, Principal(known.name, role, transaction.now))


class Details(NamedTuple):
    """What to change of a person or an agent. None leaves a detail as it is, and "" clears it."""

    role: Role | None = None
    groups: list[str] | None = None
    email: str | None = None
    slack_id: str | None = None
    works_for: str | None = None


def change(transaction: Transaction, known: Principal, details: Details) -> Principal:
    _check_same_kind(known, role := details.role or known.role)
    changed = known._replace(role=role)
    if details.email is not None:
        if details.email and not is_email(details.email):
            raise InvalidInput(f"{details.email[:80]!r} is not an e-mail address.")
        if details.email != known.email and (other := other_with_email(transaction, known, details.email)):
            raise Conflict(f"{other} already has this address, and one mailbox must not hold two votes.")
        changed = changed._replace(email=details.email or None)
    if details.slack_id is not None:
        changed = changed._replace(
            slack_id=_slack_id(transaction, known, details.slack_id) if details.slack_id else None
        )
    if details.works_for is not None:
        changed = changed._replace(
            works_for=_employer(transaction, known, details.works_for) if details.works_for else None
        )
    if details.groups and role not in _DECIDING:
        raise InvalidInput("Groups say who decides, so only approvers and admins can belong to one.")
    if details.groups is not None or role not in _DECIDING:
        changed = changed._replace(
            groups=frozenset(checked_name(group, "a group").casefold() for group in details.groups or ())
        )
    return people.put(transaction, changed)


def _check_same_kind(known: Principal, role: Role) -> None:
    if (known.role == Role.AGENT) != (role == Role.AGENT):
        raise Conflict(
            f"An agent cannot become a person, nor a person an agent. Choose a name other than {known.name}."
        )


def _slack_id(snapshot: Snapshot, known: Principal, given: str) -> str:
    slack_id = given.strip().upper()
    if known.role == Role.AGENT or not _SLACK_ID.fullmatch(slack_id):
        raise InvalidInput(
            "Give a person's Slack member ID, such as U012AB3CD. Their Slack profile can copy it."
        )
    if (other := by_slack_id(snapshot, slack_id)) and other.name != known.name:
        raise Conflict(f"{other.name} already has this Slack ID.")
    return slack_id


def _employer(snapshot: Snapshot, known: Principal, name: str) -> str:
    person = (by_email(snapshot, name) if find(snapshot, name) is None else None) or get(snapshot, name)
    if known.role != Role.AGENT or person.role == Role.AGENT:
        raise InvalidInput("Only an agent works for someone, and that must be a person.")
    return person.name
