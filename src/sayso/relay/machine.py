"""The relay's state machine: a message in, actions out.

A `tools/call` reaches the server in one of three ways, and no other:

1. its tool is in `Catalogue.passing`, the reads that the service lets pass unasked;
2. the service judged this very call to be a read, the client's or one that `PreviewReader` makes for a preview;
3. `Runner` holds a claim on it.

A method that Sayso does not know reaches it only if the policy names that method.

Towards the server goes only Sayso's own serialisation of what it parsed. Towards the client go the
server's own bytes. The caller makes sure that one method runs at a time.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, cast

from sayso.core import jsontext, lifecycle, limits, preview_reading
from sayso.core.call import RESUME_TOOL, check_size
from sayso.core.database import DIRECTIONS, PREPARE, TOOL, Directions
from sayso.core.errors import InvalidInput, NotFound, SaysoError, Unavailable
from sayso.core.jsontext import Object
from sayso.core.protocol import (
    Instruction,
    News,
    Operation,
    PreviewReply,
    RequestState,
    Resume,
    Submission,
    Submit,
)
from sayso.mcp import envelope
from sayso.mcp.envelope import Id, Refusal
from sayso.relay import answers, task_requests, tasks
from sayso.relay.catalogue import Catalogue
from sayso.relay.outbox import Outbox
from sayso.relay.peers import OVERSIZED, Client, Extensions, Named, Upstream
from sayso.relay.preview_reader import PreviewReader
from sayso.relay.readlog import ReadLog
from sayso.relay.runner import Runner
from sayso.relay.task_requests import TaskWaiter
from sayso.relay.tasks import Task
from sayso.relay.waiter import Waiter
from sayso.relay.waiting_room import WaitingRoom

_SIZE_LIMIT = f"{limits.MESSAGE_BYTES // limits.MIB} MiB"
_GREETINGS = ("initialize", "server/discover")
_INSPECTED = frozenset({*_GREETINGS, "tools/list", "tasks/get", "tasks/result", "tasks/cancel"})
_UNNAMED = "MCP defines no {} {!r}, and the policy does not name it under this server's `extensions`."


class _Inspected(NamedTuple):
    """A forwarded request whose reply the relay inspects, or one that waits for word of extensions."""

    method: str
    params: Object
    epoch: int


def _names(named: Named | SaysoError, method: str) -> bool:
    return isinstance(named, dict) and any(method in methods for methods in named.values())


def _extensions_in(reply: Object) -> Object:
    return jsontext.object_at(jsontext.object_at(reply.get("result"), "capabilities"), "extensions")


class Relay:
    def __init__(self, id_prefix: str, wait: float | None, wall_clock: Callable[[], float]) -> None:
        """Every `now` is from a monotonic clock. `wall_clock` is only for times that are shown or logged."""
        self._wall_clock = wall_clock
        self.outbox = Outbox()
        self._client = Client(wait)
        self._upstream = Upstream(self.outbox, self._client, id_prefix)
        self._catalogue = Catalogue(self._upstream, self._clock)
        self._room = WaitingRoom(
            self.outbox,
            self._clock,
            lambda each: self._runner.is_in_flight(each),
            lambda: self._runner.at_server,
        )
        self._previews = PreviewReader(self._upstream, self._clock)
        self._runner = Runner(self._upstream, self._clock, self._catalogue, self._room, self._previews)
        self._reads = ReadLog(self.outbox)
        self._extensions = Extensions(self.outbox)
        self._forwarded: dict[Id, _Inspected | Waiter | None] = {}
        """A waiter is that of a read for `sayso db`, which may yet find that it is none."""
        self._asked_by_server: set[Id] = set()
        self.outage: SaysoError | None = None
        self._last_news: News | None = None
        self._is_closing = self._directs_reads = False
        self._now = 0.0

    def _clock(self) -> float:
        return self._now

    @property
    def is_congested(self) -> bool:
        """While this holds, the transport stops reading from the client."""
        return (
            self._reads.is_behind or self._room.is_full or self._extensions.is_full
        ) and self.outage is None

    @property
    def is_busy(self) -> bool:
        """Some call is on its way to the server, or a write is there."""
        # A driver may ask this without holding the relay, so the loop is over a copy.
        may_come_back = self._directs_reads and Waiter in map(type, list(self._forwarded.values()))
        has_a_turn = self._runner.current is not None or bool(self._runner.overtaken)
        return has_a_turn or bool(self._room.waiters or self._extensions.waiting) or may_come_back

    @property
    def only_passes_on(self) -> bool:
        """Whether all that the server owes goes straight to the client. Any thread may ask at any time."""
        return not (self._upstream.awaited or self._runner.current or any(self._forwarded.values()))

    @property
    def needs_tick(self) -> bool:
        """While this is false, `tick` has nothing to do, and nothing under way reads the relay's clock."""
        return self._has_work_under_way or bool(self._room.waiters or self._room.states)

    @property
    def _has_work_under_way(self) -> bool:
        return (
            self._catalogue.needs_tick
            or self._reads.needs_tick
            or self._previews.needs_tick
            or self._runner.needs_tick
        )

    @property
    def next_due(self) -> float:
        """Just after a `tick`: until then only a message can give it something to do, however many calls are held."""
        return self._now if self._has_work_under_way or self.outbox.service else self._room.next_due

    @property
    def is_writing(self) -> bool:
        """To end it now would lose an outcome that somebody wants."""
        return not all(run.is_given_up for run in self._runner.runs.values())

    @property
    def running(self) -> list[str]:
        return list(self._runner.runs)

    # From the client

    def from_client(self, line: bytes, now: float) -> None:
        try:
            message = envelope.read_client_message(line)
        except Refusal as refusal:
            self.fail_server_request(line[: envelope.EDGE_BYTES], line[-envelope.EDGE_BYTES :], str(refusal))
            if line.strip():
                self.outbox.to_client(envelope.error(refusal.request_id, refusal.code, str(refusal)))
        else:
            self.take(message, len(line), now)

    def take(self, message: Object, size: int, now: float) -> None:
        """A message that `envelope.read_client_message` has accepted."""
        self._now = now
        try:
            if "method" not in message:
                self._on_response(message)
            elif "id" in message:
                self._on_request(message, size)
            elif message["method"] in envelope.NOTIFICATIONS:
                self._on_notification(message)
            else:
                self._when_named(partial(self._on_unknown_notification, message), size)
        except Refusal as refusal:
            self.outbox.to_client(envelope.error(refusal.request_id, refusal.code, str(refusal)))

    def abandon(self, request_id: Id, now: float) -> None:
        """No answer to this request can reach the client any more."""
        self._now = now
        self._room.cancel(request_id)
        if isinstance(waiter := self._forwarded.get(request_id), Waiter):
            waiter.has_left = True

    def waiter_answered_by(self, request_id: Id) -> str | None:
        """If the reply that was just put out holds a request's outcome, the key of the waiter that it ends."""
        return self._room.just_answered(request_id)

    def passes_unseen(self, request_id: Id) -> bool:
        """Whether `take_from_server` needs only the id of this request's reply."""
        return request_id in self._forwarded and self._forwarded[request_id] is None

    def definition_of(self, tool: str) -> Object | None:
        return self._catalogue.definitions.get(tool)

    def oversized_from_client(self, start: bytes, end: bytes) -> None:
        edges = envelope.read_edges(start, end)
        request_id = edges.get("id") if "method" in edges and envelope.is_id(edges.get("id")) else None
        text = f"the message is larger than {_SIZE_LIMIT} and was not forwarded, so nothing ran."
        self.outbox.to_client(envelope.error(request_id, envelope.INVALID_REQUEST, text))
        self.fail_server_request(start, end, text)

    def _on_response(self, message: Object) -> None:
        if envelope.is_id(request_id := message.get("id")):
            self._asked_by_server.discard(request_id)
        self.outbox.to_server(message)

    def fail_server_request(self, start: bytes, end: bytes, why: str) -> None:
        """If the refused message was the client's response to the server, the server must not wait for ever."""
        edges = envelope.read_edges(start, end)
        if "method" not in edges and envelope.is_id(edges.get("id")) and edges["id"] in self._asked_by_server:
            self._on_response(envelope.error(edges["id"], envelope.INTERNAL_ERROR, why))

    def client_closed(self) -> None:
        """Calls that are not yet judged still get their turn, but nobody waits for a person any more."""
        if self._is_closing:
            return
        self._is_closing = True
        for waiter in list(self._room.waiters.values()):
            if waiter.request_id in self._runner.runs:
                waiter.has_left = True
            elif waiter.request_id is not None:
                self._room.dismiss(waiter, answers.of_status(self._room.states[waiter.request_id]))

    def _on_request(self, message: Object, size: int) -> None:
        request_id, method, params = message["id"], message["method"], message.get("params") or {}
        if (
            request_id in self._forwarded
            or request_id in self._room.waiters
            or request_id in self._upstream.awaited
        ):
            # With that id on the error, the client would take it for the answer to the open request.
            raise Refusal(envelope.INVALID_REQUEST, f"the id {str(request_id)[:80]!r} is already in use.")
        if self._upstream.is_closed:
            raise Refusal(envelope.INTERNAL_ERROR, "the server has stopped, so nothing ran.", request_id)
        meta = params.get("_meta")
        if method == "initialize":
            self._client.on_initialize(params)
        elif type(meta) is dict and envelope.PROTOCOL_VERSION in meta:
            self._client.on_meta(meta)
        elif method == "tools/call" and not self._client.has_initialized:
            raise Refusal(envelope.INVALID_REQUEST, "send initialize before tools/call.", request_id)

        if method in task_requests.METHODS and (task := Task.named_by(params)):
            self._follow(TaskWaiter(self._upstream.new_id(), message, task, self._wall_clock(), self._room))
        elif method != "tools/call":
            self._on_other_request(message, _Inspected(method, params, self._catalogue.epoch), size)
        elif params["name"] in self._catalogue.passing and self.outage is None:
            self._pass_read(message, size)
        else:
            waiter = Waiter(self._upstream.new_id(), message, size, self._now, self._client.wait)
            standing = self._catalogue.standing if params["name"] == TOOL and self.outage is None else None
            if standing:
                self._direct_read(waiter, {**standing, "must_prove": True})
            else:
                self._admit(waiter)

    def _on_other_request(self, message: Object, request: _Inspected, size: int) -> None:
        if request.method in envelope.REQUESTS:
            self._forward(message, request if request.method in _INSPECTED else None)
        else:
            self._forwarded[message["id"]] = request
            self._when_named(partial(self._on_unknown_request, message, request), size)

    def _on_notification(self, message: Object) -> None:
        if message["method"] == "notifications/cancelled":
            call_id = (message.get("params") or {}).get("requestId")
            # The server never hears that a write was cancelled: it would not answer, and the outcome be lost.
            if not envelope.is_id(call_id) or self._room.cancel(call_id) or call_id not in self._forwarded:
                return
            if isinstance(waiter := self._forwarded[call_id], Waiter):
                waiter.has_left = True  # Its answer says whether it was a read, for the log.
            else:
                del self._forwarded[call_id]
        self.outbox.to_server(message)

    def _forward(self, message: Object, inspected: _Inspected | None = None) -> None:
        self._forwarded[message["id"]] = inspected
        self.outbox.to_server(message)

    def _pass_read(self, message: Object, size: int) -> None:
        self._forward(message)
        self._reads.add(self._wall_clock(), message["params"], size)

    def _direct_read(self, waiter: Waiter, directions: Directions) -> None:
        self._forwarded[waiter.id], self._directs_reads = waiter, True
        self.outbox.to_server({**waiter.message, "params": {**waiter.params, DIRECTIONS: directions}})

    def _log_directed_read(self, forwarded: object) -> None:
        """The service logs those that it has judged."""
        if isinstance(forwarded, Waiter) and not forwarded.is_submitted:
            self._reads.add(self._wall_clock(), forwarded.params, forwarded.size)

    def _on_directed_read(self, waiter: Waiter, reply: Object, line: bytes) -> None:
        is_declined = answers.is_declined(reply)
        if not is_declined:
            self._log_directed_read(waiter)
        if waiter.has_left:
            return
        if not is_declined:
            self.outbox.client.append(line)
        elif waiter.is_submitted:
            self._room.admit(waiter)
            self._submit_again(waiter, [preview_reading.replied(line)])
        else:
            self._admit(waiter)

    # Extensions that Sayso does not know

    def _when_named(self, then: Callable[[Named | SaysoError], None], size: int) -> None:
        if self.outage is None:
            self._extensions.when_known(then, size)
        else:
            then(self.outage)

    def _on_unknown_request(self, message: Object, request: _Inspected, named: Named | SaysoError) -> None:
        if self._forwarded.get(message["id"]) is not request:  # It has been cancelled.
            return
        if _names(named, request.method):
            self._forward(message)
            return
        del self._forwarded[message["id"]]
        if isinstance(named, SaysoError):
            code, text = envelope.INTERNAL_ERROR, f"the request was not forwarded. {named}"
        else:
            code, text = envelope.METHOD_NOT_FOUND, _UNNAMED.format("method", request.method[:80])
        self.outbox.to_client(envelope.error(message["id"], code, text))

    def _on_unknown_notification(self, message: Object, named: Named | SaysoError) -> None:
        if _names(named, message["method"]):
            self.outbox.to_server(message)
        else:
            why = (
                named
                if isinstance(named, SaysoError)
                else _UNNAMED.format("notification", message["method"][:80])
            )
            self.outbox.notes.append(f"Dropped a notification: {why}")

    def _advertise(self, request: _Inspected, reply: Object, named: Named | SaysoError) -> None:
        """A client that was offered an extension whose methods are refused would break on it."""
        if self._forwarded.get(reply["id"]) is not request:
            return
        del self._forwarded[reply["id"]]
        offered = _extensions_in(reply)
        for name in sorted(offered.keys() - envelope.EXTENSIONS):
            if isinstance(named, SaysoError) or name not in named:
                del offered[name]
                why = (
                    named
                    if isinstance(named, SaysoError)
                    else "The policy does not name it under `extensions`."
                )
                self.outbox.notes.append(f"The server's extension {name[:80]!r} is not advertised. {why}")
        self.outbox.to_client(reply)

    # Calls that the service must judge

    def _admit(self, waiter: Waiter) -> None:
        self._room.admit(waiter)
        name = waiter.params["name"]
        if name == RESUME_TOOL or self.outage is not None:
            self._route(waiter)
            return
        if self._catalogue.is_current and name not in self._catalogue.definitions:
            self._catalogue.invalidate()
        self._catalogue.when_current(partial(self._route, waiter))

    def _route(self, waiter: Waiter) -> None:
        if not self._room.holds(waiter):
            return
        name = waiter.params["name"]
        try:
            if self.outage is not None:
                raise self.outage.with_traceback(None)
            if name == RESUME_TOOL:
                self._resume(waiter)
            elif self._catalogue.outage is not None:  # Nobody is asked about a call that cannot be judged.
                raise Unavailable(self._catalogue.outage)
            elif name in self._catalogue.passing:
                self._room.remove(waiter)
                self._pass_read(waiter.message, waiter.size)
            else:
                self._submit(waiter)
        except SaysoError as error:
            self._room.refuse(waiter, error)

    def _submit(self, waiter: Waiter) -> None:
        submission = Submission(
            waiter=waiter.key,
            tool=waiter.params["name"],
            definition=self._catalogue.definitions.get(waiter.params["name"]),
            arguments=waiter.params.get("arguments") or {},
            input=waiter.input,
            idempotency_key=None,
            will_read="always",
        )
        if waiter.sights:
            submission["sights"] = waiter.sights
        check_size(submission["arguments"])
        waiter.epoch, waiter.note = self._catalogue.epoch, self._catalogue.failure or ""
        waiter.takes_a_task = tasks.is_accepted(waiter.params, submission["definition"])
        self._ask(waiter, Submit(submission=submission))

    def _resume(self, waiter: Waiter) -> None:
        request_id = jsontext.object_at(waiter.params, "arguments").get("id")
        if not isinstance(request_id, str):
            raise InvalidInput(f'{RESUME_TOOL} needs the id from the pending answer, as {{"id": "..."}}.')
        self._ask(waiter, Resume(request=request_id, waiter=waiter.key, input=waiter.input))

    def _follow(self, waiter: TaskWaiter) -> None:
        if response := waiter.known_response():
            self.outbox.to_client(response)
            return
        self._room.admit(waiter)
        if self.outage is None:
            self._ask(waiter, waiter.operation())
        else:
            self._room.refuse(waiter, self.outage)

    def _ask(self, waiter: Waiter, operation: Operation[Any]) -> None:
        waiter.is_submitted = True
        self.outbox.ask(operation, partial(self._on_judged, waiter), partial(self._room.refuse, waiter))

    def _on_instruction(self, waiter: Waiter, instruction: Instruction) -> None:
        if "reads" in instruction:
            self._previews.read(instruction["reads"], partial(self._submit_again, waiter))
            return
        self._room.remove(waiter)
        if "directions" in instruction:
            if instruction.get("is_standing") and waiter.epoch == self._catalogue.epoch:
                self._catalogue.standing = instruction["directions"]
            self._direct_read(waiter, instruction["directions"])
        else:
            self._forward(waiter.message)

    def _submit_again(self, waiter: Waiter, sights: list[PreviewReply]) -> None:
        waiter.sights = sights
        self._route(waiter)

    def _on_judged(self, waiter: Waiter, answer: Object | None) -> None:
        if not self._room.holds(waiter):
            return
        if answer is None or "id" not in answer:
            self._on_instruction(waiter, cast(Instruction, answer or {}))
            return
        self._room.attach(waiter, answer["id"])
        state = self._room.learn(cast(RequestState, answer))
        if self._is_closing and state["status"] == lifecycle.Status.PENDING:
            self._room.dismiss(waiter, answers.of_status(state))
        is_waiting = self._room.holds(waiter) and state["status"] in lifecycle.OPEN
        if is_waiting and (task := task_requests.early_response(waiter, state, self._wall_clock())):
            self.outbox.to_client(task)
            self._room.silence(waiter)
        self._runner.act_on(state)
        self._room.tick()

    # From the service

    def from_service(self, news: News, now: float) -> None:
        self._now = now
        self._note_store_changes(news)
        self._catalogue.on_gate_revision(news["gate_revision"])
        self._extensions.on_gate_revision(news["gate_revision"])
        # All of them first, so that calls approved together start in their order.
        states = [self._room.learn(state) for state in news["requests"]]
        for state in sorted(states, key=lambda state: state["turn"] or 0):
            self._runner.act_on(state)

    def _note_store_changes(self, news: News) -> None:
        before, self._last_news = self._last_news, news
        warning, new_home = news.get("store_warning"), news.get("new_home")
        if warning and (before is None or before.get("store_warning") != warning):
            self.outbox.notes.append(warning)
        if new_home and before and before.get("new_home") != new_home:
            self.outbox.notes.append(
                "Sayso's home was deleted or moved, and its store, its policy and any pause with it. "
                "A new home has begun."
            )

    def service_reconnected(self) -> None:
        """The service is back after a break, perhaps with another store, which knows nothing of this relay."""
        self._catalogue.on_gate_revision(None)
        self._extensions.on_gate_revision(None)
        for waiter in self._room.waiters.values():
            if (request_id := waiter.request_id) is not None:
                resume = Resume(request=request_id, waiter=waiter.key, input=None)
                self.outbox.ask(resume, self._on_resumed, partial(self._on_lost, waiter))

    def _on_resumed(self, state: RequestState) -> None:
        self._runner.act_on(self._room.learn(state))

    def _on_lost(self, waiter: Waiter, error: SaysoError) -> None:
        state = self._room.states.get(waiter.request_id or "")
        if isinstance(error, NotFound) and state and state["status"] in lifecycle.UNCLAIMED:
            self._room.refuse(
                waiter, Unavailable("Sayso's store was deleted or replaced, and its request with it.")
            )

    def service_lost(self, error: SaysoError) -> None:
        if self.outage is None:
            self.outbox.notes.append(f"Refusing every call. {error}")
        self.outage = error
        self._runner.is_halted = True
        self._catalogue.release_all()
        self._extensions.release_all(error)

    def service_back(self, now: float) -> None:
        if self.outage is not None:
            self.outbox.notes.append("The service is back.")
            self.outage, self._now = None, now
            self._runner.is_halted = self._upstream.is_closed
            self._runner.start_next()

    def tick(self, now: float) -> None:
        self._now = now
        self._reads.tick()
        self._catalogue.tick()
        self._previews.tick()
        self._room.tick()
        self._runner.start_next()
        self._room.forget_idle_states(in_use=self._runner.current)

    # From the server

    def from_server(self, line: bytes, now: float) -> None:
        noise, message, line = envelope.read_server_line(line)
        if noise:
            self.outbox.notes.append(f"The server printed: {noise[:2000].decode(errors='replace').rstrip()}")
        if message is not None:
            self.take_from_server(message, line, now)

    def take_from_server(self, message: Object, line: bytes, now: float) -> None:
        """A message that `envelope.read_server_line` has accepted, with its bytes, which may go to the client."""
        self._now = now
        if "method" in message:
            self._on_server_request(message, line)
        else:
            self._on_reply(message.get("id"), message, line)

    def oversized_from_server(self, start: bytes, end: bytes) -> None:
        edges = envelope.read_edges(start, end)
        self.outbox.notes.append(f"Dropped a message from the server that is larger than {_SIZE_LIMIT}.")
        request_id = edges.get("id")
        if not envelope.is_id(request_id):
            return
        if "method" in edges:
            self.outbox.to_server(
                envelope.error(request_id, envelope.INVALID_REQUEST, "the request is too large.")
            )
        elif on_reply := self._upstream.awaited.pop(request_id, None):
            on_reply(OVERSIZED, b"")
        elif request_id in self._forwarded:
            self._log_directed_read(self._forwarded.pop(request_id))
            text = (
                f"the request ran, but its answer is larger than {_SIZE_LIMIT} and was dropped. Ask for less."
            )
            self.outbox.to_client(envelope.error(request_id, envelope.INTERNAL_ERROR, text))

    def server_closed(self, why: str) -> None:
        """Every open call gets an answer."""
        self._upstream.is_closed = self._runner.is_halted = True
        self._runner.abandon(f"{why} before the server answered.")
        self._extensions.release_all(Unavailable(f"{why}."))
        for request_id, forwarded in self._forwarded.items():
            self._log_directed_read(forwarded)
            self.outbox.to_client(
                envelope.error(request_id, envelope.INTERNAL_ERROR, f"{why} before the server answered.")
            )
        self._forwarded.clear()
        for waiter in list(self._room.waiters.values()):
            if waiter.request_id is None:
                self._room.refuse(waiter, Unavailable(f"{why}."))
            else:
                also = f"{why}. The request is kept: resume it once the server is back."
                self._room.dismiss(waiter, answers.of_status(self._room.states[waiter.request_id], also))
        self._catalogue.release_all()
        self._reads.flush()

    def _on_server_request(self, message: Object, line: bytes) -> None:
        method = message["method"]
        if method == PREPARE:
            self._runner.prepare(message)
            return
        if envelope.is_id(message.get("id")):
            self._asked_by_server.add(message["id"])
        if method == "notifications/tools/list_changed":
            self._catalogue.on_list_changed()
        elif method == "notifications/progress":
            params = jsontext.object_at(message, "params")
            if self._upstream.is_own(params.get("progressToken")):
                self._runner.take_progress(params)
                return
        self.outbox.client.append(line)

    def _on_reply(self, request_id: object, reply: Object, line: bytes) -> None:
        if not envelope.is_id(request_id):
            if "error" in reply:
                self.outbox.client.append(line)
        elif request_id in self._forwarded:
            inspected = self._forwarded.pop(request_id)
            if isinstance(inspected, Waiter):
                self._on_directed_read(inspected, reply, line)
                return
            changed = inspected and self._inspect(inspected, reply)
            if (
                inspected
                and inspected.method in _GREETINGS
                and _extensions_in(reply).keys() - envelope.EXTENSIONS
            ):
                self._forwarded[request_id] = inspected
                self._when_named(partial(self._advertise, inspected, changed or reply), len(line))
            elif changed:
                self.outbox.to_client(changed)
            else:
                self.outbox.client.append(line)
        elif on_reply := self._upstream.awaited.pop(request_id, None):
            on_reply(reply, line)
        # Any other reply is late, or answers a held call that the server never got.

    def _inspect(self, request: _Inspected, reply: Object) -> Object | None:
        """Returns the reply to send in place of the server's, if any."""
        result = jsontext.object_at(reply, "result")
        self._upstream.on_result(result)
        if request.method == "initialize":
            return None
        if request.method == "server/discover":
            return tasks.advertised(reply) if tasks.is_declared(request.params) else None
        if request.method != "tools/list":
            return self._runner.on_task_reply(request.method, request.params.get("taskId"), reply)
        if not isinstance(result.get("tools"), list):
            return None
        is_first = request.params.get("cursor") is None
        self._catalogue.on_client_page(result, is_first, request.epoch)
        tools = [
            tool for tool in result["tools"] if not isinstance(tool, dict) or tool.get("name") != RESUME_TOOL
        ]
        return {
            **reply,
            "result": {**result, "tools": [*tools, answers.RESUME_DEFINITION] if is_first else tools},
        }
