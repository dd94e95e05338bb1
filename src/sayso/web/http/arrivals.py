"""Bounds the bytes of bodies that are on their way in, for each key and for the node. Past a bound, reading waits."""

import asyncio
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from weakref import WeakValueDictionary


class _Account:
    def __init__(self, limit: int) -> None:
        self._limit = limit
        self.size = self.bodies = 0
        self.favoured: Arrival | None = None

    def lets_read(self, arrival: "Arrival") -> bool:
        """When it is full, one body at a time must go on, or none would ever end."""
        if self.size > self._limit and self.favoured is None:
            self.favoured = arrival
        return self.size <= self._limit or self.favoured is arrival


class Arrivals:
    def __init__(self, for_a_key: int, for_all: int, always_free: int) -> None:
        """A key that holds up to `always_free` never waits."""
        self._for_a_key, self.always_free = for_a_key, always_free
        self.account, self.has_room = _Account(for_all), asyncio.Event()
        self._keys: WeakValueDictionary[Hashable, _Account] = WeakValueDictionary()

    def count(self, key: Hashable) -> int:
        return self._keys[key].bodies if key in self._keys else 0

    @contextmanager
    def of(self, key: Hashable) -> Iterator["Arrival"]:
        own = self._keys.setdefault(key, _Account(self._for_a_key))
        arrival = Arrival(self, own)
        try:
            yield arrival
        finally:
            arrival.end()


class Arrival:
    """One body."""

    def __init__(self, node: Arrivals, own: _Account) -> None:
        self._node, self._own, self._size = node, own, 0
        own.bodies += 1

    async def hold(self, size: int) -> None:
        """So much of it has come. Returns once more may be read."""
        self._resize(size)
        while not self._may_read():
            await self._node.has_room.wait()

    def _may_read(self) -> bool:
        # The node's favourite must not wait for its key's, which may be waiting for the node.
        if self._own.size <= self._node.always_free or self._node.account.favoured is self:
            return True
        return self._own.lets_read(self) and self._node.account.lets_read(self)

    def _resize(self, size: int) -> None:
        for account in (self._own, self._node.account):
            account.size += size - self._size
        self._size = size

    def end(self) -> None:
        self._resize(0)
        self._own.bodies -= 1
        for account in (self._own, self._node.account):
            if account.favoured is self:
                account.favoured = None
        self._node.has_room.set()
        self._node.has_room.clear()
