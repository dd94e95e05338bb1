"""`Gate` inside the service, for the gateway's relays."""

import secrets
import threading
import time
from collections.abc import Callable
from typing import Concatenate, ParamSpec, TypeVar

from sayso.core import gate, limits
from sayso.core.call import Server
from sayso.core.errors import UnknownRelay
from sayso.core.jsontext import Object
from sayso.core.roles import Actor, Permission
from sayso.identity import tokens
from sayso.service import following, presence, previewing, registering, running, states, submitting
from sayso.service.context import Service
from sayso.service.reads import PassedRead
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
            presence.open_relay(self._service, self._agent, self._id, self._server, self._is_pooled)
            return use_case(self._service, self._agent, self._id, *arguments, **named)

    def register(self, tools: list[Object], complete: bool, server_name: str | None = None) -> list[str]:
        return self._do(registering.register, tools, complete, server_name)

    def submit(self, submission: gate.Submission) -> gate.RequestState | None:
        return self._do(submitting.submit, submission)

    def resume(self, request_id: str, waiter: str, input: Object | None) -> gate.RequestState:
        return self._do(submitting.resume, request_id, waiter, input)

    def follow(
        self, request_id: str, waiter: str, responses: Object | None, cancels: bool
    ) -> gate.RequestState:
        return self._do(following.follow, request_id, waiter, responses, cancels)

    def leave(self, waiter: str, answered: bool) -> None:
        self._do(presence.leave, waiter, answered)

    def claim(
        self, request_id: str, definition_digest: str | None, sights: list[gate.Sight] | None = None
    ) -> gate.ClaimAnswer:
        return self._do(running.claim, request_id, definition_digest, sights)

    def preview(self, request_id: str, stamp: str, sights: list[gate.Sight]) -> None:
        self._do(previewing.take, request_id, stamp, sights)

    def report(self, request_id: str, report: gate.Report) -> None:
        self._do(running.report, request_id, report)

    def log_reads(self, batch: int, reads: list[gate.Read]) -> None:
        """A transaction for each connection would take half of a busy node's time."""
        unlogged = self._service.unlogged
        if batch > self._last_batch:
            unlogged.add([PassedRead.unasked(self._agent.name, self._server.name, read) for read in reads])
            self._last_batch = batch
        unlogged.flush()

    def wait(self, cursor: int, running: list[str], seconds: float = limits.POLL) -> gate.News:
        service, deadline = self._service, time.monotonic() + seconds
        with service.read() as snapshot:
            tokens.check_standing(snapshot, self._agent, Permission.CALL, service.clock())
        with service.wakeups.listening([agent_topic(self._agent.name), RELAYS], self._woken.set):
            while True:
                self._woken.clear()
                news = self._do(states.news, cursor, running)
                if (
                    states.is_news(news, cursor)
                    or self._is_closed
                    or not self._woken.wait(deadline - time.monotonic())
                ):
                    return news

    def close(self) -> None:
        self._do(presence.close_relay)
        self._is_closed = True
        self._woken.set()
