"""A token bucket for each credential, on this node."""

import math
import threading
import time
from collections.abc import Callable, Hashable

from sayso.core.errors import RateLimited

_TIDY_SECONDS = 60
_ROUNDING = 1e-6


class Throttle:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._lock = threading.Lock()
        # A bucket is known by the time at which it will be full again, so a full one needs no entry.
        self._full_at: dict[Hashable, float] = {}
        self._tidied_at = clock()

    def take(self, key: Hashable, per_second: float, burst: float) -> None:
        with self._lock:
            now = self._clock()
            if now > self._tidied_at + _TIDY_SECONDS:
                self._full_at = {each: at for each, at in self._full_at.items() if at > now}
                self._tidied_at = now
            owed = max(self._full_at.get(key, now) - now, 0)
            wait = owed - (burst - 1) / per_second
            if wait > _ROUNDING:
                raise RateLimited("This key or token sends too many requests. Slow down.", math.ceil(wait))
            self._full_at[key] = now + owed + 1 / per_second
