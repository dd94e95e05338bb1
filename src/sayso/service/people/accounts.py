"""An admin's use cases for people and agents, and everyone's for tokens."""

from collections.abc import Sequence

from sayso.core import limits, roles, times
from sayso.core.call import digest_of
from sayso.core.errors import Conflict, Forbidden, InvalidInput, NotFound
from sayso.core.jsontext import Object
from sayso.core.roles import Actor, Method, Permission, Role
from sayso.service.context import Service
from sayso.service.controls import review
from sayso.service.governance import changes, terms
from sayso.service.governance.changes import Outcome
from sayso.service.governance.operations import Operation
from sayso.service.people import credentials, directory, mail_codes, ownership, proofs, sessions, sign_in
from sayso.service.people.directory import Details
from sayso.service.requests import cards
from sayso.service.wakeups import KEYS, PEOPLE
from sayso.store import passkeys, people
from sayso.store.passkeys import Passkey
from sayso.store.people import Principal, Token
from sayso.store.transaction import Snapshot


def list_all(service: Service, actor: Actor) -> list[Object]:
    service.require(actor, Permission.AUDIT, "see people and agents")
    with service.read() as snapshot:
        tokens, keys = people.live_tokens(snapshot, snapshot.now), passkeys.every(snapshot)
        return [describe(snapshot, known, tokens, keys) for known in directory.present(snapshot)]


def add(service: Service, actor: Actor, name: str, role: Role, details: Details) -> Object:
    outcome = changes.make(service, actor, _operation("add_person", name, details._replace(role=role)))
    return _answer(service, outcome, name)


def change(
    service: Service, actor: Actor, name: str, details: Details, revision: str | None = None
) -> Object:
    """Anyone can name their own Slack account. An address is an admin's to give, since a provider goes by it."""
    is_own = _is_self(actor, name)
    permission = (
        Permission.VIEW if is_own and details._replace(slack_id=None) == Details() else Permission.MANAGE
    )

    def check(snapshot: Snapshot) -> None:
        _check_revision(snapshot, name, revision)
        if is_own and details.role not in (None, Role.ADMIN):
            raise Conflict("You would lock yourself out. Ask another admin to change your role.")
        known = directory.get(snapshot, name)
        if is_own and (
            details.email not in (None, known.email) or details.slack_id not in (None, known.slack_id)
        ):
            _check_may_add_own(snapshot, actor)

    outcome = changes.make(service, actor, _operation("change_person", name, details), permission, check)
    return _answer(service, outcome, name)


def remove(service: Service, actor: Actor, name: str, revision: str | None = None) -> Object:
    def check(snapshot: Snapshot) -> None:
        _check_revision(snapshot, name, revision)
        if _is_self(actor, name):
            raise Conflict("You would lock yourself out. Ask another admin to remove you.")

    outcome = changes.make(service, actor, _operation("remove_person", name), check=check)
    return {"removed": outcome.result or [], **_answer(service, outcome)}


def sign_out(service: Service, actor: Actor, name: str) -> None:
    service.require(actor, Permission.MANAGE, "sign others out")
    with service.change() as transaction:
        known = directory.get(transaction, name)
        people.end_sign_ins(transaction, known.name)
        transaction.log("person.signed_out", actor.name, principal=known.name)
        transaction.topics.add(PEOPLE)


