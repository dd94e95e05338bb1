"""A tool that Python code runs itself, behind the same gate as a relay's, for sync and async callers."""

import asyncio
import hashlib
import hmac
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from sayso.client.agent import HttpGate
from sayso.client.retries import persistently
from sayso.config.environment import Environment
from sayso.core.call import DEFAULT_AGENT, Server, checked_name, digest_of
from sayso.core.jsontext import Object
from sayso.core.lifecycle import Status
from sayso.entrances.guard import values
from sayso.entrances.guard.attempt import Approved, Asking, Attempt, Identity, translated
from sayso.entrances.guard.errors import NotRun

Result = TypeVar("Result")


def _unchanged(stored: Any) -> Any:
    return stored


class GatedTool:
    def __init__(
        self,
        name: str,
        description: str,
        input_schema: Object,
        *,
        server: str = "python",
        agent: str = DEFAULT_AGENT,
        origin: str = "an agent framework",
    ) -> None:
        self.name = name
        self._identity = Identity(
            checked_name(agent, "an agent"),
            Server(checked_name(server, "a server"), digest_of(origin), f"Python code in {origin}"),
            name,
            values.as_json({"name": name, "description": description, "inputSchema": input_schema}),
        )

    def run(
        self,
        arguments: Object,
        invoke: Callable[[Approved], Result],
        *,
        key: str | None = None,
        wait: float | None = None,
        restore: Callable[[Any], Result] = _unchanged,
    ) -> Result:
        """`invoke` runs at most once. If the call with this `key` already ran, `restore` gets its stored result."""
        return self.ask(Asking(values.as_json(arguments), key, wait), invoke, restore)

    async def arun(
        self,
        arguments: Object,
        invoke: Callable[[Approved], Awaitable[Result]],
        *,
        key: str | None = None,
        wait: float | None = None,
        restore: Callable[[Any], Result] = _unchanged,
    ) -> Result:
        return await self.aask(Asking(values.as_json(arguments), key, wait), invoke, restore)

    async def ais_pending(self, arguments: Object, *, key: str) -> bool:
        """Make the request, or find it by its `key`, and run nothing."""
        attempt = Attempt(self._identity, Asking(values.as_json(arguments), key))
        try:
            state = await _in_a_thread(attempt.submit)
        except NotRun:
            return False
        finally:
            await _in_a_thread(attempt.close)
        return state is not None and (state["status"] == Status.PENDING or bool(state["halt"]))

    def ask(
        self, asking: Asking, invoke: Callable[[Approved], Result], restore: Callable[[Any], Result]
    ) -> Result:
        attempt = Attempt(self._identity, asking)
        try:
            approved = attempt.wait_and_claim()
            if approved is None:
                return restore(attempt.stored_result())
            with attempt.running():
                attempt.result = result = invoke(approved)
            return result
        finally:
            attempt.close()

    async def aask(
        self,
        asking: Asking,
        invoke: Callable[[Approved], Awaitable[Result]],
        restore: Callable[[Any], Result],
    ) -> Result:
        attempt = Attempt(self._identity, asking)
        try:
            approved = await _in_a_thread(attempt.wait_and_claim)
            if approved is None:
                return restore(attempt.stored_result())
            with attempt.running():
                attempt.result = result = await invoke(approved)
            return result
        finally:
            await _in_a_thread(attempt.close)

    def seal(self, secret: bytes) -> str:
        """Stands for a hidden value. It binds the approval to that value, and only the agent's key can test a guess."""
        with translated():
            key = persistently(HttpGate(Environment.read(), self._identity.agent, self._identity.server).key)
        return hmac.new(key.encode(), secret, hashlib.sha256).hexdigest()[:16]


async def _in_a_thread(job: Callable[[], Result]) -> Result:
    """Not in the loop's own pool, which a few calls that wait for hours would fill."""
    future: Future[Result] = Future()
    future.set_running_or_notify_cancel()

    def work() -> None:
        try:
            future.set_result(job())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return await asyncio.wrap_future(future)
