"""Threads that are started when all others are busy. Unlike an executor's, they never keep a process alive."""

import threading
import time
from collections.abc import Callable
from queue import SimpleQueue


class Workers:
    def __init__(self, most: int) -> None:
        self._most = most
        self._jobs: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._threads: list[threading.Thread] = []
        self._lock = threading.Lock()
        self._is_closed = False
        self.unfinished = 0

    def start(self, job: Callable[[], None]) -> None:
        with self._lock:
            if self._is_closed:
                return
            self.unfinished += 1
            if len(self._threads) < min(self.unfinished, self._most):
                thread = threading.Thread(target=self._work, name="sayso-remote", daemon=True)
                thread.start()
                self._threads.append(thread)
            self._jobs.put(job)

    def _work(self) -> None:
        while job := self._jobs.get():
            try:
                job()
            finally:
                del job  # or a large message would stay in memory until the next
                with self._lock:
                    self.unfinished -= 1

    def close(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        with self._lock:
            self._is_closed = True
        for _ in self._threads:
            self._jobs.put(None)
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))
