"""The policy in force, and what stops every write: a pause, or a policy that was broken from the start.

The store holds the policy's text, so that a transaction and the policy that it applies belong together.
"""

from typing import NamedTuple

import sqlalchemy as sa

from sayso.config import policy_file
from sayso.policy.rules import Policy
from sayso.store.tables import head, policies
from sayso.store.transaction import Snapshot

_CONTROLS = sa.select(*head.c["policy", "policy_problem", "paused_by", "gate_revision"])
_TEXT = sa.select(policies.c.text).where(policies.c.version == sa.bindparam("version"))
_REMEMBERED_VERSIONS = 4
_compiled: dict[str, Policy] = {}


class Controls(NamedTuple):
    policy: str | None
    """Its version. None while the service has had no good policy since it started."""
    policy_problem: str | None
    paused_by: str | None
    gate_revision: int
    """Moves whenever the reads that relays may pass unasked could have changed."""

    @property
    def halt(self) -> str | None:
        """Why no write can start now."""
        if self.policy is None:
            return "The policy file has a mistake, so nothing runs until a person mends it."
        return f"{self.paused_by} has paused all writes." if self.paused_by else None


def controls(snapshot: Snapshot) -> Controls:
    return Controls(*snapshot.of_head(_CONTROLS))


def text_of(snapshot: Snapshot, version: str) -> str:
    return str(snapshot.value(_TEXT, version=version).decode())


def remember(version: str, policy: Policy) -> None:
    global _compiled
    _compiled = dict([*_compiled.items(), (version, policy)][-_REMEMBERED_VERSIONS:])


def in_force(snapshot: Snapshot) -> Policy | None:
    version = controls(snapshot).policy
    if version is None:
        return None
    if (policy := _compiled.get(version)) is None:
        remember(version, policy := policy_file.Loaded("policy.yaml", text_of(snapshot, version)).policy)
    return policy
