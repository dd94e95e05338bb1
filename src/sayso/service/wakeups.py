"""Tells long polls to look again. A wake-up is only a hint: the database is the truth."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from sayso.core import limits

PEOPLE = "people"
RELAYS = "relays"
KEYS = "keys"
OUTBOX = "outbox"
HELD = "held"


def agent_topic(agent: str) -> str:
    return f"agent:{agent}"


class Wakeups:
    def __init__(self) -> None:
        self.closed = False
        self._left_at: dict[str, float] = {}
        self._lock = threading.Lock()
        self._listeners: defaultdict[str, set[Callable[[], object]]] = defaultdict(set)

    @contextmanager
    def listening(self, topics: list[str], listener: Callable[[], object]) -> Iterator[None]:
        with self._lock:
            for topic in topics:
                self._listeners[topic].add(listener)
        try:
            yield
        finally:
            with self._lock:
                for topic in topics:
                    self._listeners[topic].discard(listener)
                    self._left_at[topic] = time.monotonic()

    def wake(self, topics: Iterable[str] | None) -> None:
        """None wakes everyone."""
        with self._lock:
            for topic in self._listeners if topics is None else topics:
                for listener in self._listeners[topic]:
                    listener()

    def close(self) -> None:
        """The service is stopping: end every poll now."""
        self.closed = True
        self.wake(None)

    def has_listener(self, topic: str) -> bool:
        """Also between one poll and the next."""
        just_left = (
            topic in self._left_at and time.monotonic() - self._left_at[topic] < limits.RECONNECT_GRACE
        )
        return just_left or bool(self._listeners.get(topic))
