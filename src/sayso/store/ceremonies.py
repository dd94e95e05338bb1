"""What a browser has begun and can finish once: a passkey's challenge, or a sign-in by mail."""

from enum import StrEnum
from typing import NamedTuple

from sayso.store.sql import insert
from sayso.store.transaction import Snapshot, Transaction


class Purpose(StrEnum):
    SIGN = "sign"
    ENROL = "enrol"
    SIGN_IN = "sign_in"
    MAIL = "mail"


class Ceremony(NamedTuple):
    hash: str
    """Of a secret that the browser holds."""
    purpose: str
    person: str | None
    code_hash: str | None
    tries: int
    expires_at: float


_COLUMNS = ", ".join(Ceremony._fields)
_LIVE = "hash = :hash AND purpose = :purpose AND expires_at > :now"


def add(
    transaction: Transaction, secret_hash: str, purpose: Purpose, person: str | None, seconds: float
) -> None:
    ceremony = Ceremony(secret_hash, purpose, person, None, 0, transaction.now + seconds)
    transaction.write("DELETE FROM ceremonies WHERE expires_at <= :now", now=transaction.now)
    transaction.write(insert("ceremonies", Ceremony._fields), **ceremony._asdict())


def take(transaction: Transaction, secret_hash: str, purpose: Purpose) -> Ceremony | None:
    sql = f"DELETE FROM ceremonies WHERE {_LIVE} RETURNING {_COLUMNS}"
    row = transaction.first(sql, hash=secret_hash, purpose=purpose, now=transaction.now)
    return Ceremony._make(row) if row else None


def count_try(transaction: Transaction, secret_hash: str, most: int) -> Ceremony | None:
    sql = f"UPDATE ceremonies SET tries = tries + 1 WHERE {_LIVE} AND tries < :most RETURNING {_COLUMNS}"
    row = transaction.first(sql, hash=secret_hash, purpose=Purpose.MAIL, now=transaction.now, most=most)
    return Ceremony._make(row) if row else None


def set_code(transaction: Transaction, secret_hash: str, code_hash: str) -> bool:
    sql = f"UPDATE ceremonies SET code_hash = :code WHERE {_LIVE} RETURNING 1"
    now = transaction.now
    return bool(transaction.all(sql, hash=secret_hash, purpose=Purpose.MAIL, now=now, code=code_hash))


def codes_of(snapshot: Snapshot, person: str) -> int:
    sql = (
        "SELECT count(*) FROM ceremonies WHERE person = :person AND purpose = :purpose AND expires_at > :now"
    )
    return int(snapshot.value(sql, person=person, purpose=Purpose.MAIL, now=snapshot.now))
