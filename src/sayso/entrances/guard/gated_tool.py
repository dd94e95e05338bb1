"""A tool that Python code runs itself, for sync and async callers: what Python adds to `client/attempt.py`."""

import asyncio
import contextvars
import hmac
import threading
import uuid
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future
from contextlib import closing, contextmanager
from functools import partial
from typing import Any, NamedTuple, TypeVar

from sayso.client.agent import HttpGate
from sayso.client.attempt import Attempt
from sayso.client.retries import persistently
from sayso.config.environment import Environment
from sayso.core import jsontext, limits
from sayso.core.call import Server, check_size, checked_name, digest_of
from sayso.core.jsontext import Object
from sayso.core.lifecycle import Status
from sayso.core.protocol import Register
from sayso.entrances.guard import previews, values
from sayso.entrances.guard.decorator import Guarded, read_only_functions
from sayso.entrances.guard.errors import Denied, NotRun, refusal, translated

Result = TypeVar("Result")

_registered: set[tuple[object, ...]] = set()


class Approved(NamedTuple):
    arguments: Object
    """What must run, with the person's edits."""
    note: str | None
    """If there was an edit, what the model should be told."""


class PartedKey(NamedTuple):
    """A key of which a resumed run may have kept only some parts. Each is a JSON value."""

    scope: Any
    parts: list[Any]
    sought: list[Any]
    """The parts by which to find an earlier request, surest first."""


class Asking(NamedTuple):
    """A call to make, or with `request_id` a request to go on with."""

    arguments: Object
    key: str | PartedKey | None = None
    wait: float | None = None
    request_id: str | None = None
    ignored: Object | None = None
    """The arguments that are no part of the call, such as a connection. The reads for its preview get them."""


