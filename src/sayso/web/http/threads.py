"""Runs blocking use cases beside the event loop. Starlette's own way costs three times as much for each call."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import ParamSpec, TypeVar

from sayso.core import limits
from sayso.web.http.shares import Shares, caller

P = ParamSpec("P")
T = TypeVar("T")

_threads = ThreadPoolExecutor(limits.THREADS, "use-case")
_shares = Shares(limits.THREADS_PER_KEY)


async def in_thread(function: Callable[P, T], *arguments: P.args, **keywords: P.kwargs) -> T:
    """Past its share of the threads, a caller waits for its own work to end."""
    loop, work = asyncio.get_running_loop(), partial(function, *arguments, **keywords)
    if (key := caller.get()) is None:
        return await loop.run_in_executor(_threads, work)
    if not _shares.try_to_take(key):
        await _shares.take(key)
    started = _threads.submit(work)
    try:
        return await asyncio.wrap_future(started, loop=loop)
    finally:
        if started.done():
            _shares.give_back(key)
        else:  # A cancellation does not stop a thread.
            asyncio.wrap_future(started, loop=loop).add_done_callback(lambda _: _shares.give_back(key))
