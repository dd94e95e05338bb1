"""Keeps one busy thread from slowing down all others.

A request gives up Python's global lock dozens of times, and behind a thread that computes it waits 5 ms each time.
So threads take much shorter turns while some work is long. Only then, since a crowd would pay for all the switching.
"""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from sayso.core import limits

_USUAL_TURN = sys.getswitchinterval()
_lock, _long = threading.Lock(), set[object]()


def begin_long(work: object) -> None:
    with _lock:
        _long.add(work)
        sys.setswitchinterval(limits.SHORT_TURN)


def end_long(work: object) -> None:
    with _lock:
        _long.discard(work)
        if not _long:
            sys.setswitchinterval(_USUAL_TURN)


@contextmanager
def long() -> Iterator[None]:
    begin_long(work := object())
    try:
        yield
    finally:
        end_long(work)


def stopwatch() -> Callable[[], float]:
    """Tells any thread how long this one has computed since. Where the system cannot say, waiting counts too."""
    if sys.platform != "linux":
        started = time.monotonic()
        return lambda: time.monotonic() - started
    clock = time.pthread_getcpuclockid(threading.get_ident())
    started = time.clock_gettime(clock)
    return lambda: time.clock_gettime(clock) - started
