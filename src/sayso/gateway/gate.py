"""`Gate` inside the service, for the gateway's relays."""

import secrets
import threading
import time
from typing import Any, cast

from sayso.core import protocol
from sayso.core.call import Server
from sayso.core.errors import UnknownRelay
from sayso.core.roles import Actor, Permission
from sayso.service.context import Service
from sayso.service.log.reads import PassedRead
from sayso.service.people import credentials
from sayso.service.requests import feed, operations


class LocalGate:
    def __init__(self, service: Service, agent: Actor, server: Server, is_pooled: bool) -> None:
        self._service, self._agent, self._server, self._is_pooled = service, agent, server, is_pooled
        self._id = f"gateway-{secrets.token_hex(16)}"  # no UUID, so no route for relays reaches it
        self._opening = protocol.OpenRelay(server=cast(protocol.ServerFields, server._asdict()))
        self._woken = threading.Event()
        self._is_closed = False
        self._last_batch = 0

    def send(self, operation: protocol.Operation[Any]) -> Any:
        if isinstance(operation, protocol.LogReads):
            return self._log_reads(operation)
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
        caller = (self._service, self._agent, self._id)
        try:
            return operations.perform(*caller, operation)
        except UnknownRelay:
            operations.perform(*caller, self._opening, self._is_pooled)
            return operations.perform(*caller, operation)

    def _log_reads(self, logged: protocol.LogReads) -> None:
        """A transaction for each connection would take half of a busy node's time."""
        unlogged, agent = self._service.unlogged, self._agent.name
        if logged.batch > self._last_batch:
            unlogged.add([PassedRead.unasked(agent, self._server.name, read) for read in logged.reads])
            self._last_batch = logged.batch
        unlogged.flush()

    def _wait(self, wait: protocol.Wait) -> protocol.News:
        service, deadline = self._service, time.monotonic() + wait.seconds
        with service.peek() as snapshot:
            credentials.check(snapshot, self._agent, Permission.CALL, service.clock())
        with service.wakeups.listening(feed.topics(self._agent, self._id), self._woken.set):
            while True:
                self._woken.clear()
                news: protocol.News = self._perform(wait)
                if (
                    news["cursor"] != wait.cursor
                    or self._is_closed
                    or not self._woken.wait(deadline - time.monotonic())
                ):
                    return news
