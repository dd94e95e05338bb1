"""One call of a gated tool: submit, wait, claim, report.

Each attempt opens a relay of its own and closes it, so calls share nothing across threads, forks or processes.
"""

import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from sayso.client.agent import HttpGate
from sayso.client.retries import persistently
from sayso.config.environment import Environment
from sayso.core import jsontext, lifecycle, limits, protocol
from sayso.core.call import Server, check_size, digest_of
from sayso.core.errors import (
    Conflict,
    Forbidden,
    InvalidInput,
    LimitReached,
    NotFound,
    SaysoError,
    Unauthenticated,
    Unavailable,
)
from sayso.core.jsontext import Object
from sayso.core.lifecycle import Status
from sayso.core.protocol import PreviewReply, Report, RequestState, Submission
from sayso.entrances.guard import values
from sayso.entrances.guard.errors import AlreadyRan, Denied, Expired, NotRun, Pending, Rejected
from sayso.entrances.guard.watcher import Watch

_WAITER = "caller"
_FIRST_HEARTBEAT_SECONDS = 5
_registered: set[tuple[object, ...]] = set()


class Identity(NamedTuple):
    """Who calls what."""

    agent: str
    server: Server
    name: str
    definition: Object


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
    has_secrets: bool = False
    """A result or an exception could hold one in any form, so neither is stored."""


@contextmanager
def translated() -> Iterator[None]:
    try:
        yield
    except (Unauthenticated, Forbidden) as error:
        raise Unavailable(str(error)) from None
    except (InvalidInput, Conflict, LimitReached, NotFound) as error:
        raise Denied(f"The call did not run. {error}") from None


