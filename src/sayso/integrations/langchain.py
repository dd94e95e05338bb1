"""LangChain and LangGraph: middleware that interrupts the graph until Sayso has a decision."""

from collections.abc import Awaitable, Callable, Collection
from typing import Any

from langchain.agents.middleware import AgentMiddleware
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.utils.function_calling import convert_to_openai_function
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command, interrupt

from sayso.core.call import DEFAULT_AGENT, digest_of
from sayso.entrances.guard import values
from sayso.entrances.guard.errors import NotRun, Pending
from sayso.entrances.guard.gated_tool import Approved, Asking, GatedTool

Result = ToolMessage | Command[Any]


class SaysoMiddleware(AgentMiddleware[Any, Any]):
    """Gates every tool, or those named in `only`. List it last, so that it sees the calls as they will run.

    A call waits `wait` seconds (None: until it is decided), then interrupts the graph.
    """

    def __init__(
        self,
        *,
        only: Collection[str] | None = None,
        server: str = "python",
        agent: str = DEFAULT_AGENT,
        wait: float | None = 0,
    ) -> None:
        self._only, self._server, self._agent, self._wait = only, server, agent, wait

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Result]
    ) -> Result:
        def invoke(approved: Approved) -> Result:
            return _finished(handler(_as_approved(request, approved)), request, approved)

        if self._is_exempt(request):
            return handler(request)
        try:
            return self._gated(request).run(self._asking(request), invoke, _restored)
        except (NotRun, _ToolError) as error:
            return _pause_or_explain(request, error)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Result]]
    ) -> Result:
        async def invoke(approved: Approved) -> Result:
            return _finished(await handler(_as_approved(request, approved)), request, approved)

        if self._is_exempt(request):
            return await handler(request)
        try:
            return await self._gated(request).arun(self._asking(request), invoke, _restored)
        except (NotRun, _ToolError) as error:
            return _pause_or_explain(request, error)

    def _is_exempt(self, request: ToolCallRequest) -> bool:
        return self._only is not None and request.tool_call["name"] not in self._only

    def _asking(self, request: ToolCallRequest) -> Asking:
        return Asking(values.as_json(request.tool_call["args"]), _key(request), self._wait)

    def _gated(self, request: ToolCallRequest) -> GatedTool:
        # A tool that is unknown here is gated too: later middleware may supply it.
        known = convert_to_openai_function(request.tool) if request.tool else {}
        description, schema = known.get("description", ""), known.get("parameters", {"type": "object"})
        definition = {"name": request.tool_call["name"], "description": description, "inputSchema": schema}
        return GatedTool(definition, self._server, self._agent, "LangChain")


class _ToolError(Exception):
    """Carries a tool's error message past the gate, so that the request is logged as failed."""

    def __init__(self, message: ToolMessage) -> None:
        super().__init__(message.text)
        self.message = message


def _key(request: ToolCallRequest) -> str | None:
    """Some models reuse a call's id, so the key also says which of the model's turns made the call."""
    call, task = request.tool_call, request.runtime.execution_info
    if task is None:  # Outside a graph nothing is resumed.
        return None
    # Messages outlast an `update_state` during the pause, which gives the task a new id.
    if task.thread_id is not None and (turn := _ids_of_turn(request)):
        return digest_of([str(task.thread_id), turn, call["id"]])
    return digest_of([task.task_id, call["id"], values.as_json(call["args"])])


def _ids_of_turn(request: ToolCallRequest) -> list[str] | None:
    """Of the message that made the call, and of the one before, since a provider may reuse the first too."""
    state = request.state
    messages = state.get("messages") if isinstance(state, dict) else getattr(state, "messages", state)
    if not isinstance(messages, list):
        return None
    for index in range(len(messages) - 1, 0, -1):
        if isinstance(message := messages[index], AIMessage):
            before = getattr(messages[index - 1], "id", None)
            is_its_own = [each["id"] for each in message.tool_calls].count(request.tool_call["id"]) == 1
            return [before, message.id] if is_its_own and before and message.id else None
    return None


def _as_approved(request: ToolCallRequest, approved: Approved) -> ToolCallRequest:
    return request.override(tool_call={**request.tool_call, "args": approved.arguments})


def _finished(result: Result, request: ToolCallRequest, approved: Approved) -> Result:
    if approved.note:
        for message in _tool_messages_in(result):
            if message.tool_call_id != request.tool_call["id"]:
                continue
            if isinstance(message.content, str):
                message.content = f"{message.content}\n{approved.note}"
            else:
                message.content = [*message.content, {"type": "text", "text": approved.note}]
    if isinstance(result, ToolMessage) and result.status == "error":
        raise _ToolError(result)
    return result


def _tool_messages_in(value: object) -> list[ToolMessage]:
    if isinstance(value, Command):
        value = list(value.update.values()) if isinstance(value.update, dict) else value.update
    if isinstance(value, list):
        return [message for item in value for message in _tool_messages_in(item)]
    return [value] if isinstance(value, ToolMessage) else []


def _restored(stored: Any) -> Any:
    """A node with several calls starts over when it resumes, also with those that have run."""
    if isinstance(stored, list):
        return [_restored(item) for item in stored]
    return ToolMessage(**stored) if "tool_call_id" in stored else Command(**stored)


def _pause_or_explain(request: ToolCallRequest, error: NotRun | _ToolError) -> ToolMessage:
    if isinstance(error, _ToolError):
        return error.message
    call = request.tool_call
    # `interrupt` returns once for each earlier resume before it raises. None of those is a decision.
    while isinstance(error, Pending):
        interrupt({"sayso_request": error.id, "tool": call["name"], "message": str(error)})
    return ToolMessage(str(error), name=call["name"], tool_call_id=call["id"], status="error")
