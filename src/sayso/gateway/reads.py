"""One commit for the reads that all the relays of a node have passed."""

import asyncio

from sayso.service.log.reads import Unlogged
from sayso.web.http.shares import caller
from sayso.web.http.threads import in_thread


class ReadBatches:
    def __init__(self, unlogged: Unlogged) -> None:
        self._unlogged = unlogged
        self._writing = asyncio.Lock()
        self._next: asyncio.Task[None] | None = None

    async def flush(self) -> None:
        """Returns once all that were added before are committed."""
        self._next = self._next or asyncio.create_task(self._write())
        await asyncio.shield(self._next)

    async def _write(self) -> None:
        caller.set(None)  # It must not wait for the threads of whoever began it.
        async with self._writing:
            self._next = None
            await in_thread(self._unlogged.flush)
