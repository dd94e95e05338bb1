"""One-time links and browser sessions. Only hashes are stored.

A session has two secrets. Its cookie lets a browser read. Its key, which the page keeps in its origin's
storage and which no page is ever sent again, is needed as well to change anything. That stops forged
requests, and it makes a leaked cookie unable to decide: browsers send a cookie to every port of its host,
so any other server on loopback may see it.
"""

import secrets
from typing import NamedTuple

import sqlalchemy as sa

from sayso.core import limits
from sayso.core.errors import Unauthenticated
from sayso.core.roles import Actor
from sayso.identity.tokens import actor_named, hashed
from sayso.store.tables import sign_ins
from sayso.store.transaction import Snapshot, Transaction

LINK_PREFIX = "sayso_link_"


class Session(NamedTuple):
    cookie: str
    key: str


def issue_link(transaction: Transaction, person: str) -> str:
    secret = LINK_PREFIX + secrets.token_hex(24)
    _store(transaction, secret, person, None, limits.SIGN_IN_LINK_LIFETIME)
    return secret


def use_link(transaction: Transaction, secret: str) -> str:
    person = transaction.value(
        sign_ins.delete()
        .where(sign_ins.c.hash == hashed(secret), sign_ins.c.key_hash.is_(None))
        .where(sign_ins.c.expires_at > transaction.now)
        .returning(sign_ins.c.person)
    )
    if person is None:
        raise Unauthenticated("This link has been used, or has expired. Run `sayso open` for a new one.")
    return str(person)


def open_session(transaction: Transaction, person: str) -> Session:
    session = Session(secrets.token_hex(32), secrets.token_hex(32))
    _store(transaction, session.cookie, person, hashed(session.key), limits.SESSION_LIFETIME)
    return session


def close_session(transaction: Transaction, cookie: str) -> None:
    transaction.execute(sign_ins.delete().where(sign_ins.c.hash == hashed(cookie)))


def holder(snapshot: Snapshot, cookie: str, key: str | None, now: float) -> Actor:
    """`key` is None for a request that only reads."""
    session = snapshot.first(
        sa.select(sign_ins).where(sign_ins.c.hash == hashed(cookie), sign_ins.c.expires_at > now)
    )
    is_valid = session and session.key_hash and (key is None or hashed(key) == session.key_hash)
    if session and is_valid and (actor := actor_named(snapshot, session.person)):
        return actor
    raise Unauthenticated("You are signed out. Run `sayso open` to sign in again.")


def _store(transaction: Transaction, secret: str, person: str, key_hash: str | None, lifetime: float) -> None:
    transaction.execute(sign_ins.delete().where(sign_ins.c.expires_at <= transaction.now))
    transaction.execute(
        sign_ins.insert().values(
            hash=hashed(secret), person=person, key_hash=key_hash, expires_at=transaction.now + lifetime
        )
    )
