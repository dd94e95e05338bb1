"""A held call as an MCP task, for a client that can take one.

The task's id names the request, so a poll is a resume, and any relay can answer it, also after a restart.
Between polls the task keeps a silent waiter, so that an approval runs the call at once.
"""

import re
from typing import NamedTuple

from sayso.core import jsontext, limits, times
from sayso.core.jsontext import Object
from sayso.mcp import envelope

EXTENSION = "io.modelcontextprotocol/tasks"
_ID = re.compile(r"sayso-task-([a-z0-9]{1,32})-(\d{1,11})")


def is_declared(params: Object) -> bool:
    capabilities = jsontext.object_at(params.get("_meta"), envelope.CLIENT_CAPABILITIES)
    return EXTENSION in jsontext.object_at(capabilities, "extensions")


def is_accepted(params: Object, definition: Object | None) -> bool:
    """Before 2026-07-28 a client asks for a task. A tool that must be one has to get that request itself."""
    needs_its_own = jsontext.object_at(definition, "execution").get("taskSupport") == "required"
    return is_declared(params) or (params.get("task") is not None and not needs_its_own)


def undeclared(params: Object) -> Object:
    """A call's params without the request for a task, so that the server answers with the result itself."""
    params = {key: value for key, value in params.items() if key != "task"}
    if not is_declared(params):
        return params
    capabilities = params["_meta"][envelope.CLIENT_CAPABILITIES]
    extensions = {key: value for key, value in capabilities["extensions"].items() if key != EXTENSION}
    meta = {**params["_meta"], envelope.CLIENT_CAPABILITIES: {**capabilities, "extensions": extensions}}
    return {**params, "_meta": meta}


def advertised(reply: Object) -> Object | None:
    """The server's answer to `server/discover`, with the extension."""
    result = jsontext.object_at(reply, "result")
    capabilities = jsontext.object_at(result, "capabilities")
    extensions = {EXTENSION: {}, **jsontext.object_at(capabilities, "extensions")}
    return (
        {**reply, "result": {**result, "capabilities": {**capabilities, "extensions": extensions}}}
        if result
        else None
    )


class Task(NamedTuple):
    request_id: str
    created_at: int

    @classmethod
    def named_by(cls, params: Object) -> "Task | None":
        found = _ID.fullmatch(task_id) if isinstance(task_id := params.get("taskId"), str) else None
        return cls(found[1], int(found[2])) if found else None

    @property
    def id(self) -> str:
        return f"sayso-task-{self.request_id}-{self.created_at}"

    def status(self, status: str, is_modern: bool, now: float, **more: object) -> Object:
        unit = "Ms" if is_modern else ""
        return {
            "taskId": self.id,
            "status": status,
            "createdAt": times.iso(self.created_at),
            "lastUpdatedAt": times.iso(now),
            f"ttl{unit}": None,
            f"pollInterval{unit}": 1000 * limits.TASK_POLL,
            **more,
        }

    def ended(self, reply: Object, round_id: str, is_modern: bool, now: float) -> Object:
        """The task, once its call has the reply `reply`."""
        result = jsontext.object_at(reply, "result")
        if not is_modern:
            return self.status(
                "completed" if result and result.get("isError") is not True else "failed", False, now
            )
        if "error" in reply:
            return self.status("failed", True, now, error=reply["error"])
        if result.get("resultType") == "input_required":
            # A key must not recur in the life of a task.
            asked = {
                f"{round_id}.{key}": each for key, each in jsontext.object_at(result, "inputRequests").items()
            }
            return self.status("input_required", True, now, inputRequests=asked)
        return self.status("completed", True, now, result={"resultType": "complete", **result})
