"""Tokens of people and keys of agents. Only their hashes are stored."""

import hashlib
import secrets

from sayso.config.home import PASS_PREFIX, Home
from sayso.core import roles, times
from sayso.core.errors import Revoked, Unauthenticated
from sayso.core.roles import PERMISSIONS, Actor, Credential, Method, Permission, Role
from sayso.store import people
from sayso.store.people import Token
from sayso.store.transaction import Snapshot, Transaction

_PASS_HOLDERS = {
    roles.OWNER: Actor(roles.OWNER, PERMISSIONS[Role.ADMIN]),
    roles.HOME: Actor(roles.HOME, PERMISSIONS[Role.ADMIN] - {Permission.DECIDE}),
}
_UNKNOWN = (
    "Sayso does not know this token or key. Make one with `sayso token create`. "
    "One that was made under governance works once it is approved."
)
SIGNED_OUT = "You are signed out. Sign in again."
ID_CHARS = 10
"""A token is known by the start of its hash."""


def hashed(secret: str) -> str:
    # A token has 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode()).hexdigest()


def new_token(role: Role) -> str:
    return f"sayso_{role}_{secrets.token_hex(32)}"


def revoke(transaction: Transaction, token: Token, actor: str) -> None:
    people.revoke_token(transaction, token)
    transaction.log("token.revoked", actor, principal=token.principal, token=token.hash[:ID_CHARS])


def actor_named(snapshot: Snapshot, name: str) -> Actor | None:
    if name == roles.OWNER:
        return _PASS_HOLDERS[name]
    known = people.principals(snapshot).get(name)
    return Actor(name, PERMISSIONS[known.role]) if known and known.removed_at is None else None


def holder_of(snapshot: Snapshot, token_hash: str, now: float) -> Actor:
    token = people.token(snapshot, token_hash)
    holder = token and people.principals(snapshot).get(token.principal)
    if token is None or holder is None:
        raise Unauthenticated(_UNKNOWN)
    if token.revoked_at is not None and holder.is_reset and token.revoked_at == holder.issued_at:
        raise Revoked(
            f"This token of {holder.name} was revoked at {times.iso(token.revoked_at)}, when {holder.issued_by} reset "
            "their credentials. If you did not ask for that, tell another admin at once."
        )
    if token.revoked_at is not None:
        raise Revoked(f"This token or key of {holder.name} has been revoked. Ask an admin for a new one.")
    if token.expires_at is not None and token.expires_at <= now:
        ended = times.iso(token.expires_at)
        raise Revoked(f"This token or key of {holder.name} expired at {ended}. Ask an admin for a new one.")
    return Actor(
        holder.name,
        PERMISSIONS[holder.role],
        token_hash,
        tuple(token.servers.split()) if token.servers else None,
        Credential(Method.TOKEN, token_hash[:ID_CHARS], token.created_by),
    )


def authenticate(snapshot: Snapshot, home: Home, secret: str, now: float) -> Actor:
    if not secret.startswith(PASS_PREFIX):
        return holder_of(snapshot, hashed(secret), now)
    if actor := _PASS_HOLDERS.get(home.pass_holder(secret) or ""):
        return actor
    raise Unauthenticated(_UNKNOWN)


def check(snapshot: Snapshot, actor: Actor, permission: Permission, now: float) -> None:
    """Inside a claim or a decision: a revocation or a removal may have come since the actor was admitted."""
    if actor.token is not None:
        holder_of(snapshot, actor.token, now)
    if actor.session is not None and people.sign_in(snapshot, actor.session, now) is None:
        raise Unauthenticated(SIGNED_OUT)
    known = people.principals(snapshot).get(actor.name)
    if known and (known.removed_at is not None or permission not in PERMISSIONS[known.role]):
        raise Revoked(f"{actor.name} may no longer {permission.value}.")
