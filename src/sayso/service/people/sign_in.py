"""Signing people in by a passkey, a link, a mailed code, a token or their provider. Never by a password."""

import secrets
from collections.abc import Callable

from sayso.config.sign_in import Oidc
from sayso.core import limits, roles
from sayso.core.errors import Forbidden
from sayso.core.jsontext import Object
from sayso.core.roles import Actor, Credential, Method, Permission, Role
from sayso.service.context import Service
from sayso.service.controls import review
from sayso.service.governance import terms
from sayso.service.people import credentials, directory, members, ownership, proofs, sessions
from sayso.service.people.credentials import hashed
from sayso.service.people.directory import Details
from sayso.service.people.oidc_claims import Claimed
from sayso.service.people.sessions import Pass, Session
from sayso.service.requests import records
from sayso.store import ceremonies, passkeys, people
from sayso.store.ceremonies import Purpose
from sayso.store.people import Principal
from sayso.store.transaction import Snapshot, Transaction


def link(service: Service, actor: Actor, request_id: str | None = None) -> str:
    """A link that signs the actor in once."""
    _require_person(service, actor)
    with service.change() as transaction:
        credentials.check(transaction, actor, Permission.VIEW, transaction.now)
        transaction.log("link.created", actor.name)
        to = Pass(actor.name, actor.credential, actor.token, session_lifetime(service))
        return _url(service, transaction, to, request_id)


def _url(service: Service, transaction: Transaction, to: Pass, request_id: str | None) -> str:
    sessions.keep_link(transaction, hashed(secret := sessions.new_link()), to, limits.SIGN_IN_LINK_LIFETIME)
    site = proofs.url_for(service, bool(passkeys.of_person(transaction, to.person)))
    return f"{site}{page_for(transaction, request_id)}#{secret}"


def page_for(snapshot: Snapshot, request_id: str | None) -> str:
    """A secret goes into its fragment, which no server or proxy is sent."""
    return "/sign-in" if request_id is None else f"/sign-in?request={records.get(snapshot, request_id).id}"


def session_lifetime(service: Service) -> float:
    return limits.PROVIDER_SESSION_LIFETIME if service.settings().sign_in.oidc else limits.SESSION_LIFETIME


def sign_in(service: Service, secret: str, browser: str = "") -> Session:
    """With the secret of a one-time link, or with a person's token."""
    if secret.startswith(sessions.LINK_PREFIX):
        return open_session(service, lambda transaction: sessions.use_link(transaction, secret), browser)
    _require_person(service, person := service.authenticate(secret))
    return open_session(service, lambda _: Pass(person.name, person.credential, person.token), browser)


class _IsFirst(Exception):
    """Their first credential changes what is known of them, which needs the controls."""


def open_session(service: Service, admit: Callable[[Transaction], Pass], browser: str) -> Session:
    def work(transaction: Transaction) -> Session:
        on = admit(transaction)
        if (known := people.principals(transaction).get(on.person)) and known.issued_at is None:
            if not transaction.is_exclusive:
                raise _IsFirst
            ownership.note_first(transaction, known, on.credential.made_by)
            terms.update(transaction)
        transaction.log("person.signed_in", on.person, credential={"method": on.credential.method})
        return sessions.open_session(transaction, on, browser)

    try:
        with service.change() as transaction:
            return work(transaction)
    except _IsFirst:
        with review.changing_controls(service) as transaction:
            return work(transaction)


def passkey_options(service: Service) -> Object:
    site, seed = proofs.required_site(service), secrets.token_hex(32)
    with service.change() as transaction:
        ceremonies.add(transaction, hashed(seed), Purpose.SIGN_IN, None, limits.CHALLENGE_LIFETIME)
    return proofs.options(site, seed, _challenge(seed), [])


def _challenge(seed: str) -> bytes:
    """Longer than a decision's, so that nobody can be made to sign one by signing in."""
    return f"sign in {hashed(seed)}".encode()


