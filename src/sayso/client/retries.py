"""Riding out a short outage. Safe only for operations that can be repeated with no second effect."""

import time
from collections.abc import Callable, Iterator
from typing import TypeVar

from sayso.core import limits
from sayso.core.errors import Unavailable

Answer = TypeVar("Answer")


def persistently(operation: Callable[[], Answer]) -> Answer:
    deadline = time.monotonic() + limits.OUTAGE
    waits = pauses()
    while True:
        try:
            return operation()
        except Unavailable:
            if time.monotonic() >= deadline:
                raise
            time.sleep(next(waits))


def pauses() -> Iterator[float]:
    pause = 0.05
    while True:
        yield pause
        pause = min(2 * pause, 1.0)
