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
    AUDIT = "see the log, people and agents"
    MANAGE = "manage the service"


PERMISSIONS = {
    Role.AGENT: frozenset({Permission.CALL}),
    Role.APPROVER: frozenset({Permission.VIEW, Permission.DECIDE, Permission.RESTRICT}),
    Role.AUDITOR: frozenset({Permission.VIEW, Permission.AUDIT}),
    Role.ADMIN: frozenset(Permission) - {Permission.CALL},
}


class Method(StrEnum):
    """How a person has shown who they are."""

    TOKEN = "token"
    LINK = "link"
    MAIL = "mail"
    PROVIDER = "provider"
    SLACK = "slack"
    PASSKEY = "passkey"
    TERMINAL = "terminal"


class Credential(NamedTuple):
    method: Method
    id: str | None = None
    """Of a token or a passkey."""
    made_by: str | None = None
    """Who made the token or the link, or gave Sayso the address or the Slack id."""


class Signing(NamedTuple):
    """A request that may need a passkey is sent twice: to get a challenge, and with the answer."""

    seed: str
    """It names the challenge, and salts what the request stores, so that both times give the same digests."""
    assertion: str | None = None
    """As the browser's JSON."""


class Actor(NamedTuple):
    name: str
    permissions: frozenset[Permission]
    token: str | None = None
    """The hash of the token behind this actor, so that a transaction can see whether it still holds."""
    servers: tuple[str, ...] | None = None
    """Globs for the servers to which an agent's key is limited."""
    credential: Credential = Credential(Method.TERMINAL)
    session: str | None = None
    """The hash of their browser's cookie."""
    signing: Signing | None = None


# Actors that have no token. No principal can take their names.
SAYSO = "sayso"
OWNER = "owner"
"""A person at a terminal, who can write to the service's home."""
HOME = "home"
"""A program that can write to the service's home. It may be an agent, so it cannot decide."""
BUILT_IN = (SAYSO, OWNER, HOME)
