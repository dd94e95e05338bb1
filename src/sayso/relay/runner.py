"""The one path by which a call that is not a read reaches the server: claim, send, report.

Approved calls run one at a time, in the order of approval, but the next overtakes one that seems to hang.
The service repeats a claim to its owner, so the runner remembers every request that it has sent: nothing
that the service says can send one again.
"""

from collections.abc import Callable
from functools import partial

from sayso.core import jsontext, lifecycle, limits, preview_reading, protocol
from sayso.core.call import digest_of
from sayso.core.database import DIRECTIONS
from sayso.core.errors import SaysoError, Unavailable
from sayso.core.jsontext import Object
from sayso.core.protocol import Claim, ClaimAnswer, Outcome, PreviewReply, Question, Report, RequestState
from sayso.mcp import envelope
from sayso.relay import answers, tasks
from sayso.relay.catalogue import Catalogue
from sayso.relay.peers import OVERSIZED, Upstream
from sayso.relay.preview_reader import PreviewReader
from sayso.relay.waiting_room import WaitingRoom

_LISTING_RETRY_SECONDS = 2


class Run:
    def __init__(
        self, state: RequestState, sent_as: str, reads: list[protocol.PreviewRead], now: float
    ) -> None:
        self.state, self.sent_as = state, sent_as
        self.sent_at = self.heard_at = now
        self.reply: Object | None = None
        self.task_id: str | None = None
        self.reads = reads
        """To make once more when the server has answered, so that the service can see the effect."""
        self.unreported: Report | None = None
        self.is_directed = self.is_left_to_the_service = self.is_given_up = False

    def seems_hung(self, now: float) -> bool:
        is_late = now >= min(self.heard_at + limits.TURN_SILENCE, self.sent_at + limits.LONGEST_TURN)
        return is_late and self.reply is None


