"""`Gate` inside the service, for the gateway's relays."""

import secrets
import threading
import time
from collections.abc import Callable
from typing import Concatenate, ParamSpec, TypeVar

from sayso.core import limits, protocol
from sayso.core.call import Server
from sayso.core.errors import UnknownRelay
from sayso.core.jsontext import Object
from sayso.core.roles import Actor, Permission
from sayso.service.context import Service
from sayso.service.controls import tools as registering
from sayso.service.log.reads import PassedRead
from sayso.service.people import credentials
from sayso.service.requests import claims as running
from sayso.service.requests import feed, previews, relays, submissions, tasks
from sayso.service.wakeups import RELAYS, agent_topic

Arguments = ParamSpec("Arguments")
Answer = TypeVar("Answer")


class LocalGate:
    def __init__(self, service: Service, agent: Actor, server: Server, is_pooled: bool) -> None:
        self._service, self._agent, self._server, self._is_pooled = service, agent, server, is_pooled
        self._id = f"gateway-{secrets.token_hex(16)}"  # no UUID, so no route for relays reaches it
        self._woken = threading.Event()
        self._is_closed = False
        self._last_batch = 0

    def _do(
        self,
        use_case: Callable[Concatenate[Service, Actor, str, Arguments], Answer],
        *arguments: Arguments.args,
        **named: Arguments.kwargs,
    ) -> Answer:
        try:
            return use_case(self._service, self._agent, self._id, *arguments, **named)
        except UnknownRelay:
            relays.open_relay(self._service, self._agent, self._id, self._server, self._is_pooled)
            return use_case(self._service, self._agent, self._id, *arguments, **named)

    def register(self, tools: list[Object], complete: bool, server_name: str | None = None) -> list[str]:
        return self._do(registering.register, tools, complete, server_name)

    def submit(self, submission: protocol.Submission) -> protocol.RequestState | None:
        return self._do(submissions.submit, submission)

    def resume(self, request_id: str, waiter: str, input: Object | None) -> protocol.RequestState:
        return self._do(submissions.resume, request_id, waiter, input)

    def follow(
        self, request_id: str, waiter: str, responses: Object | None, cancels: bool
    ) -> protocol.RequestState:
        return self._do(tasks.follow, request_id, waiter, responses, cancels)

    def leave(self, waiter: str, answered: bool) -> None:
        self._do(relays.leave, waiter, answered)

    def claim(
        self,
        request_id: str,
        definition_digest: str | None,
        sights: list[protocol.PreviewReply] | None = None,
    ) -> protocol.ClaimAnswer:
        return self._do(running.claim, request_id, definition_digest, sights)

    def preview(self, request_id: str, stamp: str, sights: list[protocol.PreviewReply]) -> None:
        self._do(previews.take, request_id, stamp, sights)

    def report(self, request_id: str, report: protocol.Report) -> None:
        self._do(running.report, request_id, report)

    def log_reads(self, batch: int, reads: list[protocol.Read]) -> None:
        """A transaction for each connection would take half of a busy node's time."""
        unlogged = self._service.unlogged
        if batch > self._last_batch:
            unlogged.add([PassedRead.unasked(self._agent.name, self._server.name, read) for read in reads])
            self._last_batch = batch
        unlogged.flush()

    def wait(self, cursor: int, running: list[str], seconds: float = limits.POLL) -> protocol.News:
        service, deadline = self._service, time.monotonic() + seconds
        with service.read() as snapshot:
            credentials.check_standing(snapshot, self._agent, Permission.CALL, service.clock())
        with service.wakeups.listening([agent_topic(self._agent.name), RELAYS], self._woken.set):
            while True:
                self._woken.clear()
                news = self._do(feed.news, cursor, running)
                if (
                    feed.is_news(news, cursor)
                    or self._is_closed
                    or not self._woken.wait(deadline - time.monotonic())
                ):
                    return news

    def close(self) -> None:
        self._do(relays.close_relay)
        self._is_closed = True
        self._woken.set()
