"""Reads that passed with no round trip, on their way to the log in batches."""

from sayso.core import jsontext, limits
from sayso.core.jsontext import Object
from sayso.core.protocol import LogReads, Read
from sayso.relay.outbox import Outbox


class ReadLog:
    def __init__(self, outbox: Outbox) -> None:
        self._outbox = outbox
        self._reads: list[tuple[float, Object]] = []
        self._bytes = 0
        self._batch = 0
        self._unlogged_reads = self._unlogged_bytes = 0

    @property
    def is_behind(self) -> bool:
        return self._unlogged_reads > limits.BACKLOG_CALLS or self._unlogged_bytes > limits.BACKLOG_BYTES

    @property
    def needs_tick(self) -> bool:
        return bool(self._reads)

    def add(self, time: float, params: Object, size: int) -> None:
        self._reads.append((time, params))
        self._bytes += size
        if len(self._reads) >= limits.READS_PER_BATCH or self._bytes > limits.BACKLOG_BYTES // 4:
            self.flush()

    def tick(self) -> None:
        """While the service is slow, a batch grows. A queue of small ones would hold up the next write."""
        if not self._unlogged_reads:
            self.flush()

    def flush(self) -> None:
        if not self._reads:
            return
        # As text, a backlog takes a fraction of the memory.
        reads = [
            Read(
                time=time,
                tool=params["name"],
                arguments=jsontext.dump(params.get("arguments") or {}).decode(),
            )
            for time, params in self._reads
        ]
        size, batch = self._bytes, self._batch + 1
        self._reads, self._bytes, self._batch = [], 0, batch
        self._unlogged_reads += len(reads)
        self._unlogged_bytes += size

        def sent(_: object) -> None:
            self._unlogged_reads -= len(reads)
            self._unlogged_bytes -= size

        self._outbox.tell(LogReads(batch=batch, reads=reads), sent)
