"""Passed reads in the log. Those that the service judged, or its gateway passed, share their commits."""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from typing import NamedTuple

from sayso.core import jsontext, limits, times
from sayso.core.call import Call
from sayso.core.errors import Unavailable
from sayso.core.protocol import Read
from sayso.core.verdict import Verdict
from sayso.store import contents
from sayso.store.transaction import Transaction


class PassedRead(NamedTuple):
    time: float
    agent: str
    server: str
    tool: str
    arguments: bytes
    policy: str | None = None
    """Not known of a read that a relay passed, since it hears of a new policy a moment late."""
    verdict: Verdict | None = None

    @classmethod
    def unasked(cls, agent: str, server: str, read: Read) -> "PassedRead":
        return cls(read["time"], agent, server, read["tool"], read["arguments"].encode())

    @classmethod
    def judged(cls, now: float, call: Call, policy: str | None, verdict: Verdict) -> "PassedRead":
        arguments = jsontext.dump(call.arguments)
        return cls(now, call.agent, call.server.name, call.tool, arguments, policy, verdict)


def log(transaction: Transaction, reads: Sequence[PassedRead]) -> list[str]:
    """Returns the digests of their arguments."""
    digests = contents.keep_texts(transaction, [read.arguments for read in reads])
    for read, digest in zip(reads, digests, strict=True):
        verdict = read.verdict
        transaction.log(
            "read.passed",
            read.agent,
            agent=read.agent,
            server=read.server,
            tool=read.tool,
            called_at=times.iso(read.time),
            policy=read.policy,
            content={"arguments": digest},
            reason=verdict and verdict.reason,
            rules=(verdict and verdict.rules) or None,
        )
    return digests


class Unlogged:
    def __init__(self, write: Callable[[], AbstractContextManager[Transaction]], may_wait: bool) -> None:
        self._write, self._may_wait = write, may_wait
        self._waiting: list[tuple[float, PassedRead]] = []
        self._bytes = self._added = self._logged = 0
        self._last_attempt: list[str] = []
        self._changing, self._flushing = threading.RLock(), threading.Lock()

    def admit(self, read: PassedRead) -> None:
        """While the log is behind, a read passes only once it is committed, and so fails if the store does."""
        with self._changing:
            is_late = self._waiting and time.monotonic() - self._waiting[0][0] > limits.READ_LAG
            if self._may_wait and not is_late and self._bytes + len(read.arguments) <= limits.BACKLOG_BYTES:
                self.add([read])
                return
        self.flush()
        with self._write() as transaction:
            log(transaction, [read])

    def add(self, reads: list[PassedRead]) -> None:
        """For reads that have passed already."""
        with self._changing:
            now = time.monotonic()
            self._waiting += [(now, read) for read in reads]
            self._bytes += sum(len(read.arguments) for read in reads)
            self._added += len(reads)

    def flush(self) -> None:
        """Returns once all that were added before are committed. Whoever's turn it is writes for all who wait."""
        added = self._added
        if self._logged >= added:
            return
        with self._flushing:
            if self._logged >= added:
                return
            with self._write() as transaction:
                # A commit that failed may have been made all the same.
                if self._last_attempt and contents.body(transaction, self._last_attempt[0]) is not None:
                    self._note_committed()
                self._last_attempt = log(transaction, [read for _, read in self._waiting.copy()])
            self._note_committed()

    def flush_if_possible(self) -> None:
        """For those who read the log, which they can do while the store cannot be written."""
        with suppress(Unavailable):
            self.flush()

    def _note_committed(self) -> None:
        with self._changing:
            del self._waiting[: len(self._last_attempt)]
            self._bytes = sum(len(read.arguments) for _, read in self._waiting)
            self._logged += len(self._last_attempt)
            self._last_attempt = []
