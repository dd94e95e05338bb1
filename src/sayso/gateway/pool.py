"""The gateway's connections: bounded in number, started again when they have died, and ended when idle."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from sayso.config.servers import Served
from sayso.core import limits
from sayso.core.errors import SaysoError, Unavailable
from sayso.core.jsontext import Object
from sayso.core.roles import PERMISSIONS, Actor, Role
from sayso.gateway import upstreams
from sayso.gateway.connection import Connection
from sayso.gateway.streams import Stream
from sayso.mcp import envelope
from sayso.service.context import Service
from sayso.service.databases import commits
from sayso.web.http.threads import in_thread

_REAP_SECONDS = 1
_REMEMBERED_ENDS = 10_000

_log = logging.getLogger("sayso")


class Place(NamedTuple):
    """No two keys, and no two sessions, share a connection."""

    token: str | None
    server: str
    session: str | None


class Pool:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._open: dict[Place, Connection] = {}
        self._starting: dict[Place, asyncio.Future[Connection]] = {}
        self._living: set[Connection] = set()
        self._reaper: asyncio.TimerHandle | None = None
        self._is_closed = False
        self.ended: deque[int] = deque(maxlen=_REMEMBERED_ENDS)
        """The hashes of places whose client has ended its session."""

    def find(self, place: Place) -> Connection | None:
        connection = self._open.get(place)
        return connection if connection and not connection.is_ending else None

    async def get(
        self, place: Place, agent: Actor, served: Served, greeting: Object | None = None
    ) -> Connection:
        """`greeting` is the `initialize` of a session that has begun already, for a new server to hear first."""
        if place not in self._starting:
            connection = self.find(place)
            if connection and (connection.served == served or (place.session and connection.is_writing)):
                return connection
            self._starting[place] = asyncio.ensure_future(self._start(place, agent, served, greeting))
            self._starting[place].add_done_callback(lambda _: self._starting.pop(place))
        return await asyncio.shield(self._starting[place])

    async def attend(self) -> None:
        """Connects to the databases of the requests that need a relay, and for which no client is connected."""
        with suppress(SaysoError):
            servers = self._service.settings().servers
            for agent, server in await in_thread(commits.unattended, self._service):
                served = servers.get(server.name)
                if served and served.database and upstreams.identify(server.name, served)[:2] == server[:2]:
                    actor = Actor(agent, PERMISSIONS[Role.AGENT])
                    await self.get(Place(None, server.name, f"for {agent}"), actor, served)

    async def _start(self, place: Place, agent: Actor, served: Served, greeting: Object | None) -> Connection:
        if place.session and (earlier := self._open.get(place)):
            # While the earlier relay lives, the service would take the session's repeat for a new call.
            await self._end(lambda: self._living & {earlier})
        self._make_room(place)
        loop = asyncio.get_running_loop()
        try:
            connection = await in_thread(
                Connection, self._service, agent, place.server, served, place.session is None, loop
            )
        except SaysoError as error:
            _log.error("The server %s cannot be started: %s", place.server, error)
            raise Unavailable(
                f"The server {place.server} cannot be started, so nothing ran. Tell its operator."
            ) from None
        self._open[place] = connection
        self._living.add(connection)
        connection.start(lambda: self._forget(place, connection))
        self._reaper = self._reaper or loop.call_later(_REAP_SECONDS, self._reap)
        if greeting is not None:
            await _greet(connection, greeting)
        return connection

    def _make_room(self, place: Place) -> None:
        if self._is_closed:
            raise Unavailable("This node is stopping, and nothing ran. Try again.")
        bounds = self._service.settings().gateway
        for limit, token in ((bounds.max_upstreams_per_key, place.token), (bounds.max_upstreams, None)):
            places = {*filter(self.find, self._open), *self._starting}
            taken = {each for each in places if token in (None, each.token)}
            if len(taken - {place}) >= limit:
                started = (self._open[each] for each in taken - self._starting.keys())
                idle = [each for each in started if not each.is_working]
                if not idle:
                    raise Unavailable(
                        f"All {limit} connections to servers are at work, so nothing ran. Try again shortly."
                    )
                min(idle, key=lambda connection: connection.used_at).close()

    def _forget(self, place: Place, connection: Connection) -> None:
        self._living.discard(connection)
        if self._open.get(place) is connection:
            del self._open[place]

    def _reap(self) -> None:
        settings = self._service.settings()
        for connection in self._living:
            has_streams = connection.streams.open or connection.streams.standing
            is_idle = (
                not (has_streams or connection.is_working)
                and time.monotonic() - connection.used_at > settings.gateway.idle
            )
            # A write that is at its server is left to end, or its outcome would be lost.
            is_outdated = (
                settings.servers.get(connection.name) != connection.served and not connection.is_writing
            )
            if is_idle or is_outdated or connection.is_locked_out:
                connection.close()
        self._reaper = (
            asyncio.get_running_loop().call_later(_REAP_SECONDS, self._reap) if self._living else None
        )

    async def close(self) -> None:
        """A write that is at its server gets time to end, and held calls are answered as pending."""
        self._is_closed = True
        await self._end(lambda: self._living, while_starting=True)

    async def _end(self, living: Callable[[], set[Connection]], while_starting: bool = False) -> None:
        deadline = time.monotonic() + 3 * limits.CLOSING_GRACE
        while (living() or (while_starting and self._starting)) and time.monotonic() < deadline:
            for connection in living():
                connection.close()
            await asyncio.sleep(0.02)


async def _greet(connection: Connection, params: Object) -> None:
    stream = Stream({"jsonrpc": "2.0", "id": "sayso-greeting", "method": "initialize", "params": params})
    await connection.send(stream.request, 0, stream)
    with suppress(TimeoutError):
        await asyncio.wait_for(stream.has_news.wait(), limits.LISTING_TIMEOUT)
    if not stream.is_over or stream.error_code is not None or connection.is_ending:
        connection.close()
        raise Unavailable(
            f"The server {connection.name} did not start again, so nothing ran. Try again shortly."
        )
    connection.post(envelope.notification("initialized"))