def create_token(
    service: Service,
    actor: Actor,
    name: str,
    role: Role,
    details: Details,
    seconds: int | None = None,
    servers: Sequence[str] = (),
    revision: str | None = None,
    is_for_a_relay: bool = False,
) -> Object:
    """Under governance the token is returned all the same, and works once the request is approved."""
    if servers and role != Role.AGENT:
        raise InvalidInput("Only an agent's key can be limited to servers.")
    is_own, is_plain = _is_self(actor, name), not any(details._replace(role=None)) and not servers
    if is_own and actor.token:  # A token must not be a way round its own expiry.
        with service.peek() as snapshot:
            parent = people.token(snapshot, actor.token)
        if parent and parent.expires_at:
            left = max(1, int(parent.expires_at - service.clock()))
            seconds = min(seconds or left, left)
    if (
        is_own and actor.credential.method is Method.PROVIDER
    ):  # nor round the provider's say on who is still there
        seconds = min(seconds or limits.PROVIDER_TOKEN_LIFETIME, limits.PROVIDER_TOKEN_LIFETIME)

    def check(snapshot: Snapshot) -> None:
        _check_revision(snapshot, name, revision)
        if is_own:
            _check_may_add_own(snapshot, actor)

    secret = credentials.new_token(role)
    operation = _operation(
        "create_token", name, details._replace(role=role), seconds=seconds, servers=list(servers)
    )
    outcome = changes.make(
        service,
        actor,
        operation._replace(material={"token": credentials.hashed(secret)}),
        Permission.VIEW if is_own and is_plain else Permission.MANAGE,
        check,
        # It can read the keys in the home anyway, and a relay cannot wait for people.
        is_exempt=is_for_a_relay and is_plain and (actor.name, role) == (roles.HOME, Role.AGENT),
    )
    return {"token": secret, **_answer(service, outcome)}


def create_link(
    service: Service, actor: Actor, name: str, request_id: str | None = None, revision: str | None = None
) -> Object:
    """For an admin to hand over. Scanners open such links and run their scripts, so it takes a press of a button."""
    if _is_self(actor, name):
        return {"url": sign_in.link(service, actor, request_id), **_answer(service, Outcome())}
    if name.casefold() == roles.OWNER:
        return {
            "url": None,
            **_answer(service, changes.make(service, actor, _operation("reset_owner", roles.OWNER))),
        }

    def check(snapshot: Snapshot) -> None:
        _check_revision(snapshot, name, revision)
        if (known := directory.get(snapshot, name)).role == Role.AGENT:
            raise InvalidInput(f"{known.name} is an agent, and only people sign in.")

    service.require(actor, Permission.MANAGE, "make links for others")
    with service.peek() as snapshot:
        page, secret = sign_in.page_for(snapshot, request_id), sessions.new_link()
    material = {"link": credentials.hashed(secret), "lifetime": int(sign_in.session_lifetime(service))}
    outcome = changes.make(service, actor, Operation("create_link", {"name": name}, material), check=check)
    return {"url": f"{service.url}{page}#{secret}.sent", **_answer(service, outcome)}


def confirm_reset(service: Service, actor: Actor, name: str, revision: str | None = None) -> None:
    service.require(actor, Permission.MANAGE, "confirm a reset")
    with proofs.signing(service, actor) as actor, review.changing_controls(service) as transaction:
        credentials.check(transaction, actor, Permission.MANAGE, transaction.now)
        proofs.begin(transaction, actor)
        _check_revision(transaction, name, revision)
        known, governance = directory.get(transaction, name), terms.in_force(transaction)
        if refusal := ownership.confirmation_refusal(transaction, actor.name, known):
            raise refusal
        ownership.confirm(transaction, actor.name, known)
        is_needed = bool(governance and governance.routing.needs_passkey)
        proofs.sign(service, transaction, actor, "reset.confirmed", is_needed=is_needed)


def revoke_token(service: Service, actor: Actor, token_id: str) -> str:
    """Returns whose it was. Anyone can revoke their own, and governance never delays it."""

    def find(snapshot: Snapshot) -> Token | None:
        live = people.live_tokens(snapshot, service.clock())
        return next(
            (each for each in live if each.hash[: credentials.ID_CHARS] == token_id.strip().lower()), None
        )

    with service.peek() as snapshot:
        token = find(snapshot)
    permission = Permission.VIEW if token and token.principal == actor.name else Permission.MANAGE
    service.require(actor, permission, "revoke the tokens of others")
    with review.changing_controls(service) as transaction:
        credentials.check(transaction, actor, permission, transaction.now)
        if (token := find(transaction)) is None:
            raise NotFound(f"No token in force has the id {token_id[:40]!r}. `sayso token list` shows them.")
        credentials.revoke(transaction, token, actor.name)
        check_an_admin_remains(service, transaction, actor, token.principal)
        transaction.topics.update((PEOPLE, KEYS))
        return token.principal


