"""Giving people and agents their credentials."""

from sayso.core.roles import Actor, Permission, Role
from sayso.identity import principals, tokens
from sayso.service.context import Service
from sayso.service.wakeups import PEOPLE


def create_token(
    service: Service, actor: Actor, name: str, role: Role, groups: list[str], email: str | None = None
) -> str:
    service.require(actor, Permission.MANAGE)
    with service.change() as transaction:
        name = principals.ensure(transaction, name, role, groups, email)
        member_of = sorted(principals.groups_of(transaction, name))
        transaction.log("token.created", actor.name, principal=name, role=role, groups=member_of or None)
        transaction.topics.add(PEOPLE)
        return tokens.issue(transaction, name, role)
