"""The client's requests about Sayso's own tasks."""

from sayso.core import jsontext, lifecycle
from sayso.core.errors import SaysoError, Unavailable
from sayso.core.jsontext import Object
from sayso.core.lifecycle import Status
from sayso.core.protocol import Follow, RequestState
from sayso.mcp import envelope
from sayso.relay import answers
from sayso.relay.tasks import Task
from sayso.relay.waiter import Waiter
from sayso.relay.waiting_room import WaitingRoom

METHODS = frozenset({"tasks/get", "tasks/result", "tasks/cancel", "tasks/update"})


class TaskWaiter(Waiter):
    """A `tasks/...` request. It waits as a resumed call does, and its answer is wrapped as a task."""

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

    def refusal(self, error: SaysoError) -> Object:
        is_outage = isinstance(error, Unavailable)
        if is_outage and self.message["method"] == "tasks/get":  # An error would end the client's wait.
            return {
                "result": self.task.status("working", self.is_modern, self.asked_at, statusMessage=str(error))
            }
        code = envelope.INTERNAL_ERROR if is_outage else envelope.INVALID_PARAMS
        return {"error": envelope.error(None, code, str(error))["error"]}

    def operation(self) -> Follow:
        method, request_id = self.message["method"], self.task.request_id
        responses = jsontext.object_at(self.params, "inputResponses") if method == "tasks/update" else None
        return Follow(
            request=request_id, waiter=self.key, responses=responses, cancels=method == "tasks/cancel"
        )

    def known_response(self) -> Object | None:
        """The response to a poll of an open request that the relay still waits for. It needs no round trip."""
        kept, state = self._room.kept_for(self.task.request_id), self._room.states.get(self.task.request_id)
        if self.message["method"] != "tasks/get" or not (
            kept and state and state["status"] in lifecycle.OPEN
        ):
            return None
        self._room.keep(kept)
        self.request_id = self.task.request_id
        return self.response(answers.of_status(state))


def early_response(waiter: Waiter, state: RequestState, time: float) -> Object | None:
    """The task, for a waiter that can take one while its request is open. `time` is the wall clock's."""
    if isinstance(waiter, TaskWaiter):
        return (
            None if waiter.message["method"] == "tasks/result" else waiter.response(answers.of_status(state))
        )
    if not waiter.takes_a_task or state["status"] != Status.PENDING:
        return None
    text = answers.of_task(state)
    task = Task(state["id"], int(time)).status("working", waiter.is_modern, time, statusMessage=text)
    return waiter.response({"result": {"resultType": "task", **task} if waiter.is_modern else {"task": task}})
