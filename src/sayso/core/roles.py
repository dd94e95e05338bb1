"""Roles, and what each may do."""

from enum import Enum, StrEnum
from typing import NamedTuple


class Role(StrEnum):
    AGENT = "agent"
    APPROVER = "approver"
    AUDITOR = "auditor"
    ADMIN = "admin"


class Permission(Enum):
    CALL = "make an agent's calls"
    VIEW = "see requests"
    DECIDE = "decide requests"
    RESTRICT = "pause writes or revoke grants"
    AUDIT = "read the log"
    MANAGE = "manage the service"


PERMISSIONS = {
    Role.AGENT: frozenset({Permission.CALL}),
    Role.APPROVER: frozenset({Permission.VIEW, Permission.DECIDE, Permission.RESTRICT}),
    Role.AUDITOR: frozenset({Permission.VIEW, Permission.AUDIT}),
    Role.ADMIN: frozenset(Permission) - {Permission.CALL},
}


class Actor(NamedTuple):
    name: str
    permissions: frozenset[Permission]
    token: str | None = None
    """The hash of the token behind this actor, so that a transaction can see whether it still holds."""
    servers: tuple[str, ...] | None = None
    """Globs for the servers to which an agent's key is limited."""


# Actors that have no token. No principal can take their names.
SAYSO = "sayso"
OWNER = "owner"
"""A person at a terminal, who can write to the service's home."""
HOME = "home"
"""A program that can write to the service's home. It may be an agent, so it cannot decide."""