class Attempt:
    def __init__(self, tool: Identity, asking: Asking) -> None:
        self._tool, self._asking = tool, asking
        with translated():
            self._environment = Environment.read()
            self._gate = HttpGate(self._environment, tool.agent, tool.server)
        self._state: RequestState | None = None
        self._report: Report | None = None
        self._declined: set[str] = set()
        self._is_over = threading.Event()
        # A cancelled caller closes from another thread than the one that waits.
        self._operating = threading.Lock()
        self.result: Any = None

    def submit(self) -> RequestState | None:
        with translated(), self._operating:
            self._state = self._submit()
            if self._state and self._decline_preview(self._state):
                self._state = self._submit()
        return self._state

    def _submit(self) -> RequestState | None:
        tool, gate, request_id = self._tool, self._gate, self._asking.request_id
        if request_id is not None:
            return persistently(
                lambda: gate.send(protocol.Resume(request=request_id, waiter=_WAITER, input=None))
            )
        check_size(self._asking.arguments)
        known_as = (
            self._environment.url,
            self._environment.home.path,
            tool.agent,
            tool.server,
            digest_of(tool.definition),
        )
        was_registered = known_as in _registered
        if not was_registered:
            self._register()
            _registered.add(known_as)
        key, sought = _key_and_parts(tool, self._asking.key)
        submission = Submission(
            waiter=_WAITER,
            tool=tool.name,
            definition=tool.definition,
            arguments=self._asking.arguments,
            input=None,
            idempotency_key=key,
        )
        if sought:
            submission["key_parts"] = sought
        state = persistently(lambda: gate.send(protocol.Submit(submission=submission)))
        if was_registered and state and state["status"] == Status.PENDING:
            self._register()  # Another process may have listed another definition, and this one needs review.
        return state

    def _register(self) -> None:
        persistently(
            lambda: self._gate.send(protocol.Register(tools=[self._tool.definition], complete=False))
        )

    def wait_and_claim(self) -> Approved | None:
        """None if the request has already run."""
        state = self.submit()
        watch = Watch(self._gate, self._asking.wait)
        if state is None:
            return Approved(jsontext.with_floats(self._asking.arguments), None)
        if state["tool"] != self._tool.name:
            raise Denied(
                f"Request {state['id']} is for {state['tool']}, not for {self._tool.name}.", state["id"]
            )
        with translated():
            while state["status"] in lifecycle.OPEN:
                if state["turn"] is not None:
                    state, approved = self._claim(state)
                    if approved:
                        return approved
                    continue
                with self._operating:
                    self._decline_preview(state)
                if watch.is_over or self._is_over.is_set():
                    break
                state = self._state = watch.next(state)
        if state["status"] == Status.SUCCEEDED:
            return None
        raise refusal(state)

    def _decline_preview(self, state: RequestState) -> bool:
        """Otherwise the approval of an edit would wait for a preview that never comes."""
        looks = state["looks"]
        if looks is None or looks["stamp"] in self._declined:
            return False
        self._declined.add(looks["stamp"])
        sights = [PreviewReply(reply=None, failure="A guarded function is not previewed.")] * len(
            looks["calls"]
        )
        persistently(
            lambda: self._gate.send(
                protocol.SendPreview(request=state["id"], stamp=looks["stamp"], sights=sights)
            )
        )
        return True

    def _claim(self, state: RequestState) -> tuple[RequestState, Approved | None]:
        with self._operating:
            if self._is_over.is_set():
                raise refusal(state)
            answer = persistently(
                lambda: self._gate.send(
                    protocol.ClaimRequest(request=state["id"], definition=digest_of(self._tool.definition))
                )
            )
            self._state = claimed = answer["request"]
            if answer["claim"] is None:
                return claimed, None
            self._report = _report("failed", reason="It did not start, because its caller left just then.")
        note = None
        if claimed["edited_arguments"] is not None:
            edited = jsontext.dump(claimed["edited_arguments"]).decode()
            note = (
                f"[Sayso] {claimed['edited_by']} edited this call before approving it. It ran with: {edited}"
            )
        return claimed, Approved(values.as_python(answer["claim"]["arguments"]), note)

    @contextmanager
    def running(self) -> Iterator[None]:
        if self._report is None:  # a read, which has no claim
            yield
            return
        threading.Thread(target=self._keep_the_claim, daemon=True).start()
        self._report = _report("unknown", reason="The function was interrupted.")
        try:
            yield
        except Exception as error:
            text = self._storable({"error": {"code": -32603, "message": f"{type(error).__name__}: {error}"}})
            self._report = _report("failed", text, f"The function raised {type(error).__name__}.")
            raise
        self._report = _report("succeeded", self._storable({"result": self.result}))

    def _storable(self, reply: Object) -> str | None:
        try:
            text = "" if self._asking.has_secrets else jsontext.dump(values.as_json(reply)).decode()
        except Exception:  # Whatever the function returned, its caller gets it.
            return None
        return text if 0 < len(text) <= limits.ARGUMENTS_BYTES else None

    def _keep_the_claim(self) -> None:
        assert self._state is not None
        cursor, pause = -1, _FIRST_HEARTBEAT_SECONDS
        while not self._is_over.wait(pause):
            pause = 1
            with suppress(SaysoError):
                cursor = self._gate.send(protocol.Wait(cursor=cursor, running=[self._state["id"]]))["cursor"]

    def stored_result(self) -> Any:
        assert self._state is not None
        if self._state["result"] is None:
            raise refusal(self._state)
        return values.as_python(jsontext.parse(self._state["result"].encode())["result"])

    def close(self) -> None:
        """A report that fails never keeps the result from the caller: the request then becomes `unknown`."""
        self._is_over.set()
        with self._operating, suppress(SaysoError):
            if self._state and (report := self._report):
                request_id = self._state["id"]
                persistently(lambda: self._gate.send(protocol.SendReport(request=request_id, report=report)))
            if self._state:
                self._gate.send(protocol.CloseRelay())


def _key_and_parts(tool: Identity, key: str | PartedKey | None) -> tuple[str, list[str]]:
    def short(part: Any) -> str:
        return digest_of([tool.name, part])[-20:]

    if isinstance(key, PartedKey):
        return "/".join(map(short, [key.scope, *key.parts])), [short(part) for part in key.sought]
    return digest_of([tool.name, key or uuid.uuid4().hex]), []


def _report(status: protocol.Outcome, result: str | None = None, reason: str | None = None) -> Report:
    return Report(status=status, result=result, reason=reason, question=None, answered=[_WAITER])


def refusal(state: RequestState) -> NotRun:
    status, comment = state["status"], f" Their comment: {state['comment']}" if state["comment"] else ""
    kind: type[NotRun]
    if status in lifecycle.OPEN:
        kind, text = Pending, f"is {status}. {state['halt'] or 'A person can see it at ' + state['url']}"
    elif status in (Status.REJECTED, Status.WITHDRAWN):
        kind, text = (
            Rejected,
            f"was {status} by {state['decided_by']}, and did not run. Do not repeat it.{comment}",
        )
    elif status in (Status.EXPIRED, Status.STALE, Status.DENIED):
        kind, text = (
            Denied if status == Status.DENIED else Expired,
            f"is {status}, and did not run. {state['reason']}",
        )
    else:
        kind, text = (
            AlreadyRan,
            f"was run before, with the outcome {status}. It has no result, and will not run again.",
        )
    message = f"The call of {state['tool']} (request {state['id']}) {text}"
    return kind(message, state["id"], status, state["comment"], state["decided_by"])
