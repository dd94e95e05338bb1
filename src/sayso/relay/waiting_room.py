"""The client's open calls that are not passing reads, and what the service last said of their requests."""

from collections.abc import Callable

from sayso.core import lifecycle, limits
from sayso.core.errors import SaysoError
from sayso.core.jsontext import Object
from sayso.core.lifecycle import Status
from sayso.core.protocol import Leave, RequestState
from sayso.mcp import envelope
from sayso.relay import answers, tasks
from sayso.relay.outbox import Outbox
from sayso.relay.waiter import Waiter

_REMEMBERED_ANSWERS = 256
_LATE_CANCEL_SECONDS = 5
_PROGRESS_TEXTS = {
    Status.PENDING: "Waiting for a person's approval",
    Status.APPROVED: "Approved, waiting for its turn",
    Status.RUNNING: "Approved and running",
}


class WaitingRoom:
    def __init__(
        self,
        outbox: Outbox,
        clock: Callable[[], float],
        is_in_flight: Callable[[str], bool],
        at_server: Callable[[], str | None],
    ) -> None:
        self._outbox, self._clock, self._is_in_flight = outbox, clock, is_in_flight
        self._at_server = at_server
        self.waiters: dict[envelope.Id, Waiter] = {}
        self.states: dict[str, RequestState] = {}
        self._by_request: dict[str, list[Waiter]] = {}
        self._recently_answered: dict[envelope.Id, tuple[str, float]] = {}
        self._next_due = float("inf")
        self._unjudged_bytes = 0

    @property
    def is_full(self) -> bool:
        return len(self.waiters) > limits.BACKLOG_CALLS or self._unjudged_bytes > limits.BACKLOG_BYTES

    @property
    def next_due(self) -> float:
        """No waiter has a deadline, or is owed progress, before then."""
        return self._next_due

    def holds(self, waiter: Waiter) -> bool:
        return self.waiters.get(waiter.id) is waiter

    def of(self, request_id: str) -> list[Waiter]:
        return list(self._by_request.get(request_id, ()))

    def admit(self, waiter: Waiter) -> None:
        self.waiters[waiter.id] = waiter
        self._unjudged_bytes += waiter.size
        self._recently_answered.pop(waiter.id, None)

    def attach(self, waiter: Waiter, request_id: str) -> None:
        waiter.request_id = request_id
        self._unjudged_bytes -= waiter.size
        waiter.params.pop("arguments", None)  # The service has them now, and its claim says what runs.
        self._by_request.setdefault(request_id, []).append(waiter)
        self._next_due = min(self._next_due, waiter.deadline, waiter.next_progress)

    def remove(self, waiter: Waiter) -> None:
        del self.waiters[waiter.id]
        if waiter.request_id is None:
            self._unjudged_bytes -= waiter.size
        else:
            self._by_request[waiter.request_id].remove(waiter)
            if not self._by_request[waiter.request_id]:
                del self._by_request[waiter.request_id]

    def learn(self, state: RequestState) -> RequestState:
        """Answers and news race each other, so keep whichever is newer."""
        has_lapsed = state["status"] == Status.UNKNOWN and not state["is_abandoned"]
        if has_lapsed and self._is_in_flight(state["id"]):
            # The claim's lease lapsed, as when the machine slept. The server's answer can still come.
            state = {**state, "status": Status.RUNNING}
        known = self.states.get(state["id"])
        if known is None or state["revision"] >= known["revision"]:
            self.states[state["id"]] = state
        return self.states[state["id"]]

    def forget_idle_states(self, in_use: object) -> None:
        """News can overtake the answer to a submission, so nothing is forgotten while one is under way."""
        if len(self.states) > len(self._by_request) and all(
            each.request_id for each in self.waiters.values()
        ):
            self.states = {
                request_id: state
                for request_id, state in self.states.items()
                if request_id in self._by_request or state["turn"] is not None or request_id == in_use
            }

    def _answer(self, waiter: Waiter, reply: Object | None) -> None:
        if reply is not None and not waiter.is_silent:
            self._outbox.to_client(waiter.response(reply))
        self.remove(waiter)

    def silence(self, waiter: Waiter) -> None:
        """The client has been given a task. Its waiter stays until the next poll, and replaces an earlier one."""
        if earlier := self.kept_for(waiter.request_id or ""):
            self.dismiss(earlier, None)
        self.waiters[waiter.key] = self.waiters.pop(waiter.id)
        waiter.id, waiter.params = waiter.key, tasks.undeclared(waiter.params)
        waiter.is_silent, waiter.next_progress = True, float("inf")
        self.keep(waiter)

    def kept_for(self, request_id: str) -> Waiter | None:
        return next((waiter for waiter in self.of(request_id) if waiter.is_silent), None)

    def keep(self, waiter: Waiter) -> None:
        waiter.deadline = self._clock() + limits.TASK_PATIENCE
        self._next_due = min(self._next_due, waiter.deadline)

    def deliver(self, waiter: Waiter, reply: Object) -> None:
        if waiter.is_silent:  # The next poll fetches it.
            self.dismiss(waiter, None)
            return
        self._answer(waiter, reply)
        self._recently_answered[waiter.id] = (waiter.key, self._clock())
        if len(self._recently_answered) > _REMEMBERED_ANSWERS:
            del self._recently_answered[next(iter(self._recently_answered))]

    def answer_ended(self, state: RequestState) -> None:
        """Answer the waiters of a request that has ended, here earlier or on another relay."""
        for position, waiter in enumerate(self.of(state["id"])):
            is_repeat = state["answered"] or position > 0 or waiter.is_repeat
            is_repeat &= waiter.message["method"] == "tools/call"  # A task's result stays the same.
            self.deliver(waiter, answers.of_stored_result(state, is_repeat))
            self.send_leave(waiter.key, answered=True)

    def dismiss(self, waiter: Waiter, reply: Object | None) -> None:
        """End the wait without the outcome. The request lives on."""
        self._answer(waiter, reply)
        if waiter.is_submitted:
            self.send_leave(waiter.key, answered=False)

    def refuse(self, waiter: Waiter, error: SaysoError) -> None:
        if self.holds(waiter):
            self.dismiss(waiter, waiter.refusal(error))

    def cancel(self, call_id: envelope.Id) -> bool:
        """Clients cancel when they time out. One that cancels just after its answer has thrown that away."""
        if waiter := self.waiters.get(call_id):
            self.dismiss(waiter, None)
        elif answered := self._recently_answered.pop(call_id, None):
            key, answered_at = answered
            if self._clock() - answered_at < _LATE_CANCEL_SECONDS:
                self.send_leave(key, answered=False)
        return waiter is not None

    def just_answered(self, call_id: envelope.Id) -> str | None:
        key, answered_at = self._recently_answered.get(call_id, (None, None))
        return key if answered_at == self._clock() else None

    def send_leave(self, key: str, answered: bool) -> None:
        self._outbox.tell(Leave(waiter=key, answered=answered))

    def tick(self) -> None:
        if (now := self._clock()) < self._next_due:
            return
        self._next_due = float("inf")
        for request_id, waiters in list(self._by_request.items()):
            for waiter in list(waiters):
                self._check_timers(waiter, self.states[request_id], now)

    def _check_timers(self, waiter: Waiter, state: RequestState, now: float) -> None:
        if now >= waiter.deadline and state["status"] != Status.PENDING and not waiter.had_grace:
            # A call that was approved at the last moment, or with no wait at all, gets time to run.
            waiter.had_grace = True
            waiter.deadline = now + limits.RUN_GRACE
        if now >= waiter.deadline:
            ahead = self._at_server() if state["status"] == Status.APPROVED else None
            also = answers.behind(ahead) if ahead and ahead != state["id"] else ""
            note = waiter.note if state["status"] == Status.PENDING else also
            self.dismiss(waiter, answers.of_status(state, note))
            return
        if now >= waiter.next_progress and state["status"] in lifecycle.OPEN:
            text = f"{_PROGRESS_TEXTS[Status(state['status'])]} (Sayso request {state['id']})"
            self._outbox.to_client(waiter.own_progress(text, now))
        self._next_due = min(self._next_due, waiter.deadline, waiter.next_progress)
