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
from sayso.core.roles import Actor
from sayso.service.people.credentials import actor_named, hashed, holder_of
from sayso.store import people
from sayso.store.people import SignIn
from sayso.store.transaction import Snapshot, Transaction

LINK_PREFIX = "sayso_link_"
_SIGNED_OUT = "You are signed out. Sign in again."


class Session(NamedTuple):
    cookie: str
    key: str


class Pass(NamedTuple):
    """What a session is opened on."""

    person: str
    token: str | None = None
    lifetime: float = limits.SESSION_LIFETIME


def issue_link(transaction: Transaction, to: Pass, seconds: float) -> str:
    secret = LINK_PREFIX + secrets.token_hex(24)
    _store(transaction, secret, to, None, seconds)
    return secret


def use_link(transaction: Transaction, secret: str) -> Pass:
    link = people.take_link(transaction, hashed(secret))
    if link is None:
        raise Unauthenticated(
            "This link has been used, or has expired. Sign in another way, or get a new link."
        )
    _actor_of(transaction, link, transaction.now)
    return Pass(link.person, link.token, link.lifetime or limits.SESSION_LIFETIME)


def open_session(transaction: Transaction, on: Pass) -> Session:
    session = Session(secrets.token_hex(32), secrets.token_hex(32))
    _store(transaction, session.cookie, on, hashed(session.key), on.lifetime)
    return session


def close_session(transaction: Transaction, cookie: str) -> None:
    people.end_sign_in(transaction, hashed(cookie))


def holder(snapshot: Snapshot, cookie: str, key: str | None, now: float) -> Actor:
    """`key` is None for a request that only reads."""
    session = people.sign_in(snapshot, hashed(cookie), now)
    if not (session and session.key_hash and (key is None or hashed(key) == session.key_hash)):
        raise Unauthenticated(_SIGNED_OUT)
    return _actor_of(snapshot, session, now)


def _actor_of(snapshot: Snapshot, sign_in: SignIn, now: float) -> Actor:
    actor = (
        holder_of(snapshot, sign_in.token, now) if sign_in.token else actor_named(snapshot, sign_in.person)
    )
    if actor is None:
        raise Unauthenticated(_SIGNED_OUT)
    return actor


def _store(transaction: Transaction, secret: str, on: Pass, key_hash: str | None, seconds: float) -> None:
    people.add_sign_in(transaction, SignIn(hashed(secret), *on, key_hash, transaction.now + seconds))
