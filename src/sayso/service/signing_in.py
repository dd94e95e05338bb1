"""Signing people in to the inbox: by a one-time link, a token, or their provider's word. Never by a password."""

from sayso.config.sign_in import Oidc
from sayso.core import limits, roles
from sayso.core.errors import Forbidden, InvalidInput
from sayso.core.roles import Actor, Permission, Role
from sayso.identity import principals, sign_ins
from sayso.identity.claims import Claimed
from sayso.identity.principals import Details
from sayso.identity.sign_ins import Pass
from sayso.service import people, records
from sayso.service.context import Service
from sayso.store import tables
from sayso.store.transaction import Row, Transaction

_PROVIDER = Actor(roles.SAYSO, frozenset())


def link(service: Service, actor: Actor, request_id: str | None = None, person: str | None = None) -> str:
    """A link that signs the actor in once, or another `person` to whom an admin will hand it."""
    if person is not None:
        service.require(actor, Permission.MANAGE)
        return mail_link(service, person, request_id, actor.name)
    _require_person(service, actor)
    with service.change() as transaction:
        transaction.log("link.created", actor.name)
        to = Pass(actor.name, actor.token, _session_lifetime(service))
        return _url(service, transaction, to, request_id, limits.SIGN_IN_LINK_LIFETIME)


def mail_link(service: Service, name: str, request_id: str | None = None, by: str = roles.SAYSO) -> str:
    """A link that travels. Scanners open such links and run their scripts, so it takes a press of a button."""
    with service.change() as transaction:
        person = principals.get(transaction, name)
        if person.role == Role.AGENT:
            raise InvalidInput(f"{person.name} is an agent, and only people sign in.")
        transaction.log("link.created", by, principal=person.name)
        to = Pass(person.name, None, _session_lifetime(service))
        return _url(service, transaction, to, request_id, limits.SENT_LINK_LIFETIME) + ".sent"


def _url(service: Service, transaction: Transaction, to: Pass, request_id: str | None, seconds: float) -> str:
    """The secret is in the fragment, which no server or proxy is sent."""
    card = "" if request_id is None else f"?request={records.get(transaction, request_id).id}"
    return f"{service.url}/sign-in{card}#{sign_ins.issue_link(transaction, to, seconds)}"


def _session_lifetime(service: Service) -> float:
    return limits.PROVIDER_SESSION_LIFETIME if service.settings().sign_in.oidc else limits.SESSION_LIFETIME


def sign_in(service: Service, secret: str) -> sign_ins.Session:
    """With the secret of a one-time link, or with a person's token."""
    by_token = None
    if not secret.startswith(sign_ins.LINK_PREFIX):
        _require_person(service, person := service.authenticate(secret))
        by_token = Pass(person.name, person.token)
    with service.change() as transaction:
        on = by_token or sign_ins.use_link(transaction, secret)
        transaction.log("person.signed_in", on.person)
        return sign_ins.open_session(transaction, on)


def link_from_provider(service: Service, oidc: Oidc, claimed: Claimed, request_id: str | None) -> str:
    """The provider has vouched for someone. Their groups, and their role if it gives roles, become its own."""
    with service.change() as transaction:
        person = _match(transaction, oidc, claimed)
        if person and person.removed_at is None:
            person = _follow(transaction, oidc, claimed, person)
        elif person is None and claimed.role:
            person = _enrol(transaction, claimed, claimed.role)
        else:
            person = None
        if person:
            to = Pass(person.name, None, limits.PROVIDER_SESSION_LIFETIME)
            return _url(service, transaction, to, request_id, limits.SIGN_IN_LINK_LIFETIME)
        transaction.log("attempt.refused", roles.SAYSO, attempt="sign_in", subject=claimed.subject)
    raise Forbidden(f"{claimed.names[0]} has no role in Sayso. Ask an admin for one.")


def _match(transaction: Transaction, oidc: Oidc, claimed: Claimed) -> Row | None:
    """By the provider's own id; the first time, by an address that it has verified. Never by a name."""
    everyone = tables.principals.select()
    if known := transaction.first(everyone.where(tables.principals.c.subject == claimed.subject)):
        return known
    if not claimed.verified_email or (oidc.roles and claimed.role is None):
        return None
    if (known := principals.by_email(transaction, claimed.verified_email)) and known.subject is None:
        return principals.update(transaction, known, subject=claimed.subject)
    removed = transaction.all(everyone.where(tables.principals.c.removed_at.is_not(None)))
    return next(
        (each for each in removed if (each.email or "").casefold() == claimed.verified_email.casefold()), None
    )


def _follow(transaction: Transaction, oidc: Oidc, claimed: Claimed, person: Row) -> Row | None:
    if oidc.roles and claimed.role is None:
        people.dismiss(transaction, _PROVIDER, person)
        # The provider took the role away, so it can also give it back.
        principals.update(transaction, person, subject=None, email=None)
        return None
    role = claimed.role or Role(person.role)
    groups = claimed.groups if claimed.groups is not None or not oidc.roles else []
    details = Details(role, [] if role == Role.AUDITOR else groups, claimed.verified_email)
    return people.apply(transaction, _PROVIDER, person, details)


def _enrol(transaction: Transaction, claimed: Claimed, role: Role) -> Row:
    name = next(
        name
        for name in claimed.names
        if not (principals.is_reserved(name) or principals.find(transaction, name))
    )
    person = principals.update(transaction, principals.add(transaction, name, role), subject=claimed.subject)
    details = Details(role, [] if role == Role.AUDITOR else claimed.groups, claimed.verified_email)
    return people.apply(transaction, _PROVIDER, person, details, "person.added")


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
