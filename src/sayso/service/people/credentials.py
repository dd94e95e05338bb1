"""Tokens of people and keys of agents. Only their hashes are stored."""

import hashlib
import secrets
from collections.abc import Sequence

import sqlalchemy as sa

from sayso.config.home import PASS_PREFIX, Home
from sayso.core import roles, times
from sayso.core.errors import Revoked, Unauthenticated
from sayso.core.roles import PERMISSIONS, Actor, Permission, Role
from sayso.store.tables import principals, tokens
from sayso.store.transaction import Row, Snapshot, Transaction

_PASS_HOLDERS = {
    roles.OWNER: Actor(roles.OWNER, PERMISSIONS[Role.ADMIN]),
    roles.HOME: Actor(roles.HOME, PERMISSIONS[Role.ADMIN] - {Permission.DECIDE}),
}
_HOLDER = (
    sa.select(principals.c.name, principals.c.role, *tokens.c["expires_at", "revoked_at", "servers"])
    .join_from(principals, tokens)
    .where(tokens.c.hash == sa.bindparam("hash"))
)
_NAMED = sa.select(principals).where(principals.c.name == sa.bindparam("name"))
_UNKNOWN = "Sayso does not know this token or key. Make one with `sayso token create`."
ID_CHARS = 10
"""A token is known by the start of its hash."""


def hashed(secret: str) -> str:
    # A token has 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode()).hexdigest()


def issue(
    transaction: Transaction,
    principal: str,
    role: Role,
    created_by: str,
    expires_at: float | None,
    servers: Sequence[str],
) -> str:
    secret = f"sayso_{role}_{secrets.token_hex(32)}"
    transaction.execute(
        tokens.insert(),
        {
            "hash": hashed(secret),
            "principal": principal,
            "created_by": created_by,
            "created_at": transaction.now,
            "expires_at": expires_at,
            "servers": " ".join(servers) or None,
        },
    )
    return secret


def live(snapshot: Snapshot, now: float, *conditions: sa.ColumnElement[bool]) -> Sequence[Row]:
    is_current = tokens.c.expires_at.is_(None) | (tokens.c.expires_at > now)
    return snapshot.all(
        sa.select(tokens)
        .where(tokens.c.revoked_at.is_(None), is_current, *conditions)
        .order_by(tokens.c.created_at)
    )


def revoke(transaction: Transaction, token: Row, actor: str) -> None:
    transaction.execute(tokens.update().where(tokens.c.hash == token.hash).values(revoked_at=transaction.now))
    transaction.log("token.revoked", actor, principal=token.principal, token=token.hash[:ID_CHARS])


def actor_named(snapshot: Snapshot, name: str) -> Actor | None:
    if name == roles.OWNER:
        return _PASS_HOLDERS[name]
    known = snapshot.first(_NAMED, name=name)
    return Actor(name, PERMISSIONS[Role(known.role)]) if known and known.removed_at is None else None


def holder_of(snapshot: Snapshot, token_hash: str, now: float) -> Actor:
    holder = snapshot.first(_HOLDER, hash=token_hash)
    if holder is None:
        raise Unauthenticated(_UNKNOWN)
    if holder.revoked_at is not None:
        raise Revoked(f"This token or key of {holder.name} has been revoked. Ask an admin for a new one.")
    if holder.expires_at is not None and holder.expires_at <= now:
        ended = times.iso(holder.expires_at)
        raise Revoked(f"This token or key of {holder.name} expired at {ended}. Ask an admin for a new one.")
    return Actor(
        holder.name,
        PERMISSIONS[Role(holder.role)],
        token_hash,
        tuple(holder.servers.split()) if holder.servers else None,
    )


def authenticate(snapshot: Snapshot, home: Home, secret: str, now: float) -> Actor:
    if not secret.startswith(PASS_PREFIX):
        return holder_of(snapshot, hashed(secret), now)
    if actor := _PASS_HOLDERS.get(home.pass_holder(secret) or ""):
        return actor
    raise Unauthenticated(_UNKNOWN)


def check_standing(snapshot: Snapshot, actor: Actor, permission: Permission, now: float) -> None:
    """Inside a claim or a decision: a revocation or a removal may have come since the actor was admitted."""
    if actor.token is not None:
        holder_of(snapshot, actor.token, now)
    known = snapshot.first(_NAMED, name=actor.name)
    if known and (known.removed_at is not None or permission not in PERMISSIONS[Role(known.role)]):
        raise Revoked(f"{actor.name} may no longer {permission.value}.")
