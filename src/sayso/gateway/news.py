"""One feed of news for all the relays of a node, in place of a long poll for each.

A relay looks for its news when a wake-up names it. Once a poll's time, one transaction renews all leases, and
finds the relays that must look in case a wake-up was lost.
"""

import asyncio
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from functools import partial
from typing import Protocol

from sayso.client.polling import Outage
from sayso.client.retries import pauses
from sayso.core import limits
from sayso.core.errors import SaysoError
from sayso.core.protocol import News
from sayso.gateway.gate import LocalGate
from sayso.service.context import Service
from sayso.service.requests import feed
from sayso.web.http.shares import caller
from sayso.web.http.threads import in_thread

_LOOKS_AT_ONCE = 4  # A change of policy wakes every relay, and they must leave threads for others.


class Follower(Protocol):
    gate: LocalGate

    @property
    def running(self) -> list[str]: ...

    @property
    def expects_news(self) -> bool: ...

    @property
    def has_left(self) -> bool: ...

    @property
    def has_streams(self) -> bool: ...

    def hear(self, heard: News | Outage) -> None: ...

    def crash(self, error: BaseException) -> None: ...


class _Place:
    def __init__(self, follower: Follower) -> None:
        self.follower = follower
        self.listening = ExitStack()
        self.cursor = -1
        self.gate_revision: int | None = None
        self.is_woken = False
        self.looking: asyncio.Task[None] | None = None


class Feed:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._places: dict[Follower, _Place] = {}
        self._turns = asyncio.Semaphore(_LOOKS_AT_ONCE)
        self._renewing: asyncio.Task[None] | None = None
        self._renewed_at = time.monotonic()

    def follow(self, follower: Follower) -> None:
        place = self._places[follower] = _Place(follower)
        wake = partial(asyncio.get_running_loop().call_soon_threadsafe, self._wake, place)

        def on_wakeup() -> None:
            with suppress(RuntimeError):  # The loop has ended.
                wake()

        place.listening.enter_context(self._service.wakeups.listening(follower.gate.topics, on_wakeup))
        self._wake(place)

    def leave(self, follower: Follower) -> None:
        if place := self._places.pop(follower, None):
            place.listening.close()
            if place.looking:
                place.looking.cancel()

    def _wake(self, place: _Place) -> None:
        place.is_woken = True
        if place.looking is None and place.follower in self._places:
            place.looking = asyncio.create_task(self._look(place))

    async def _look(self, place: _Place) -> None:
        caller.set(None)  # It must not wait for the threads of whoever began it.
        follower, outage = place.follower, None
        waits: Iterator[float] = pauses()
        try:
            while place.is_woken:
                try:
                    news = await self._fetch(place)
                except SaysoError as error:
                    outage = Outage(error, outage.since if outage else time.monotonic())
                    place.cursor, place.is_woken = -1, True
                    follower.hear(outage)
                    await asyncio.sleep(next(waits))
                else:
                    # The next look, with this cursor, is what answers a challenge.
                    place.is_woken |= news["cursor"] != place.cursor
                    place.cursor, place.gate_revision, outage = news["cursor"], news["gate_revision"], None
                    follower.hear(news)
        except Exception as error:
            follower.crash(error)
        finally:
            place.looking = None

    async def _fetch(self, place: _Place) -> News:
        follower = place.follower
        async with self._turns:
            place.is_woken = False
            cursor = -1 if follower.has_left else place.cursor  # With no cursor, it answers no challenge.
            return await in_thread(follower.gate.look, cursor, follower.running)

    def tick(self, now: float) -> None:
        if now >= self._renewed_at + limits.POLL and (self._renewing is None or self._renewing.done()):
            self._renewed_at = now
            self._renewing = asyncio.create_task(self._renew())

    async def _renew(self) -> None:
        caller.set(None)
        places = list(self._places.values())
        # One with a claim renews both by its own look.
        quiet = [place.follower for place in places if not place.follower.running]
        agents = [follower.gate.agent for follower in quiet if follower.has_streams]
        renewal = feed.Renewal()
        with suppress(SaysoError):  # Then each looks, and learns of the outage.
            renewal = await in_thread(feed.renew, self._service, [each.gate.id for each in quiet], agents)
        for place in places:
            follower = place.follower
            if (
                follower.expects_news
                or follower.gate.id not in renewal.relays
                or follower.gate.agent.token in renewal.ended_keys
                or place.gate_revision != renewal.gate_revision
            ):
                self._wake(place)
