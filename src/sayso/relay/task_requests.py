"""The client's requests about Sayso's own tasks."""

from collections.abc import Callable

from sayso.core import jsontext, lifecycle
from sayso.core.errors import SaysoError, Unavailable
from sayso.core.jsontext import Object
from sayso.core.lifecycle import Status
from sayso.core.protocol import Follow, RequestState
from sayso.mcp import envelope
from sayso.relay import answers
from sayso.relay.outbox import Outbox
from sayso.relay.tasks import Task
from sayso.relay.waiter import Waiter
from sayso.relay.waiting_room import WaitingRoom

METHODS = frozenset({"tasks/get", "tasks/result", "tasks/cancel", "tasks/update"})


class TaskWaiter(Waiter):
    """One such request. Whatever would answer a resumed call comes out as the task."""

    def __init__(self, key: str, message: Object, task: Task, asked_at: float, room: WaitingRoom) -> None:
        super().__init__(key, message, 0, 0, float("inf"))
        self.task, self.asked_at, self._room = task, asked_at, room

    def response(self, reply: Object) -> Object:
        state, method = self._room.states.get(self.request_id or ""), self.message["method"]
        if state is None:
            return super().response(reply)
        if method == "tasks/result":
            result = jsontext.object_at(reply, "result")
            meta = {
                **jsontext.object_at(result, "_meta"),
                "io.modelcontextprotocol/related-task": {"taskId": self.task.id},
            }
            return super().response({"result": {**result, "_meta": meta}} if result else reply)
        if method != "tasks/get" and self.is_modern:
            return super().response({"result": {}})
        if state["status"] == Status.WITHDRAWN and state["decided_by"] is None:
            task = self.task.status("cancelled", self.is_modern, self.asked_at)
        elif answers.status_in(reply) in lifecycle.OPEN:
            task = self.task.status(
                "working", self.is_modern, self.asked_at, statusMessage=answers.of_task(state)
            )
        else:
            task = self.task.ended(reply, state["id"], self.is_modern, self.asked_at)
        return super().response({"result": task})


class Tasking:
    def __init__(
        self,
        outbox: Outbox,
        room: WaitingRoom,
        on_judged: Callable[[Waiter, RequestState], None],
        wall_clock: Callable[[], float],
    ) -> None:
        self._outbox, self._room, self._on_judged = outbox, room, on_judged
        self._wall_clock = wall_clock

    def take(self, waiter: TaskWaiter, outage: SaysoError | None, now: float) -> None:
        method, request_id = waiter.message["method"], waiter.task.request_id
        kept = self._room.kept_for(request_id)
        if method == "tasks/get" and kept and self._room.states[request_id]["status"] in lifecycle.OPEN:
            self._room.keep(kept, now)
            waiter.request_id = request_id
            self._outbox.to_client(waiter.response(answers.of_status(self._room.states[request_id])))
            return
        self._room.admit(waiter)
        if outage is not None:
            self._refuse(waiter, outage)
            return
        responses = jsontext.object_at(waiter.params, "inputResponses") if method == "tasks/update" else None
        waiter.is_submitted = True
        self._outbox.ask(
            Follow(
                request=request_id, waiter=waiter.key, responses=responses, cancels=method == "tasks/cancel"
            ),
            lambda state: self._on_judged(waiter, state),
            lambda error: self._refuse(waiter, error),
        )

    def _refuse(self, waiter: TaskWaiter, error: SaysoError) -> None:
        if not self._room.holds(waiter):
            return
        is_outage = isinstance(error, Unavailable)
        if is_outage and waiter.message["method"] == "tasks/get":  # An error would end the client's wait.
            reply = {
                "result": waiter.task.status(
                    "working", waiter.is_modern, waiter.asked_at, statusMessage=str(error)
                )
            }
        else:
            code = envelope.INTERNAL_ERROR if is_outage else envelope.INVALID_PARAMS
            reply = {"error": envelope.error(None, code, str(error))["error"]}
        self._room.send_away(waiter, reply)

    def release(self, waiter: Waiter, state: RequestState, now: float) -> None:
        """Answer at once with the task, if this waiter can take that. It goes on waiting in silence."""
        if isinstance(waiter, TaskWaiter):
            if waiter.message["method"] == "tasks/result":
                return
            response = waiter.response(answers.of_status(state))
        elif waiter.takes_a_task and state["status"] == Status.PENDING:
            created_at = self._wall_clock()
            task = Task(state["id"], int(created_at)).status(
                "working", waiter.is_modern, created_at, statusMessage=answers.of_task(state)
            )
            response = waiter.response(
                {"result": {"resultType": "task", **task} if waiter.is_modern else {"task": task}}
            )
        else:
            return
        self._outbox.to_client(response)
        self._room.silence(waiter, now)
