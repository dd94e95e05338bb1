"""People and agents, and the groups that people belong to."""

import re
from collections.abc import Sequence

import sqlalchemy as sa

from sayso.core import roles
from sayso.core.call import checked_name
from sayso.core.errors import Conflict, InvalidInput
from sayso.core.roles import Role
from sayso.store.tables import memberships, principals
from sayso.store.transaction import Row, Snapshot, Transaction

_EMAIL = re.compile(r"[^@\s]{1,64}@[^@\s]{1,255}")


def ensure(transaction: Transaction, name: str, role: Role, groups: list[str], email: str | None) -> str:
    """Make the principal or add to it, and return its name. "Ada" and "ada" are one person."""
    folded = checked_name(name, "a person or an agent").casefold()
    if folded in (roles.SAYSO, roles.OWNER, roles.HOME):
        raise InvalidInput(f"Sayso uses the name {name!r} itself. Choose another.")
    if email is not None and not (_EMAIL.fullmatch(email) and email.isprintable()):
        raise InvalidInput(f"{email[:80]!r} is not an e-mail address.")
    if groups and role not in (Role.APPROVER, Role.ADMIN):
        raise InvalidInput("Groups say who decides, so only approvers and admins can belong to one.")

    known = transaction.first(sa.select(principals).where(principals.c.folded_name == folded))
    if known is None:
        transaction.execute(
            principals.insert().values(name=name, folded_name=folded, role=role, created_at=transaction.now)
        )
    elif known.role == role:
        name = known.name
    else:
        raise Conflict(f"{known.name} already has the role {known.role}. Choose another name.")
    if email is not None:
        transaction.execute(principals.update().where(principals.c.name == name).values(email=email))
    wanted = {checked_name(group, "a group").casefold() for group in groups}
    for group in wanted - groups_of(transaction, name):
        transaction.execute(memberships.insert().values(principal=name, group_key=group))
    return name


def groups_of(snapshot: Snapshot, name: str) -> set[str]:
    return {
        row.group_key for row in snapshot.all(sa.select(memberships).where(memberships.c.principal == name))
    }


def deciders(snapshot: Snapshot) -> Sequence[Row]:
    return snapshot.all(sa.select(principals).where(principals.c.role.in_((Role.APPROVER, Role.ADMIN))))


def everyone(snapshot: Snapshot) -> dict[str, set[str]]:
    """Each person who can decide, with their groups."""
    people: dict[str, set[str]] = {
        roles.OWNER: set(),
        **{person.name: set() for person in deciders(snapshot)},
    }
    for row in snapshot.all(sa.select(memberships)):
        people[row.principal].add(row.group_key)
    return people
