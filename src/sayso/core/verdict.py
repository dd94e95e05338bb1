"""The policy's answer to a call."""

from enum import StrEnum
from typing import NamedTuple


class Action(StrEnum):
    ALLOW = "allow"
    ASK = "ask"
    DENY = "deny"


class Verdict(NamedTuple):
    action: Action
    reason: str
    is_read: bool = False
    """An allowed read needs no request and no claim, only a line in the log."""
