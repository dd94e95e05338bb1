"""Tells long polls to look again. A wake-up is only a hint: the database is the truth."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

PEOPLE = "people"


def agent_topic(agent: str) -> str:
    return f"agent:{agent}"


class Wakeups:
    def __init__(self) -> None:
        self.closed = False
        self._lock = threading.Lock()
        self._listeners: defaultdict[str, set[Callable[[], object]]] = defaultdict(set)

    @contextmanager
    def listening(self, topic: str, listener: Callable[[], object]) -> Iterator[None]:
        with self._lock:
            self._listeners[topic].add(listener)
        try:
            yield
        finally:
            with self._lock:
                self._listeners[topic].discard(listener)

    def wake(self, topics: Iterable[str]) -> None:
        with self._lock:
            for topic in topics:
                for listener in self._listeners[topic]:
                    listener()

    def close(self) -> None:
        """The service is stopping: end every poll now."""
        self.closed = True
        self.wake(list(self._listeners))

    def has_listener(self, topic: str) -> bool:
        return bool(self._listeners.get(topic))
