"""Riding out a short outage. Safe only for operations that can be repeated with no second effect."""

import time
from collections.abc import Callable, Iterator

from sayso.core import limits
from sayso.core.errors import Lasting, Unavailable
from sayso.core.hints import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from sayso.core.protocol import ClaimAnswer, ClaimRequest, Gate

Answer = TypeVar("Answer")


def persistently(operation: Callable[[], Answer]) -> Answer:
    deadline = time.monotonic() + limits.OUTAGE
    waits = pauses()
    while True:
        try:
            return operation()
        except Unavailable as error:
            if isinstance(error, Lasting) or time.monotonic() >= deadline:
                raise
            time.sleep(next(waits))


def pauses() -> Iterator[float]:
    pause = 0.05
    while True:
        yield pause
        pause = min(2 * pause, 1.0)


def fresh_claim(gate: "Gate", claim: "ClaimRequest") -> "ClaimAnswer":
    """A process that was frozen or asleep may hold a claim that has lapsed since, so it asks again."""
    while True:
        started, started_by_wall = time.monotonic(), time.time()  # The first does not count sleep everywhere.
        answer = gate.send(claim)
        if (
            not answer["claim"]
            or max(time.monotonic() - started, time.time() - started_by_wall) < limits.LEASE / 2
        ):
            return answer
