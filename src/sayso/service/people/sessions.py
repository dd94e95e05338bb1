"""One-time links and browser sessions. Only hashes are stored.

A session has two secrets. Its cookie lets a browser read. Its key, which the page keeps in its origin's
storage and which no page is ever sent again, is needed as well to change anything. That stops forged
requests, and it makes a leaked cookie unable to decide: browsers send a cookie to every port of its host,
so any other server on loopback may see it.
"""

import secrets
from typing import NamedTuple

from sayso.core import limits
from sayso.core.errors import Unauthenticated
from sayso.core.roles import Actor, Credential, Method
from sayso.service.people.credentials import SIGNED_OUT, actor_named, hashed, holder_of
from sayso.store import people
from sayso.store.people import SignIn
from sayso.store.transaction import Snapshot, Transaction

LINK_PREFIX = "sayso_link_"


class Session(NamedTuple):
    cookie: str
    key: str


class Pass(NamedTuple):
    """What a session is opened on."""

    person: str
    credential: Credential
    token: str | None = None
    lifetime: float = limits.SESSION_LIFETIME


def new_link() -> str:
    return LINK_PREFIX + secrets.token_hex(24)


def keep_link(transaction: Transaction, link_hash: str, to: Pass, seconds: float) -> None:
    _store(transaction, link_hash, to, None, seconds, None)


def use_link(transaction: Transaction, secret: str) -> Pass:
    link = people.take_link(transaction, hashed(secret))
    if link is None:
        raise Unauthenticated(
            "This link has been used, or has expired. Sign in another way, or get a new link."
        )
    actor = _actor_of(transaction, link, transaction.now)
    return Pass(link.person, actor.credential, link.token, link.lifetime or limits.SESSION_LIFETIME)


def open_session(transaction: Transaction, on: Pass, browser: str) -> Session:
    session = Session(secrets.token_hex(32), secrets.token_hex(32))
    _store(transaction, hashed(session.cookie), on, hashed(session.key), on.lifetime, browser)
    return session


def holder(snapshot: Snapshot, cookie: str, key: str | None, now: float) -> Actor:
    """`key` is None for a request that only reads."""
    session = people.sign_in(snapshot, hashed(cookie), now)
    if not (session and session.key_hash and (key is None or hashed(key) == session.key_hash)):
        raise Unauthenticated(SIGNED_OUT)
    return _actor_of(snapshot, session, now)._replace(session=session.hash)


def _actor_of(snapshot: Snapshot, sign_in: SignIn, now: float) -> Actor:
    if sign_in.token:
        return holder_of(snapshot, sign_in.token, now)
    if (actor := actor_named(snapshot, sign_in.person)) is None:
        raise Unauthenticated(SIGNED_OUT)
    return actor._replace(
        credential=Credential(Method(sign_in.method), sign_in.credential_id, sign_in.made_by)
    )


def _store(
    transaction: Transaction,
    secret_hash: str,
    on: Pass,
    key_hash: str | None,
    seconds: float,
    browser: str | None,
) -> None:
    now = transaction.now
    row = SignIn(
        secret_hash, on.person, on.token, on.lifetime, key_hash, now + seconds, *on.credential, browser, now
    )
    people.add_sign_in(transaction, row)