def with_passkey(service: Service, seed: str, assertion: str, browser: str = "") -> Session:
    site, oidc = proofs.required_site(service), service.settings().sign_in.oidc

    def admit(transaction: Transaction) -> Pass:
        passkey, _ = proofs.check(transaction, site, assertion, _challenge(seed))
        known = people.principals(transaction).get(passkey.person)
        if oidc and known and known.subject:  # Otherwise it would outlast their place at the provider.
            raise Forbidden(f"{known.name} signs in with {oidc.label}. Their passkey signs decisions.")
        return Pass(passkey.person, Credential(Method.PASSKEY, passkey.id, passkey.person))

    with service.change() as transaction:
        is_fresh = ceremonies.take(transaction, hashed(seed), Purpose.SIGN_IN) is not None
    try:
        if not is_fresh:
            raise proofs.Refused("its challenge has been used, or has expired")
        return open_session(service, admit, browser)
    except proofs.Refused as refusal:
        with service.change() as transaction:
            transaction.log("attempt.refused", roles.SAYSO, attempt="sign_in", reason=str(refusal))
        raise


def link_from_provider(service: Service, oidc: Oidc, claimed: Claimed, request_id: str | None) -> str:
    """The provider has vouched for someone. Their groups, and their role if it gives roles, become its own."""
    with review.changing_controls(service) as transaction:
        person = recognise(transaction, oidc, claimed)
        if isinstance(person, str):
            transaction.log("attempt.refused", roles.SAYSO, attempt="sign_in", subject=claimed.subject)
        else:
            vouched = Credential(Method.PROVIDER, made_by=roles.SAYSO)
            to = Pass(person.name, vouched, None, limits.PROVIDER_SESSION_LIFETIME)
            return _url(service, transaction, to, request_id)
    raise Forbidden(person)


def recognise(transaction: Transaction, oidc: Oidc, claimed: Claimed) -> Principal | str:
    """The person, or why not. Nobody gets a second name, with which they could pass a bar or vote twice."""
    no_role = f"{claimed.names[0]} has no role in Sayso. Ask an admin for one."
    everyone = people.principals(transaction).values()
    known = next((each for each in everyone if each.subject == claimed.subject), None)
    if claimed.has_too_many_groups:
        return (
            f"The provider did not say which groups {claimed.names[0]} is in, as there are too many. "
            "Nothing was changed. Ask an admin to have it send only the groups that are assigned to Sayso."
        )
    if oidc.roles and claimed.role is None:
        if known and known.removed_at is None:
            members.remove(transaction, roles.SAYSO, known)
        return no_role
    if known is None and claimed.verified_email:
        known = directory.by_email(transaction, claimed.verified_email)
        known = known if known and known.subject is None else None
    if known is None:
        if claimed.role is None:
            return no_role
        taken = {text.casefold() for each in everyone for text in (each.name, each.email) if text}
        if clash := next(
            (name for name in (claimed.names[0], claimed.email) if name and name.casefold() in taken), None
        ):
            return f"Sayso already knows a {clash}, and the provider does not show that you are them. Ask an admin."
    # The provider can undo only its own removal.
    elif known.removed_at is not None and (known.removed_by != roles.SAYSO or claimed.role is None):
        return no_role
    role = claimed.role or (known.role if known else Role.APPROVER)
    groups = [] if role == Role.AUDITOR or (claimed.groups is None and oidc.roles) else claimed.groups
    email = claimed.verified_email
    if known and email and directory.other_with_email(transaction, known, email):
        email = None
    if known is None or known.removed_at is not None:
        name = known.name if known else claimed.names[0]
        known = members.add(transaction, roles.SAYSO, name, role, Details(role, groups, email))
    else:
        known = members.change(transaction, roles.SAYSO, known, Details(role, groups, email))
    terms.update(transaction)
    return people.put(transaction, known._replace(subject=claimed.subject))


def signed_in(service: Service, cookie: str, key: str | None) -> Actor:
    with service.peek() as snapshot:
        return sessions.holder(snapshot, cookie, key, service.clock())


def sign_out(service: Service, person: Actor) -> None:
    with service.change() as transaction:
        people.end_sign_in(transaction, person.session or "")
        transaction.log("person.signed_out", person.name)


def _require_person(service: Service, actor: Actor) -> None:
    service.require(actor, Permission.VIEW)
    if actor.name == roles.HOME:
        raise Forbidden("Only a person can sign in. Run `sayso open` in a terminal.")
