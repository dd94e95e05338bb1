"""Reads a request's body within bounds: on its size, on its values, and on the bodies that are in hand at once."""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import TypeVar

from starlette.requests import ClientDisconnect, Request

from sayso.core import jsontext, limits, shapes
from sayso.core.errors import RateLimited, TooLarge
from sayso.core.json_count import PIECE_BYTES, ValueCount
from sayso.web.http.arrivals import Arrival, Arrivals
from sayso.web.http.shares import Shares, caller, when_answered

T = TypeVar("T")
Model = TypeVar("Model", bound=shapes.Strict)

_SMALL_BYTES = 64 * 1024
# A larger body counts as this much, so that it leaves room for its key's small ones.
_LARGEST_SHARE = limits.BODIES_BYTES_PER_KEY * 3 // 4
_BUSY = "Too many large requests are under way, so nothing was done. Send it again."
_REST = 3
"""A key's large bodies leave the others this many times as long as they took to count and to parse."""


def shares_of_bodies() -> Shares:
    return Shares(limits.BODIES_BYTES_PER_KEY, limits.BODIES_BYTES, _SMALL_BYTES)


def room_for_arrivals() -> Arrivals:
    """The node's bound is more than one key can fill, even with the largest body."""
    return Arrivals(4 * limits.BODIES_BYTES_PER_KEY, 16 * limits.BODIES_BYTES, limits.MIB)


async def read_parsed(request: Request, limit: int, parse: Callable[[bytes], T]) -> T:
    """Call it once the credential is checked. The time that `parse` takes on a large body counts against its key."""
    body = _Body(request, limit)
    if len(text := await body.read()) <= _SMALL_BYTES:
        return parse(text)
    with body.timed():  # A thread would not help, since the parser keeps the interpreter to itself.
        return parse(text)


async def read_json(request: Request, model: type[Model], limit: int | None = None) -> Model:
    """An empty body counts as an empty object."""
    return await read_parsed(
        request, limit or model.most_bytes, lambda text: shapes.checked(model, jsontext.parse(text or b"{}"))
    )


class _Body:
    def __init__(self, request: Request, limit: int) -> None:
        self._request, self._limit = request, limit
        self._shares: Shares = request.app.state.bodies
        self._key, self._share, self._seconds = caller.get(), 0, 0.0

    async def read(self) -> bytes:
        """The share is taken only for a whole body, so a slow link keeps nobody from theirs."""
        self._check_size(int(self._request.headers.get("content-length", 0)))
        pieces: list[bytes] = []
        size, has_more, arrival = 0, True, None
        with ExitStack() as arriving:
            while has_more:
                message = await self._request.receive()
                if message["type"] != "http.request":
                    raise ClientDisconnect
                pieces.append(message.get("body", b""))
                size, has_more = size + len(pieces[-1]), message.get("more_body", False)
                self._check_size(size)
                if has_more and size > _SMALL_BYTES:
                    arrival = arrival or arriving.enter_context(self._arrival())
                    await arrival.hold(size)
            if size:
                await self._take(min(size, _LARGEST_SHARE))
        if size > limits.BODY_VALUES:  # Each value takes a byte.
            await self._count(pieces)
        return b"".join(pieces)

    def _arrival(self) -> AbstractContextManager[Arrival]:
        arrivals: Arrivals = self._request.app.state.arrivals
        if arrivals.count(self._key) >= limits.WAITING_BODIES:  # Each has buffers that are not counted.
            raise RateLimited(_BUSY)
        return arrivals.of(self._key)

    def _check_size(self, size: int) -> None:
        if size > self._limit:
            raise TooLarge(
                f"The request's body is larger than {self._limit:,} bytes, the most that this route takes."
            )

    async def _count(self, pieces: list[bytes]) -> None:
        values = ValueCount()
        for piece in pieces:
            for start in range(0, len(piece), PIECE_BYTES):
                with self.timed():
                    values.add(piece[start : start + PIECE_BYTES])
                if values.total > limits.BODY_VALUES:
                    raise TooLarge(
                        f"The request's body has more than {limits.BODY_VALUES:,} JSON keys and values. "
                        "Split the call."
                    )
                await asyncio.sleep(0)

    async def _take(self, share: int) -> None:
        if not self._shares.try_to_take(self._key, share):
            busy = RateLimited(_BUSY)
            if self._shares.waiting(self._key) >= limits.WAITING_BODIES:
                raise busy
            try:
                async with asyncio.timeout(limits.BODY_TURN):
                    await self._shares.take(self._key, share)
            except TimeoutError:
                raise busy from None
        self._share = share
        when_answered(self._request.scope, self._give_back)

    def _give_back(self) -> None:
        if self._seconds:
            # The smaller the bodies, the more of them rest at once.
            rest = _REST * self._seconds * _LARGEST_SHARE / self._share
            asyncio.get_running_loop().call_later(
                min(rest, limits.BODY_TURN / 2), self._shares.give_back, self._key, self._share
            )
        else:
            self._shares.give_back(self._key, self._share)

    @contextmanager
    def timed(self) -> Iterator[None]:
        started = time.perf_counter()
        try:
            yield
        finally:
            self._seconds += time.perf_counter() - started
