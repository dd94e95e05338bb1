"""Tokens of people and keys of agents. Only their hashes are stored."""

import hashlib
import secrets

import sqlalchemy as sa

from sayso.config.home import PASS_PREFIX, Home
from sayso.core import roles
from sayso.core.errors import Unauthenticated
from sayso.core.roles import PERMISSIONS, Actor, Permission, Role
from sayso.store.tables import principals, tokens
from sayso.store.transaction import Snapshot, Transaction

_PASS_HOLDERS = {
    roles.OWNER: Actor(roles.OWNER, PERMISSIONS[Role.ADMIN]),
    roles.HOME: Actor(roles.HOME, PERMISSIONS[Role.ADMIN] - {Permission.DECIDE}),
}
_HOLDER = sa.select(principals).join(tokens).where(tokens.c.hash == sa.bindparam("hash"))


def hashed(secret: str) -> str:
    # A token has 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode()).hexdigest()


def issue(transaction: Transaction, principal: str, role: Role, created_by: str) -> str:
    secret = f"sayso_{role}_{secrets.token_hex(32)}"
    transaction.execute(
        tokens.insert(),
        {
            "hash": hashed(secret),
            "principal": principal,
            "created_by": created_by,
            "created_at": transaction.now,
        },
    )
    return secret


def actor_named(snapshot: Snapshot, name: str) -> Actor | None:
    if name == roles.OWNER:
        return _PASS_HOLDERS[name]
    role = snapshot.value(sa.select(principals.c.role).where(principals.c.name == name))
    return role and Actor(name, PERMISSIONS[Role(role)])


def authenticate(snapshot: Snapshot, home: Home, secret: str) -> Actor:
    if secret.startswith(PASS_PREFIX):
        if actor := _PASS_HOLDERS.get(home.pass_holder(secret) or ""):
            return actor
    elif holder := snapshot.first(_HOLDER, hash=hashed(secret)):
        return Actor(holder.name, PERMISSIONS[Role(holder.role)])
    raise Unauthenticated("Sayso does not know this token or key. Make one with `sayso token create`.")
