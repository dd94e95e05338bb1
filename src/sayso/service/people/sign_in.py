"""Signing people in to the inbox: by a one-time link, a token, or their provider's word. Never by a password."""

from sayso.config.sign_in import Oidc
from sayso.core import limits, roles
from sayso.core.errors import Forbidden, InvalidInput
from sayso.core.roles import Actor, Permission, Role
from sayso.service.context import Service
from sayso.service.controls import review
from sayso.service.people import accounts, directory, sessions
from sayso.service.people.directory import Details
from sayso.service.people.oidc_claims import Claimed
from sayso.service.people.sessions import Pass
from sayso.service.requests import records
from sayso.store import people
from sayso.store.people import Principal
from sayso.store.transaction import Transaction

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
        person = directory.get(transaction, name)
        if person.role == Role.AGENT:
            raise InvalidInput(f"{person.name} is an agent, and only people sign in.")
        transaction.log("link.created", by, principal=person.name)
        to = Pass(person.name, None, _session_lifetime(service))
        return _url(service, transaction, to, request_id, limits.SENT_LINK_LIFETIME) + ".sent"


def _url(service: Service, transaction: Transaction, to: Pass, request_id: str | None, seconds: float) -> str:
    """The secret is in the fragment, which no server or proxy is sent."""
    card = "" if request_id is None else f"?request={records.get(transaction, request_id).id}"
    return f"{service.url}/sign-in{card}#{sessions.issue_link(transaction, to, seconds)}"


def _session_lifetime(service: Service) -> float:
    return limits.PROVIDER_SESSION_LIFETIME if service.settings().sign_in.oidc else limits.SESSION_LIFETIME


def sign_in(service: Service, secret: str) -> sessions.Session:
    """With the secret of a one-time link, or with a person's token."""
    by_token = None
    if not secret.startswith(sessions.LINK_PREFIX):
        _require_person(service, person := service.authenticate(secret))
        by_token = Pass(person.name, person.token)
    with service.change() as transaction:
        on = by_token or sessions.use_link(transaction, secret)
        transaction.log("person.signed_in", on.person)
        return sessions.open_session(transaction, on)


def link_from_provider(service: Service, oidc: Oidc, claimed: Claimed, request_id: str | None) -> str:
    """The provider has vouched for someone. Their groups, and their role if it gives roles, become its own."""
    with review.changing_controls(service) as transaction:
        person = _recognise(transaction, oidc, claimed)
        if isinstance(person, str):
            transaction.log("attempt.refused", roles.SAYSO, attempt="sign_in", subject=claimed.subject)
        else:
            to = Pass(person.name, None, limits.PROVIDER_SESSION_LIFETIME)
            return _url(service, transaction, to, request_id, limits.SIGN_IN_LINK_LIFETIME)
    raise Forbidden(person)


def _recognise(transaction: Transaction, oidc: Oidc, claimed: Claimed) -> Principal | str:
    """The person, or why not. Nobody gets a second name, with which they could pass a bar or vote twice."""
    no_role = f"{claimed.names[0]} has no role in Sayso. Ask an admin for one."
    everyone = people.principals(transaction).values()
    known = next((each for each in everyone if each.subject == claimed.subject), None)
    if oidc.roles and claimed.role is None:
        if known and known.removed_at is None:
            accounts.remove_with_agents(transaction, _PROVIDER, known)
        return no_role
    if known is None and claimed.verified_email:
        known = directory.by_email(transaction, claimed.verified_email)
        known = known if known and known.subject is None else None
    is_new = False
    if known is None:
        if claimed.role is None:
            return no_role
        taken = {text.casefold() for each in everyone for text in (each.name, each.email) if text}
        if clash := next(
            (name for name in (claimed.names[0], claimed.email) if name and name.casefold() in taken), None
        ):
            return f"Sayso already knows a {clash}, and the provider does not show that you are them. Ask an admin."
        known, is_new = directory.add(transaction, claimed.names[0], claimed.role), True
    elif known.removed_at is not None:
        if (
            known.removed_by != roles.SAYSO or claimed.role is None
        ):  # The provider can undo only its own removal.
            return no_role
        known, is_new = directory.add(transaction, known.name, claimed.role), True
    role = claimed.role or known.role
    groups = [] if role == Role.AUDITOR or (claimed.groups is None and oidc.roles) else claimed.groups
    known = known._replace(subject=claimed.subject)
    return accounts.apply(
        transaction, _PROVIDER, known, Details(role, groups, claimed.verified_email), is_new
    )


def signed_in(service: Service, cookie: str, key: str | None) -> Actor:
    with service.peek() as snapshot:
        return sessions.holder(snapshot, cookie, key, service.clock())


def sign_out(service: Service, person: Actor, cookie: str) -> None:
    with service.change() as transaction:
        sessions.close_session(transaction, cookie)
        transaction.log("person.signed_out", person.name)


def _require_person(service: Service, actor: Actor) -> None:
    service.require(actor, Permission.VIEW)
    if actor.name == roles.HOME:
        raise Forbidden("Only a person can sign in. Run `sayso open` in a terminal.")
