"""The policy's answer to a call."""

from collections.abc import Mapping
from decimal import Decimal
from enum import StrEnum
from typing import NamedTuple

Quorum = Mapping[str, int]
"""How many people of each group must approve. Empty means any one approver."""


class Action(StrEnum):
    ALLOW = "allow"
    ASK = "ask"
    DENY = "deny"


class Charge(NamedTuple):
    """What an allowed call takes from a rule's budget."""

    rule: str
    amount: Decimal
    limit: Decimal
    window: float
    lifetime: float | None
    """Of the request, should it be over the budget."""


class Verdict(NamedTuple):
    action: Action
    reason: str
    """It goes into the log for good, so it names fields and never holds their values."""
    rules: tuple[str, ...] = ()
    is_read: bool = False
    """An allowed read needs no request and no claim, only a line in the log."""
    quorum: Quorum = {}
    lifetime: float | None = None
    charges: tuple[Charge, ...] = ()
    needs_a_person: bool = False
    """No grant stands in for one."""
    uses_preview: bool = False
