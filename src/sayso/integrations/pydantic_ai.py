"""Pydantic AI: a toolset that defers its calls until Sayso has a decision."""

import inspect
import json
import uuid
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

from pydantic import ValidationError
from pydantic_ai import ApprovalRequired, ModelResponse, RunContext, ToolCallPart, ToolFailed, ToolReturn
from pydantic_ai.tools import AgentDepsT
from pydantic_ai.toolsets import ToolsetTool, WrapperToolset

from sayso.core.call import DEFAULT_AGENT
from sayso.entrances.guard import values
from sayso.entrances.guard.errors import NotRun, Pending
from sayso.entrances.guard.gated_tool import Approved, Asking, GatedTool, PartedKey


@dataclass
class SaysoToolset(WrapperToolset[AgentDepsT]):
    """Gates every tool of the toolset that it wraps.

    A call waits `wait` seconds (None: until it is decided), then ends the run with `DeferredToolRequests`.
    """

    _: KW_ONLY
    server: str = "python"
    agent: str = DEFAULT_AGENT
    wait: float | None = 0

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[AgentDepsT], tool: ToolsetTool[AgentDepsT]
    ) -> Any:
        async def invoke(approved: Approved) -> Any:
            if approved.note is None:
                return await self.wrapped.call_tool(name, tool_args, ctx, tool)
            edited = await _validated_edit(approved, ctx, tool)
            return _with_note(await self.wrapped.call_tool(name, edited, ctx, tool), approved.note)

        description, schema = tool.tool_def.description or "", tool.tool_def.parameters_json_schema
        definition = {"name": name, "description": description, "inputSchema": schema}
        gated = GatedTool(definition, self.server, self.agent, "Pydantic AI")
        asking = Asking(values.as_json(_shown(tool_args, ctx, tool)), _key(ctx), self.wait)
        try:
            return await gated.arun(asking, invoke, _restored)
        except Pending as error:
            raise ApprovalRequired({"sayso_request": error.id, "message": str(error)}) from None
        except NotRun as error:
            raise ToolFailed(str(error)) from None


def _key(ctx: RunContext[Any]) -> PartedKey:
    """Some models reuse a call's id, so the key also says which response of which conversation made the call.

    A history that a front end has rebuilt has no run ids, and may have lost its times and its conversation's id.
    A trimmed one has lost count. So a resume looks for its request by the surest part that it still has.
    """
    conversation, call_id = ctx.conversation_id, ctx.tool_call_id
    made = [
        (message, call)
        for message in ctx.messages
        if isinstance(message, ModelResponse)
        for call in message.tool_calls
        if call.tool_call_id == call_id
    ]
    if not made:  # Another tool has made the call, so the history says nothing of it.
        by_id = ["id", call_id, conversation]
        return PartedKey(conversation, [by_id, uuid.uuid4().hex], [by_id] if ctx.tool_call_approved else [])
    response, latest = made[-1]
    stamps = [(message.run_id, int(message.timestamp.timestamp() * 1000)) for message, _ in made]
    same = (latest.tool_name, latest.args_as_dict())
    by_run = ["run", call_id, stamps[-1], stamps.count(stamps[-1])]
    by_time = ["time", call_id, round(response.timestamp.timestamp() * 1_000_000)]
    by_count = ["count", call_id, sum((call.tool_name, call.args_as_dict()) == same for _, call in made)]
    rebuilt = [[*by_time, conversation], [*by_count, conversation], by_time]
    if _may_be_generated(conversation):
        rebuilt.append(by_count)
    return PartedKey(conversation, [by_run, *rebuilt], [by_run] if response.run_id else rebuilt)


def _may_be_generated(conversation: str | None) -> bool:
    """Where the caller and the history give no id, Pydantic AI makes a new UUID7 for each run."""
    try:
        return conversation is None or uuid.UUID(conversation).version == 7
    except ValueError:
        return False


def _shown(tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]) -> dict[str, Any]:
    """The model's own spelling fits the tool's schema, aliases included. It serves if it means what will run."""
    for part in (part for message in reversed(ctx.messages) for part in message.parts):
        if isinstance(part, ToolCallPart) and part.tool_call_id == ctx.tool_call_id:
            with suppress(ValidationError):
                meant = tool.args_validator.validate_json(
                    part.args_as_json_str(), context=ctx.validation_context
                )
                if meant == tool_args:
                    return part.args_as_dict()
    return tool_args


async def _validated_edit(approved: Approved, ctx: RunContext[Any], tool: ToolsetTool[Any]) -> dict[str, Any]:
    try:
        edited: dict[str, Any] = tool.args_validator.validate_json(
            json.dumps(approved.arguments), context=ctx.validation_context
        )
    except ValidationError as error:
        raise ToolFailed(
            f"The call did not run: a person edited it, and the edit is not valid. {error}"
        ) from None
    if tool.args_validator_func and inspect.isawaitable(checking := tool.args_validator_func(ctx, **edited)):
        await checking
    return edited


def _with_note(result: Any, note: str) -> Any:
    if isinstance(result, ToolReturn):
        return replace(result, return_value=_with_note(result.return_value, note))
    return f"{result}\n{note}" if isinstance(result, str) else [result, note]


def _restored(stored: Any) -> Any:
    return (
        ToolReturn(**stored) if isinstance(stored, dict) and stored.get("kind") == "tool-return" else stored
    )
