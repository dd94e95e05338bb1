"""What a call would change, worked out from the server's own read-only tools.

A plan says which reads to make, and how to turn their replies into a preview. It makes no call itself.
"""

from collections.abc import Mapping

from sayso.core.call import Call
from sayso.core.jsontext import Object
from sayso.effects import fields, files
from sayso.effects.database import rows
from sayso.effects.plans import Baseline, NoPreview, Plan
from sayso.policy.rules import Policy

__all__ = ["Baseline", "NoPreview", "Plan", "plan"]


def plan(policy: Policy, call: Call, listed: Mapping[str, Object | None]) -> Plan | None:
    """None where calls of this tool have no preview. Raises `NoPreview` where this one cannot have its own."""
    return fields.plan(policy, call, listed) or rows.plan(policy, call, listed) or files.plan(call, listed)