class Runner:
    def __init__(
        self,
        upstream: Upstream,
        clock: Callable[[], float],
        catalogue: Catalogue,
        room: WaitingRoom,
        previews: PreviewReader,
    ) -> None:
        self._outbox, self._upstream, self._clock = upstream.outbox, upstream, clock
        self._catalogue, self._room, self._previews = catalogue, room, previews
        self.runs: dict[str, Run] = {}
        """From the claim until the service has stored the outcome."""
        self._claimed: set[str] = set()
        self.current: str | None = None
        """The request that is being claimed or is at the server."""
        self.overtaken = previews.unfinished_writes
        """Those that are at the server still, and that the next call has stopped waiting for."""
        self._turns: dict[str, int] = {}
        self._not_before = 0.0
        self.is_halted = False

    @property
    def at_server(self) -> str | None:
        return self.current if self.current in self.runs else None

    @property
    def needs_tick(self) -> bool:
        return self.current is not None or bool(self._turns or self.runs)

    def is_in_flight(self, request_id: str) -> bool:
        return request_id == self.current or request_id in self.runs

    def act_on(self, state: RequestState) -> None:
        """Do what a request's latest state calls for: answer its waiters, make its preview, or claim it."""
        if run := self.runs.get(state["id"]):
            # The reply to a write that was rolled back does not say that a person withdrew it.
            if run.reply is not None and state["status"] == lifecycle.Status.WITHDRAWN:
                self._room.answer_ended(state)
            elif run.reply is not None:
                self._answer_waiters(run, is_repeat=True)
            elif state["is_abandoned"] and not run.is_left_to_the_service:
                self._give_up(run, state)
            return
        if state["status"] not in lifecycle.OPEN:
            self._room.answer_ended(state)
        self._previews.consider(state)
        if state["turn"] is None or state["id"] in self._claimed:
            self._turns.pop(state["id"], None)
        else:
            self._turns[state["id"]] = state["turn"]
        self.start_next()

    def start_next(self) -> None:
        if not self._turns or self.is_halted or self._clock() < self._not_before:
            return
        if self.current is not None:
            run = self.runs.get(self.current)
            # A poll renews only so many claims.
            if not (run and run.seems_hung(self._clock()) and len(self.runs) < limits.PENDING_PER_AGENT):
                return
            self.overtaken.add(self.current)
            self._outbox.notes.append(
                f"The server has not answered request {self.current}, so the next approved call starts beside it."
            )
        self.current = min(self._turns, key=self._turns.__getitem__)
        state = self._room.states[self.current]
        # The tool may have changed, unannounced, in the hours that the request waited.
        self._catalogue.invalidate()
        self._catalogue.when_current(partial(self._check_and_claim, state))

    def _check_and_claim(self, state: RequestState) -> None:
        if state["looks"] is None or self.is_halted:
            self._claim(state, None)
        else:
            self._previews.look(state["looks"]["calls"], partial(self._claim, state))

    def _claim(self, state: RequestState, replies: list[PreviewReply] | None) -> None:
        if self.is_halted:
            self.current = None
            return
        request_id, listed = state["id"], self._catalogue.definitions.get(state["tool"])
        definition = None if self._catalogue.failure else digest_of(listed)
        reads = state["looks"]["calls"] if state["looks"] else []
        claim = protocol.ClaimRequest(request=request_id, definition=definition, sights=replies)
        self._outbox.ask(claim, partial(self._on_claim, reads), self._on_claim_failed)

    def _on_claim_failed(self, error: SaysoError) -> None:
        assert self.current is not None
        if not isinstance(error, Unavailable):
            self._outbox.notes.append(str(error))
            self._turns.pop(self.current, None)
        self._release_server()

    def _on_claim(self, reads: list[protocol.PreviewRead], answer: ClaimAnswer) -> None:
        if answer["claim"] is None:
            self.current = None
        state = self._room.learn(answer["request"])
        self._turns.pop(state["id"], None)
        if answer["claim"] is None:
            if self._catalogue.failure:
                self._not_before = self._clock() + _LISTING_RETRY_SECONDS
            self.act_on(state)  # The service sends no news of what it has said in an answer.
            return
        self._claimed.add(state["id"])
        run = self.runs[state["id"]] = Run(state, self._upstream.new_id(), reads, self._clock())
        if self._upstream.is_closed:
            self._end_without_reply(run, "failed", "It was not sent, because the server had stopped.")
        else:
            params, run.is_directed = self._params(run, answer["claim"]), "directions" in answer["claim"]
            self._upstream.request(run.sent_as, "tools/call", params, partial(self._on_reply, run))

    def _params(self, run: Run, claim: Claim) -> Object:
        """The call exactly as claimed, in the protocol wrapping of the client that waits for it now."""
        waiters = self._room.of(run.state["id"])
        wrapping = waiters[-1].params if waiters else self._upstream.client.base_params
        if any(waiter.is_silent or waiter.message["method"] != "tools/call" for waiter in waiters):
            wrapping = tasks.undeclared(wrapping)
        meta = dict(jsontext.object_at(wrapping, "_meta"))
        meta.pop("progressToken", None)
        if any(waiter.wants_progress for waiter in waiters):
            meta["progressToken"] = run.sent_as
        params = {"name": claim["tool"], "arguments": claim["arguments"], **(claim["input"] or {})}
        if "directions" in claim:
            params[DIRECTIONS] = claim["directions"]
        if meta:
            params["_meta"] = meta
        if wrapping.get("task") is not None:
            params["task"] = wrapping["task"]
        return params

    def prepare(self, asked: Object) -> None:
        """`sayso db` asks for leave to commit, with the id of its call. Only the service can give that."""

        def answer(error: SaysoError | None) -> None:
            reply = (
                {"error": {"code": envelope.INTERNAL_ERROR, "message": str(error)}}
                if error
                else {"result": {}}
            )
            self._outbox.to_server({"jsonrpc": "2.0", "id": asked.get("id"), **reply})

        run = next(
            (run for run in self.runs.values() if run.is_directed and run.sent_as == asked.get("id")), None
        )
        if run is None:
            answer(SaysoError("There is no such write."))
        else:
            self._outbox.ask(
                protocol.Prepare(request=run.state["id"], **asked["params"]), lambda _: answer(None), answer
            )

    def _leave_to_the_service(
        self, run: Run, status: Outcome, reason: str | None, line: bytes | None = None
    ) -> None:
        """Only the service knows which request follows, or whether the write may have been committed."""
        run.is_left_to_the_service = True
        run.unreported = Report(status=status, result=None, reason=reason, question=None, answered=[])
        self._report(run, [preview_reading.replied(line)] if line else None)

    def take_progress(self, params: Object) -> None:
        run = next((run for run in self.runs.values() if run.sent_as == params.get("progressToken")), None)
        if run is None:
            return
        run.heard_at = self._clock()
        for waiter in self._room.of(run.state["id"]):
            if notification := waiter.server_progress(params):
                self._outbox.to_client(notification)

    def _on_reply(self, run: Run, reply: Object, line: bytes) -> None:
        if reply is OVERSIZED:
            reason = "The call ran, but the server's answer was past the size limit."
            self._end(run, answers.of_oversized_result(run.state), "unknown", reason=reason)
            return
        if run.is_directed and answers.is_declined(reply):
            self._leave_to_the_service(run, "stale", None, line)
            return
        if delivery := envelope.delivery_of(reply):
            reason = envelope.complaint_of(reply)
            self._end_without_reply(run, "failed" if delivery == "unsent" else "unknown", reason)
            return
        result = jsontext.object_at(reply, "result")
        task = result if result.get("resultType") == "task" else jsontext.object_at(result, "task")
        if isinstance(task.get("taskId"), str):
            self._follow_task(run, reply, task["taskId"])
        else:
            self._end(run, reply, _status_of(reply), line=line, question=_question_in(result))

    def _follow_task(self, run: Run, reply: Object, task_id: str) -> None:
        """The server runs the call as a task. Its outcome shows when the client fetches it."""
        run.reply, run.task_id = reply, task_id
        self._answer_waiters(run)
        self._let_go(run)

    def on_task_reply(self, method: str, task_id: object, reply: Object) -> Object | None:
        """Note the outcome in the server's reply to the client's `tasks/...`. Returns that reply, if changed."""
        run = next((run for run in self.runs.values() if run.task_id and run.task_id == task_id), None)
        if run is None:
            return None
        task = jsontext.object_at(reply, "result")
        if method == "tasks/result":
            outcome = reply
        elif task.get("status") == "completed" and "result" in task:
            outcome = {"result": task["result"]}
        elif task.get("status") in ("failed", "cancelled"):
            outcome = {
                "error": task.get("error") or {"code": -32603, "message": f"The task {task['status']}."}
            }
        else:
            return None
        run.task_id = None
        self._end(run, outcome, _status_of(outcome), line=jsontext.dump(outcome))
        if run.state["edited_arguments"] is None or outcome.get("error") is not None:
            return None
        noted = answers.of_result(outcome, run.state, is_repeat=False)
        return {**reply, **(noted if method == "tasks/result" else {"result": {**task, **noted}})}

    def _answer_waiters(self, run: Run, is_repeat: bool = False) -> None:
        """Give a reply that the service may not have yet to those who wait for it."""
        assert run.reply is not None
        for waiter in self._room.of(run.state["id"]):
            is_call = waiter.message["method"] == "tools/call"
            self._room.deliver(waiter, answers.of_result(run.reply, run.state, is_repeat and is_call))
            self._room.send_leave(waiter.key, answered=not waiter.has_left)

    def _give_up(self, run: Run, state: RequestState) -> None:
        """A person has given up on the answer. Should it come after all, it is still reported."""
        run.is_given_up = True
        self._room.answer_ended(state)
        if self.current == state["id"] or state["id"] in self.overtaken:
            self._outbox.to_server(
                envelope.notification("cancelled", requestId=run.sent_as, reason=state["reason"])
            )
            self._let_go(run)

    def abandon(self, reason: str) -> None:
        """No reply can come any more."""
        for run in list(self.runs.values()):
            if run.unreported:
                self._report(run, None)
            elif not run.is_left_to_the_service and (run.reply is None or run.task_id is not None):
                run.task_id = None
                self._end_without_reply(run, "unknown", reason)

    def _end_without_reply(self, run: Run, status: Outcome, reason: str) -> None:
        if run.is_directed and status == "unknown":
            self._leave_to_the_service(run, status, reason)
            return
        state: RequestState = {**run.state, "status": status, "reason": reason}
        run.state = {**state, "edited_arguments": None, "comment": None}
        self._end(run, answers.of_status(state), status, reason=reason)

    def _end(
        self,
        run: Run,
        reply: Object,
        status: Outcome,
        *,
        line: bytes | None = None,
        reason: str | None = None,
        question: Question | None = None,
    ) -> None:
        """The waiters come first: a failed report never keeps a result from the agent."""
        request_id, run.reply = run.state["id"], reply
        waiters = sorted(self._room.of(request_id), key=lambda waiter: waiter.is_silent)
        for position, waiter in enumerate(waiters):
            self._room.deliver(waiter, answers.of_result(reply, run.state, is_repeat=position > 0))
        run.unreported = Report(
            status=status,
            result=None if line is None else line.decode(errors="replace").strip(),
            reason=reason,
            question=question,
            answered=[waiter.key for waiter in waiters if not waiter.has_left],
        )
        # Only while it has the server to itself, or the reads could see the next write's effect.
        if run.reads and status == "succeeded" and question is None and self.current == request_id:
            for key in run.unreported["answered"]:  # At once, so that the same call again is a new one.
                self._room.send_leave(key, answered=True)
            run.unreported["answered"] = []
            self._previews.read(run.reads, partial(self._report, run))
        else:
            self._report(run, None)

    def _report(self, run: Run, replies: list[PreviewReply] | None) -> None:
        request_id, report, run.unreported = run.state["id"], run.unreported, None
        if report is None:
            return
        if replies:
            report["sights"] = replies
        self._outbox.tell(
            protocol.SendReport(request=request_id, report=report), partial(self._on_reported, run)
        )
        self._let_go(run)

    def _on_reported(self, run: Run, _: object) -> None:
        del self.runs[run.state["id"]]
        if run.is_left_to_the_service and (state := self._room.states.get(run.state["id"])):
            self.act_on(state)

    def _let_go(self, run: Run) -> None:
        self.overtaken.discard(run.state["id"])
        if self.current == run.state["id"]:
            self._release_server()

    def _release_server(self) -> None:
        self.current = None
        self.start_next()


def _status_of(reply: Object) -> Outcome:
    result = reply.get("result")
    is_error = reply.get("error") is not None or not isinstance(result, dict) or result.get("isError") is True
    return "failed" if is_error else "succeeded"


def _question_in(result: Object) -> Question | None:
    if result.get("resultType") != "input_required":
        return None
    state, asked = result.get("requestState"), jsontext.object_at(result, "inputRequests")
    question = Question(
        state=state if isinstance(state, str) else None,
        methods={key: str(each.get("method")) for key, each in asked.items() if isinstance(each, dict)},
    )
    return question if jsontext.is_strict(question) else None