class GatedTool:
    def __init__(
        self, definition: Object, server: str, agent: str, origin: str, function: Guarded | None = None
    ) -> None:
        self.definition: Object = values.as_json(definition)
        self._name, self._agent, self._function = (
            definition["name"],
            checked_name(agent, "an agent"),
            function,
        )
        self._server = Server(checked_name(server, "a server"), digest_of(origin), f"Python code in {origin}")

    def run(
        self, asking: Asking, invoke: Callable[[Approved], Result], restore: Callable[[Any], Result]
    ) -> Result:
        """`invoke` runs at most once. If the request already ran, `restore` gets its stored result."""
        with closing(self._attempt(asking, None)) as attempt:
            if (approved := self._wait_and_claim(attempt, asking)) is None:
                return restore(_stored_result(attempt))
            with self._running(attempt) as succeeded:
                return succeeded(invoke(approved))

    async def arun(
        self,
        asking: Asking,
        invoke: Callable[[Approved], Awaitable[Result]],
        restore: Callable[[Any], Result],
    ) -> Result:
        attempt = self._attempt(asking, asyncio.get_running_loop())
        try:
            if (approved := await _in_a_thread(lambda: self._wait_and_claim(attempt, asking))) is None:
                return restore(_stored_result(attempt))
            with self._running(attempt) as succeeded:
                return succeeded(await invoke(approved))
        finally:
            await _in_a_thread(attempt.close)

    async def ais_pending(self, asking: Asking) -> bool:
        """Make the request, or find it by its key, and do not run it."""

        def is_pending() -> bool:
            with translated():
                if not self._start(attempt, asking):
                    return False
                attempt.preview()
            return attempt.state["status"] == Status.PENDING or bool(attempt.state["halt"])

        attempt = self._attempt(asking, asyncio.get_running_loop())
        try:
            return await _in_a_thread(is_pending)
        except NotRun:
            return False
        finally:
            await _in_a_thread(attempt.close)

    def seal(self, secret: bytes) -> str:
        """Stands for a hidden value. It binds the approval to that value, and only the agent's key can test a guess."""
        with translated():
            key = persistently(HttpGate(Environment.read(), self._agent, self._server).key)
        return hmac.digest(key.encode(), secret, "sha256").hex()[:16]

    def _attempt(self, asking: Asking, loop: asyncio.AbstractEventLoop | None) -> Attempt:
        functions = read_only_functions(self._agent, self._server.name)
        if self._function:  # A function that runs SQL is previewed by SELECTs of its own.
            functions[self._name] = self._function
        with translated():
            gate = HttpGate(Environment.read(), self._agent, self._server)
        return Attempt(gate, self.definition, partial(previews.read, functions, asking.ignored or {}, loop))

    def _wait_and_claim(self, attempt: Attempt, asking: Asking) -> Approved | None:
        """None if the request has already run."""
        with translated():
            if not self._start(attempt, asking):
                return Approved(jsontext.with_floats(asking.arguments), None)
            claim = attempt.wait_and_claim(asking.wait)
        if claim is not None:
            edited = attempt.state["edited_arguments"]
            note = None if edited is None else attempt.edit_note("ran", edited)
            return Approved(values.as_python(claim["arguments"]), note)
        if attempt.state["status"] != Status.SUCCEEDED or attempt.state["result"] is None:
            raise refusal(attempt.state)
        return None

    def _start(self, attempt: Attempt, asking: Asking) -> bool:
        """False if the call is a read."""
        if asking.request_id is not None:
            attempt.resume(asking.request_id)
            request_id, asked_for = attempt.state["id"], attempt.state["tool"]
            if asked_for != self._name:
                raise Denied(f"Request {request_id} is for {asked_for}, not for {self._name}.", request_id)
            return True
        check_size(asking.arguments)
        # The service plans a preview only with tools that it knows, and these may never have been called.
        others = read_only_functions(self._agent, self._server.name).values()
        tools = [self.definition, *(each.tool.definition for each in others if each.name != self._name)]
        environment, register = Environment.read(), Register(tools=tools, complete=False)
        known_as = (environment.url, environment.home.path, self._agent, self._server, digest_of(tools))
        if not (was_registered := known_as in _registered):
            attempt.send(register)
            _registered.add(known_as)
        is_request = attempt.submit(asking.arguments, None, *self._key_and_parts(asking.key))
        if was_registered and is_request and attempt.state["status"] == Status.PENDING:
            attempt.send(register)  # Another process may have listed another definition since.
        return is_request

    def _key_and_parts(self, key: str | PartedKey | None) -> tuple[str, list[str]]:
        def short(part: Any) -> str:
            return digest_of([self._name, part])[-20:]

        if isinstance(key, PartedKey):
            return "/".join(map(short, [key.scope, *key.parts])), [short(part) for part in key.sought]
        return digest_of([self._name, key or uuid.uuid4().hex]), []

    @contextmanager
    def _running(self, attempt: Attempt) -> Iterator[Callable[[Result], Result]]:
        def succeeded(result: Result) -> Result:
            attempt.record("succeeded", self._storable({"result": result}) if attempt.is_claimed else None)
            return result

        attempt.record("unknown", reason="The function was interrupted.")
        try:
            yield succeeded
        except Exception as error:
            text = self._storable({"error": {"code": -32603, "message": f"{type(error).__name__}: {error}"}})
            attempt.record("failed", text, f"The function raised {type(error).__name__}.")
            raise

    def _storable(self, reply: Object) -> str | None:
        if self._function and self._function.secret:  # A result or an exception could hold it in any form.
            return None
        try:
            text = jsontext.dump(values.as_json(reply)).decode()
        except Exception:  # Whatever the function returned, its caller gets it.
            return None
        return text if len(text) <= limits.ARGUMENTS_BYTES else None


def _stored_result(attempt: Attempt) -> Any:
    return values.as_python(jsontext.parse(str(attempt.state["result"]).encode())["result"])


async def _in_a_thread(job: Callable[[], Result]) -> Result:
    """Not in the loop's own pool, which a few calls that wait for hours would fill."""
    future: Future[Result] = Future()
    future.set_running_or_notify_cancel()

    def work() -> None:
        try:
            future.set_result(job())
        except BaseException as error:
            future.set_exception(error)

    # A preview's reads get the caller's context variables from this thread.
    threading.Thread(target=contextvars.copy_context().run, args=[work], daemon=True).start()
    return await asyncio.wrap_future(future)
