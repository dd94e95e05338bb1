"""Giving people and agents their credentials, and signing people in to the inbox."""

from sayso.core import roles
from sayso.core.errors import Forbidden
from sayso.core.roles import Actor, Permission, Role
from sayso.identity import principals, sign_ins, tokens
from sayso.service import controlling, records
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
        if groups:
            controlling.touch_unclaimed(transaction)  # A quorum may have come within reach.
        return tokens.issue(transaction, name, role, actor.name)


def sign_in_link(service: Service, person: Actor, request_id: str | None = None) -> str:
    """A link that signs `person` in once. The secret is in its fragment, which no server or proxy is sent."""
    _require_person(service, person)
    with service.change() as transaction:
        card = "" if request_id is None else f"?request={records.get(transaction, request_id).id}"
        transaction.log("link.created", person.name)
        return f"{service.url}/sign-in{card}#{sign_ins.issue_link(transaction, person.name)}"


def sign_in(service: Service, secret: str) -> sign_ins.Session:
    """With the secret of a one-time link, or with a person's token."""
    if not secret.startswith(sign_ins.LINK_PREFIX):
        person = service.authenticate(secret)
        _require_person(service, person)
    with service.change() as transaction:
        name = (
            sign_ins.use_link(transaction, secret) if secret.startswith(sign_ins.LINK_PREFIX) else person.name
        )
        transaction.log("person.signed_in", name)
        return sign_ins.open_session(transaction, name)


def signed_in(service: Service, cookie: str, key: str | None) -> Actor:
    with service.read() as snapshot:
        return sign_ins.holder(snapshot, cookie, key, service.clock())


def sign_out(service: Service, person: Actor, cookie: str) -> None:
    with service.change() as transaction:
        sign_ins.close_session(transaction, cookie)
        transaction.log("person.signed_out", person.name)


def _require_person(service: Service, actor: Actor) -> None:
    service.require(actor, Permission.VIEW)
    if actor.name == roles.HOME:
        raise Forbidden("Only a person can sign in. Run `sayso open` in a terminal.")
