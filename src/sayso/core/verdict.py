"""The policy's answer to a call."""

from collections.abc import Mapping
from decimal import Decimal
from enum import StrEnum
from typing import Any, NamedTuple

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


class Escalation(NamedTuple):
    after: float
    to: str
    """A seat. Whoever fits it is told, and can stand in for `seats`."""
    seats: tuple[str, ...]


class Routing(NamedTuple):
    """What a held call's rules say of people, besides its quorum."""

    bars_requester: bool = False
    remind_after: float | None = None
    escalations: tuple[Escalation, ...] = ()
    needs_passkey: bool = False

    def joined(self, other: "Routing") -> "Routing":
        return Routing(
            self.bars_requester or other.bars_requester,
            min(filter(None, (self.remind_after, other.remind_after)), default=None),
            tuple(sorted({*self.escalations, *other.escalations})),
            self.needs_passkey or other.needs_passkey,
        )

    @classmethod
    def of(cls, stored: list[Any] | None) -> "Routing":
        """From its own JSON."""
        bars, remind_after, escalations, needs_passkey = cls(*stored or ())
        return cls(
            bars,
            remind_after and float(remind_after),
            tuple(Escalation(float(after), to, tuple(seats)) for after, to, seats in escalations),
            needs_passkey,
        )


class Verdict(NamedTuple):
    action: Action
    reason: str
    """It goes into the log for good, so it names fields and never holds their values."""
    rules: tuple[str, ...] = ()
    is_read: bool = False
    """An allowed read needs no request and no claim, only a line in the log."""
    quorum: Quorum = {}
    routing: Routing = Routing()
    lifetime: float | None = None
    charges: tuple[Charge, ...] = ()
    needs_a_person: bool = False
    """No grant stands in for one."""
    uses_preview: bool = False
    is_transient: bool = False
    """It depends on the time or on the requester, so it is worked out again whenever it is needed."""