def check_an_admin_remains(service: Service, snapshot: Snapshot, actor: Actor, loser: str) -> None:
    """After `loser` has lost a credential. Whoever acts through the home can always come back that way."""
    admins = [each for each in directory.present(snapshot) if each.role is Role.ADMIN]
    if actor.name in roles.BUILT_IN or all(each.name != loser for each in admins):
        return
    holders = {each.principal for each in people.live_tokens(snapshot, snapshot.now)}
    holders |= passkeys.holders(snapshot)
    has_provider, has_mail = service.settings().sign_in.oidc, mail_codes.channel(service)
    if not any(
        each.name in holders or (each.subject and has_provider) or (each.email and has_mail)
        for each in admins
    ):
        raise Conflict("After this, no admin could sign in. Make another token or a passkey first.")


def _is_self(actor: Actor, name: str) -> bool:
    return actor.name not in roles.BUILT_IN and name.strip().casefold() == actor.name.casefold()


def _check_may_add_own(snapshot: Snapshot, actor: Actor) -> None:
    if actor.credential.method is Method.MAIL and passkeys.of_person(snapshot, actor.name):
        raise Forbidden(
            "You have a passkey, so your mail alone cannot give you a new credential. Sign in with it."
        )


def _operation(tool: str, name: str, details: Details | None = None, **more: object) -> Operation:
    given = {key: value for key, value in (details or Details())._asdict().items() if value is not None}
    return Operation(tool, {"name": name, **given, **{key: value for key, value in more.items() if value}})


def _revision_of(known: Principal) -> str:
    return digest_of([repr(known._replace(groups=frozenset())), sorted(known.groups)])[:16]


def _check_revision(snapshot: Snapshot, name: str, revision: str | None) -> None:
    known = directory.find(snapshot, name)
    if revision is not None and (known is None or _revision_of(known) != revision):
        raise Conflict(
            f"{name} has been changed or removed since you looked. Nothing was done: reload the page."
        )


def _answer(service: Service, outcome: Outcome, name: str | None = None) -> Object:
    with service.read() as snapshot:
        answer = {
            "held": outcome.held and cards.summary_of(snapshot, outcome.held),
            "has_reset": outcome.has_reset,
        }
        if outcome.held or name is None or (known := directory.find(snapshot, name)) is None:
            return answer
        return answer | describe(
            snapshot, known, people.live_tokens(snapshot, snapshot.now), passkeys.every(snapshot)
        )


def describe(
    snapshot: Snapshot, known: Principal, tokens: Sequence[Token], keys: Sequence[Passkey]
) -> Object:
    held_until = ownership.held_until(snapshot, known.name)
    return {
        **{name: getattr(known, name) for name in ("name", "role", "email", "slack_id", "works_for")},
        "groups": sorted(known.groups),
        "revision": _revision_of(known),
        "uses_provider": known.subject is not None,
        "has_credentials": known.issued_at is not None,
        "reset": held_until and {"by": known.issued_by, "held_until": times.iso(held_until)},
        "passkeys": [
            describe_passkey(each) for each in keys if each.person == known.name and not each.removed_at
        ],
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


def describe_passkey(passkey: Passkey) -> Object:
    return {
        **{name: getattr(passkey, name) for name in ("id", "person", "label", "site")},
        "created_at": times.iso(passkey.created_at),
        "removed_at": passkey.removed_at and times.iso(passkey.removed_at),
    }
