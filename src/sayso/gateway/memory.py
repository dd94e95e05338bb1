"""Bounds the bytes between servers and clients, for each key and for the node.

Past a bound Sayso reads no more from that key's servers, so a client that reads slowly loses nothing.
Only one that has stopped reading loses its stream.
"""

import asyncio
import time
from typing import Protocol
from weakref import WeakValueDictionary

from sayso.core import limits

_FREE_BYTES = limits.MIB  # A key that holds less is not stopped by what others hold.


class Unread(Protocol):
    taken_at: float
    has_stalled: bool

    def cut(self) -> None: ...


class _Account:
    def __init__(self, limit: int) -> None:
        self._limit = limit
        self.unread = self.unfinished = 0
        self.favoured: object = None

    @property
    def is_full(self) -> bool:
        return self.unread + self.unfinished > self._limit

    def lets_read(self, reader: object, size: int) -> bool:
        """Where unfinished messages fill it, one at a time must go on, or none would ever leave."""
        if not self.is_full or self.favoured is reader:
            return True
        if self.unread > self._limit // 2:
            return False
        if size and self.favoured is None:
            self.favoured = reader
        return not size or self.favoured is reader


class Memory:
    def __init__(self) -> None:
        self.account = _Account(limits.UNREAD_BYTES)
        self.behind: set[Share] = set()
        """The shares that have anything unread."""
        self._shares: WeakValueDictionary[object, Share] = WeakValueDictionary()
        self._has_room = asyncio.Event()

    def share_of(self, key: object) -> "Share":
        return self._shares.get(key) or self._shares.setdefault(key, Share(self))

    async def wait(self) -> None:
        await self._has_room.wait()

    def wake(self) -> None:
        self._has_room.set()
        self._has_room.clear()

    def tick(self) -> None:
        stalled_before = time.monotonic() - limits.UNREAD_PATIENCE
        for share in [each for each in self.behind if each.is_full]:
            for stream in [each for each in share.streams if each.taken_at < stalled_before]:
                stream.has_stalled = True
                stream.cut()
        self.wake()


class Share:
    """One key's. It is the `Room` of that key's servers."""

    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._own = _Account(limits.UNREAD_BYTES_PER_KEY)
        self._accounts = (self._own, memory.account)
        self._readers: dict[object, int] = {}
        self.streams: dict[Unread, int] = {}

    def _binding(self) -> tuple[_Account, ...]:
        return self._accounts if self._own.unread + self._own.unfinished > _FREE_BYTES else ()

    @property
    def is_full(self) -> bool:
        return any(account.is_full for account in self._binding())

    async def hold(self, reader: object, size: int) -> None:
        if size < self._readers.get(reader, 0):  # Its last message is finished.
            self.release(reader)
        if size:
            grown, self._readers[reader] = size - self._readers.get(reader, 0), size
            for account in self._accounts:
                account.unfinished += grown
        while not self._lets_read(reader, size):
            await self._memory.wait()

    def _lets_read(self, reader: object, size: int) -> bool:
        """The node's favourite must not wait for its key's, which may be waiting for the node."""
        is_favoured = self._memory.account.favoured is reader
        return is_favoured or all(account.lets_read(reader, size) for account in self._binding())

    def release(self, reader: object) -> None:
        if size := self._readers.pop(reader, 0):
            for account in self._accounts:
                account.unfinished -= size
                if account.favoured is reader:
                    account.favoured = None
            self._memory.wake()

    def count(self, stream: Unread, more: int) -> None:
        """Of what its client has still to read. Negative once it has."""
        for account in self._accounts:
            account.unread += more
        if size := self.streams.pop(stream, 0) + more:
            self.streams[stream] = size
        if self.streams:
            self._memory.behind.add(self)
        else:
            self._memory.behind.discard(self)
        if -more > _FREE_BYTES:
            self._memory.wake()
