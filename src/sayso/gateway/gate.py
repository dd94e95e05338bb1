"""`Gate` inside the service, for the gateway's relays and the undo of files."""

import secrets
import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar, cast

from sayso.core import protocol
from sayso.core.call import Server
from sayso.core.errors import UnknownRelay
from sayso.core.roles import Actor, Permission
from sayso.service.context import Service
from sayso.service.log.reads import PassedRead
from sayso.service.people import credentials
from sayso.service.requests import feed, operations

T = TypeVar("T")


class LocalGate:
    def __init__(self, service: Service, agent: Actor, server: Server, is_pooled: bool) -> None:
        self._service, self.agent, self._server, self._is_pooled = service, agent, server, is_pooled
        self.id = f"gateway-{secrets.token_hex(16)}"  # no UUID, so no route for relays reaches it
        self.topics = feed.topics(agent, self.id)
        self._opening = protocol.OpenRelay(server=cast(protocol.ServerFields, server._asdict()))
        self._woken = threading.Event()
        self._is_closed = False
        self._last_batch = 0

    def send(self, operation: protocol.Operation[Any]) -> Any:
        if isinstance(operation, protocol.LogReads):
            self.add_reads(operation)
            return self._service.unlogged.flush()
        if isinstance(operation, protocol.Wait):
            return self._wait(operation)
        answer = self._perform(operation)
        if isinstance(operation, protocol.Register) and operation.complete:
            self._opening.has_listed = True
        elif isinstance(operation, protocol.CloseRelay):
            self._is_closed = True
            self._woken.set()
        return answer

    def _perform(self, operation: protocol.Operation[Any]) -> Any:
        return self._once_open(lambda: operations.perform(self._service, self.agent, self.id, operation))

    def _once_open(self, use_case: Callable[[], T]) -> T:
        try:
            return use_case()
        except UnknownRelay:
            operations.perform(self._service, self.agent, self.id, self._opening, self._is_pooled)
            return use_case()

    def add_reads(self, logged: protocol.LogReads) -> None:
        """They are in the log after its next flush. This never blocks."""
        if logged.batch > self._last_batch:
            agent, server = self.agent.name, self._server.name
            self._service.unlogged.add([PassedRead.unasked(agent, server, read) for read in logged.reads])
            self._last_batch = logged.batch

    def look(self, cursor: int, running: list[str]) -> protocol.News:
        """The news, at once, for a relay whose lease `feed.renew` keeps."""
        self._check_key()
        return self._once_open(
            lambda: feed.news(self._service, self.agent, self.id, cursor, running, is_kept=not running)
        )

    def _check_key(self) -> None:
        with self._service.peek() as snapshot:
            credentials.check(snapshot, self.agent, Permission.CALL, self._service.clock())

    def _wait(self, wait: protocol.Wait) -> protocol.News:
        deadline = time.monotonic() + wait.seconds
        self._check_key()
        with self._service.wakeups.listening(self.topics, self._woken.set):
            while True:
                self._woken.clear()
                news: protocol.News = self._perform(wait)
                if (
                    news["cursor"] != wait.cursor
                    or self._is_closed
                    or not self._woken.wait(deadline - time.monotonic())
                ):
                    return news
