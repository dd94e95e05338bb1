"""People and agents, and the groups that people belong to."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from sayso.core import roles
from sayso.core.call import checked_name
from sayso.core.errors import Conflict, InvalidInput, NotFound
from sayso.core.roles import Role
from sayso.store.tables import memberships, principals
from sayso.store.transaction import Row, Snapshot, Transaction

_EMAIL = re.compile(r"[^@\s]{1,64}@[^@\s]{1,255}")
_SLACK_ID = re.compile(r"[UW][A-Z0-9]{2,20}")
_DECIDING = (Role.APPROVER, Role.ADMIN)
_PRESENT = sa.select(principals).where(principals.c.removed_at.is_(None)).order_by(principals.c.folded_name)
_GROUPS_OF = sa.select(memberships.c.group_key).where(memberships.c.principal == sa.bindparam("name"))
_PERSON_OF = sa.select(principals.c.works_for).where(principals.c.name == sa.bindparam("name"))


def find(snapshot: Snapshot, name: str) -> Row | None:
    """Also one who was removed. "Ada" and "ada" are one person."""
    return snapshot.first(sa.select(principals).where(principals.c.folded_name == name.strip().casefold()))


def get(snapshot: Snapshot, name: str) -> Row:
    known = find(snapshot, name)
    if known is None or known.removed_at is not None:
        raise NotFound(f"There is no person or agent {name[:80]!r}. `sayso people` lists them.")
    return known


def present(snapshot: Snapshot, *conditions: sa.ColumnElement[bool]) -> Sequence[Row]:
    return snapshot.all(_PRESENT.where(*conditions))


def by_email(snapshot: Snapshot, address: str) -> Row | None:
    """Only where one person has it."""
    wanted = address.strip().casefold()
    people = present(snapshot, principals.c.email.is_not(None), principals.c.role != Role.AGENT)
    found = [person for person in people if person.email.casefold() == wanted]
    return found[0] if len(found) == 1 else None


def by_slack_id(snapshot: Snapshot, slack_id: str) -> Row | None:
    return snapshot.first(_PRESENT.where(principals.c.slack_id == slack_id))


def person_of(snapshot: Snapshot, agent: str) -> str | None:
    person: str | None = snapshot.value(_PERSON_OF, name=agent)
    return person


def is_reserved(name: str) -> bool:
    return name.casefold() in (roles.SAYSO, roles.OWNER, roles.HOME)


def is_email(address: str) -> bool:
    return bool(_EMAIL.fullmatch(address)) and address.isprintable()


def add(transaction: Transaction, name: str, role: Role) -> Row:
    """Or bring back one who was removed, with nothing that they had."""
    if is_reserved(checked_name(name, "a person or an agent")):
        raise InvalidInput(f"Sayso uses the name {name!r} itself. Choose another.")
    known = find(transaction, name)
    if known is None:
        values = {"name": name, "folded_name": name.casefold(), "role": role, "created_at": transaction.now}
        return transaction.execute(principals.insert().returning(principals), values).one()
    if known.removed_at is None:
        raise Conflict(f"{known.name} already has the role {known.role}. Choose another name.")
    _check_same_kind(known, role)
    cleared = dict.fromkeys(("removed_at", "removed_by", "email", "slack_id", "subject", "works_for"))
    return update(transaction, known, role=role, **cleared)


def update(transaction: Transaction, known: Row, **values: Any) -> Row:
    statement = principals.update().where(principals.c.name == known.name).values(**values)
    return transaction.execute(statement.returning(principals)).one() if values else known


class Details(NamedTuple):
    """What to change of a person or an agent. None leaves a detail as it is, and "" clears it."""

    role: Role | None = None
    groups: list[str] | None = None
    email: str | None = None
    slack_id: str | None = None
    works_for: str | None = None


def change(transaction: Transaction, known: Row, details: Details) -> Row:
    role = details.role or Role(known.role)
    _check_same_kind(known, role)
    values: dict[str, Any] = {"role": role}
    if details.email is not None:
        if details.email and not is_email(details.email):
            raise InvalidInput(f"{details.email[:80]!r} is not an e-mail address.")
        values["email"] = details.email or None
    if details.slack_id is not None:
        values["slack_id"] = _slack_id(transaction, known, details.slack_id) if details.slack_id else None
    if details.works_for is not None:
        values["works_for"] = _employer(transaction, known, details.works_for) if details.works_for else None
    if details.groups and role not in _DECIDING:
        raise InvalidInput("Groups say who decides, so only approvers and admins can belong to one.")
    if details.groups is not None or role not in _DECIDING:
        wanted = {checked_name(group, "a group").casefold() for group in details.groups or ()}
        transaction.execute(memberships.delete().where(memberships.c.principal == known.name))
        for group in wanted:
            transaction.execute(memberships.insert().values(principal=known.name, group_key=group))
    return update(transaction, known, **values)


def _check_same_kind(known: Row, role: Role) -> None:
    if (known.role == Role.AGENT) != (role == Role.AGENT):
        raise Conflict(
            f"An agent cannot become a person, nor a person an agent. Choose a name other than {known.name}."
        )


def _slack_id(snapshot: Snapshot, known: Row, given: str) -> str:
    slack_id = given.strip().upper()
    if known.role == Role.AGENT or not _SLACK_ID.fullmatch(slack_id):
        raise InvalidInput(
            "Give a person's Slack member ID, such as U012AB3CD. Their Slack profile can copy it."
        )
    if (other := by_slack_id(snapshot, slack_id)) and other.name != known.name:
        raise Conflict(f"{other.name} already has this Slack ID.")
    return slack_id


def _employer(snapshot: Snapshot, known: Row, name: str) -> str:
    person = (by_email(snapshot, name) if find(snapshot, name) is None else None) or get(snapshot, name)
    if known.role != Role.AGENT or person.role == Role.AGENT:
        raise InvalidInput("Only an agent works for someone, and that must be a person.")
    return str(person.name)


def groups_of(snapshot: Snapshot, name: str) -> set[str]:
    return {row.group_key for row in snapshot.all(_GROUPS_OF, name=name)}


def deciders(snapshot: Snapshot) -> Sequence[Row]:
    return present(snapshot, principals.c.role.in_(_DECIDING))


def everyone(snapshot: Snapshot) -> dict[str, set[str]]:
    """Each person who can decide, with their groups."""
    people: dict[str, set[str]] = {
        roles.OWNER: set(),
        **{person.name: set() for person in deciders(snapshot)},
    }
    for row in snapshot.all(sa.select(memberships)):
        people[row.principal].add(row.group_key)
    return people
