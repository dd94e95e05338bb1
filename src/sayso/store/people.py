"""People and agents, their groups and tokens, whose changes need the controls lock; and their sign-ins."""

from collections.abc import Set
from typing import NamedTuple

from sayso.core.roles import Role
from sayso.store.sql import assignments, insert
from sayso.store.transaction import Snapshot, Transaction


class Principal(NamedTuple):
    name: str
    role: Role
    created_at: float
    email: str | None = None
    slack_id: str | None = None
    subject: str | None = None
    """A digest of who they are to the sign-in provider."""
    works_for: str | None = None
    removed_at: float | None = None
    """The name stays taken, since the log knows them by it."""
    removed_by: str | None = None
    issued_at: float | None = None
    """When they got their first credential, or were last reset. Every credential of theirs goes back to that."""
    issued_by: str | None = None
    hands: str | None = None
    """Who may have had a hand in that, through credentials that were then under a day old. Parted by spaces."""
    is_reset: bool = False
    confirmed_by: str | None = None
    email_by: str | None = None
    """Who gave Sayso that address."""
    slack_by: str | None = None
    groups: Set[str] = frozenset()


class Token(NamedTuple):
    hash: str
    principal: str
    created_by: str
    created_at: float
    expires_at: float | None
    servers: str | None
    """Globs, parted by spaces."""
    revoked_at: float | None = None


class SignIn(NamedTuple):
    """A one-time link, or the browser session that it becomes."""

    hash: str
    person: str
    token: str | None
    """The hash of the token that it came from, and ends with."""
    lifetime: float | None
    """Of the session that a link becomes."""
    key_hash: str | None
    """A session has a key, and a link has none."""
    expires_at: float
    method: str
    credential_id: str | None
    made_by: str | None
    browser: str | None
    created_at: float | None


_COLUMNS = Principal._fields[:-1]
_TOKENS = f"SELECT {', '.join(Token._fields)} FROM tokens"
_SIGN_IN = ", ".join(SignIn._fields)


def principals(snapshot: Snapshot) -> dict[str, Principal]:
    """By name, in the order of names. Those who were removed are among them."""

    def load() -> dict[str, Principal]:
        groups: dict[str, set[str]] = {}
        for name, group in snapshot.all("SELECT principal, group_key FROM memberships"):
            groups.setdefault(name, set()).add(group)
        rows = snapshot.all(f"SELECT {', '.join(_COLUMNS)} FROM principals ORDER BY folded_name")
        return {
            name: Principal._make((name, Role(role), *rest, frozenset(groups.get(name, ()))))
            for name, role, *rest in rows
        }

    return snapshot.cached("principals", load)


def put(transaction: Transaction, principal: Principal) -> Principal:
    assert transaction.is_exclusive
    sql = insert("principals", (*_COLUMNS, "folded_name"))
    sql += f" ON CONFLICT (name) DO UPDATE SET {assignments(_COLUMNS[1:])}"
    transaction.write(sql, **principal._asdict(), folded_name=principal.name.casefold())
    transaction.write("DELETE FROM memberships WHERE principal = :name", name=principal.name)
    rows = [{"principal": principal.name, "group_key": group} for group in principal.groups]
    transaction.write_many(insert("memberships", ("principal", "group_key")), rows)
    return principal


class _Unknown(Exception):
    """Keeps what strangers send out of the cache."""


def token(snapshot: Snapshot, token_hash: str) -> Token | None:
    def load() -> Token:
        if row := snapshot.first(f"{_TOKENS} WHERE hash = :hash", hash=token_hash):
            return Token._make(row)
        raise _Unknown

    try:
        return snapshot.cached(("token", token_hash), load)
    except _Unknown:
        return None


def live_tokens(snapshot: Snapshot, now: float) -> list[Token]:
    """Oldest first."""
    sql = f"{_TOKENS} WHERE revoked_at IS NULL AND (expires_at IS NULL OR expires_at > :now) ORDER BY created_at"
    return list(map(Token._make, snapshot.all(sql, now=now)))


def tokens_since(snapshot: Snapshot, since: float) -> list[Token]:
    """Those that are not revoked, newest first."""
    sql = f"{_TOKENS} WHERE revoked_at IS NULL AND created_at > :since ORDER BY created_at DESC"
    return list(map(Token._make, snapshot.all(sql, since=since)))


def add_token(transaction: Transaction, token: Token) -> None:
    transaction.write(insert("tokens", Token._fields), **token._asdict())


def revoke_token(transaction: Transaction, token: Token) -> None:
    assert transaction.is_exclusive
    transaction.write(
        "UPDATE tokens SET revoked_at = :now WHERE hash = :hash", now=transaction.now, hash=token.hash
    )


def add_sign_in(transaction: Transaction, sign_in: SignIn) -> None:
    transaction.write("DELETE FROM sign_ins WHERE expires_at <= :now", now=transaction.now)
    transaction.write(insert("sign_ins", SignIn._fields), **sign_in._asdict())


def sign_in(snapshot: Snapshot, secret_hash: str, now: float) -> SignIn | None:
    row = snapshot.first(
        f"SELECT {_SIGN_IN} FROM sign_ins WHERE hash = :hash AND expires_at > :now", hash=secret_hash, now=now
    )
    return SignIn._make(row) if row else None


def take_link(transaction: Transaction, secret_hash: str) -> SignIn | None:
    sql = f"DELETE FROM sign_ins WHERE hash = :hash AND key_hash IS NULL AND expires_at > :now RETURNING {_SIGN_IN}"
    row = transaction.first(sql, hash=secret_hash, now=transaction.now)
    return SignIn._make(row) if row else None


def sign_ins_of(snapshot: Snapshot, person: str, now: float) -> list[SignIn]:
    sql = f"SELECT {_SIGN_IN} FROM sign_ins WHERE person = :person AND expires_at > :now ORDER BY created_at"
    return list(map(SignIn._make, snapshot.all(sql, person=person, now=now)))


def end_sign_in(transaction: Transaction, secret_hash: str) -> None:
    transaction.write("DELETE FROM sign_ins WHERE hash = :hash", hash=secret_hash)


def end_sign_ins(transaction: Transaction, person: str | None) -> None:
    """Of one person, or of everyone."""
    for table in ("sign_ins", "ceremonies"):
        transaction.write(
            f"DELETE FROM {table}" + (" WHERE person = :person" if person else ""), person=person
        )
