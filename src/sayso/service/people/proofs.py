"""Has a person sign an entry of the log with their passkey.

A use case does all its work, and then calls `sign`. The first time, that rolls it back and sends the browser a
challenge made of the entry. The second time it checks the answer, and puts it into the entry.
"""

import base64
import hashlib
import hmac
import ipaddress
import secrets
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple, Unpack
from urllib.parse import urlsplit

from sayso.audit import assertions, entries
from sayso.core import jsontext, limits, roles
from sayso.core.errors import Conflict, Forbidden, InvalidInput, PasskeyNeeded, Unverified
from sayso.core.events import Details, Name
from sayso.core.jsontext import Object
from sayso.core.roles import Actor, Signing
from sayso.service.context import Service
from sayso.service.people import ownership
from sayso.service.people.credentials import hashed
from sayso.store import ceremonies, passkeys
from sayso.store.ceremonies import Purpose
from sayso.store.passkeys import Passkey
from sayso.store.transaction import Transaction


class Site(NamedTuple):
    id: str
    origin: str


class Refused(Forbidden):
    def __init__(self, why: str) -> None:
        super().__init__(f"The passkey's signature is not accepted: {why}. Nothing was done.")


def site_of(service: Service) -> Site | None:
    """Browsers make passkeys for a name and not for an address, and over plain HTTP only for localhost."""
    url = urlsplit(service.url)
    host = url.hostname or ""
    if url.scheme == "http":
        is_local = host in ("127.0.0.1", "::1", "localhost") and service.owns_localhost
        return (
            Site("localhost", f"http://localhost{f':{url.port}' if url.port else ''}") if is_local else None
        )
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return Site(host, service.url)
    return None


def required_site(service: Service) -> Site:
    if site := site_of(service):
        return site
    raise Conflict(
        f"Passkeys do not work at {service.url}. They need https and a host name as `public_url`, "
        "or a port on localhost that no other program has."
    )


def url_for(service: Service, needs_passkey: bool) -> str:
    site = site_of(service) if needs_passkey else None
    return site.origin if site else service.url


def base64url(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


def options(site: Site, seed: str, challenge: bytes, allowed: list[Passkey]) -> Object:
    """`publicKey` is for `navigator.credentials.get`."""
    public_key = {
        "challenge": base64url(challenge),
        "rpId": site.id,
        "allowCredentials": [{"type": "public-key", "id": each.credential_id} for each in allowed],
        "userVerification": "required",
        "timeout": int(limits.CHALLENGE_LIFETIME * 1000),
    }
    return {"seed": seed, "origin": site.origin, "publicKey": public_key}


@contextmanager
def signing(service: Service, person: Actor, request_id: str | None = None) -> Iterator[Actor]:
    """Around the transactions of a use case that may call `sign`, with the actor that this yields."""
    seed = person.signing.seed if person.signing else secrets.token_hex(32)
    try:
        yield person if person.signing else person._replace(signing=Signing(seed))
    except PasskeyNeeded as needed:
        if needed.options:
            with service.change() as transaction:
                ceremonies.add(
                    transaction, hashed(seed), Purpose.SIGN, person.name, limits.CHALLENGE_LIFETIME
                )
        raise
    except Refused as refusal:
        with service.change() as transaction:
            ceremonies.take(transaction, hashed(seed), Purpose.SIGN)
            transaction.log(
                "attempt.refused", person.name, attempt="sign", request=request_id, reason=str(refusal)
            )
        raise


def has_answered(person: Actor) -> bool:
    return person.signing is not None and person.signing.assertion is not None


def begin(transaction: Transaction, person: Actor) -> None:
    """Before the work. It uses the challenge up, and has content salted as it was for the challenge."""
    assert person.signing
    seed, uses = person.signing.seed, Counter[bytes]()
    if has_answered(person):
        ceremony = ceremonies.take(transaction, hashed(seed), Purpose.SIGN)
        if ceremony is None or ceremony.person != person.name:
            raise Refused("its challenge has been used, has expired, or was not yours")

    def salt_for(text: bytes) -> bytes:
        uses[digest := hashlib.sha256(text).digest()] += 1
        return hmac.digest(seed.encode(), b"%d %s" % (uses[digest], digest), "sha256")[: entries.SALT_BYTES]

    transaction.salt_for = salt_for


def sign(
    service: Service,
    transaction: Transaction,
    person: Actor,
    *names: Name,
    is_needed: bool,
    **more: Unpack[Details],
) -> Details:
    """Completes the person's last entry with one of `names`, with their credential and any signature.

    `more` is signed too. Returns what the signature has added.
    """
    events = transaction.events
    found = [n for n, event in enumerate(events) if event.name in names and event.actor == person.name]
    if not found:
        assert not is_needed
        return {}
    event, signed = events[found[-1]], Details()
    if is_needed or has_answered(person):
        proof = _proof(service, transaction, person, event.name, event.details | more)
        signed = more | Details(proof=proof)
    credential = Details(credential=ownership.provenance(transaction, person))
    events[found[-1]] = event._replace(details=event.details | credential | signed)
    return signed


def _proof(
    service: Service, transaction: Transaction, person: Actor, name: str, details: Details
) -> dict[str, str]:
    assert person.signing
    site, (seed, assertion) = required_site(service), person.signing
    challenge = assertions.challenge(name, person.name, details, nonce := hashed(seed))
    new = details.get("passkey") if name == "passkey.enrolled" else None
    if assertion is not None:
        passkey, proof = check(transaction, site, assertion, challenge, person.name)
        if passkey.id == new:
            raise Refused("a new passkey cannot sign for itself")
        return {"passkey": passkey.id, "nonce": nonce, **proof}
    theirs = [
        each
        for each in passkeys.of_person(transaction, person.name)
        if each.site == site.id and each.id != new
    ]
    request_id = details.get("request")
    if person.name == roles.HOME:
        raise PasskeyNeeded("This needs a person's passkey. Do it in the inbox.")
    if not theirs:
        raise PasskeyNeeded(
            f"This needs a passkey, and {person.name} has none. Add one at {site.origin}/account"
        )
    if person.session is None:
        where = f"{site.origin}/requests/{request_id}" if request_id else site.origin
        raise PasskeyNeeded(
            f"This needs your passkey, so nothing was done. Do it at {where} "
            f"(`sayso open{f' {request_id}' if request_id else ''}` takes you there)."
        )
    raise PasskeyNeeded("This needs your passkey.", options(site, seed, challenge, theirs))


def check(
    transaction: Transaction, site: Site, assertion: str, challenge: bytes, person: str | None = None
) -> tuple[Passkey, dict[str, str]]:
    try:
        given = jsontext.parse(assertion.encode())
        credential_id, proof = given["id"], assertions.parts_of(given["response"])
        is_text = all(
            isinstance(each, str) and each.isprintable() for each in (credential_id, *proof.values())
        )
    except (InvalidInput, LookupError, TypeError, ValueError):
        is_text = False
    if not is_text:
        raise Refused("it is not one that a browser makes")
    passkey = passkeys.by_credential_id(transaction, credential_id)
    if passkey is None or passkey.site != site.id or person not in (None, passkey.person):
        raise Refused("Sayso does not know that passkey as yours")
    if passkey.removed_at is not None:
        raise Refused("that passkey has been removed")
    try:
        count = assertions.verify(
            proof, challenge, passkey.public_key, site.id, site.origin, passkey.sign_count
        )
    except Unverified as error:
        raise Refused(str(error)) from None
    passkeys.count_use(transaction, passkey, count)
    return passkey, proof
