"""Pydantic AI: a toolset that defers its calls until Sayso has a decision."""

import inspect
import json
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

from pydantic import ValidationError
from pydantic_ai import ApprovalRequired, ModelResponse, RunContext, ToolCallPart, ToolFailed, ToolReturn
from pydantic_ai.tools import AgentDepsT
from pydantic_ai.toolsets import ToolsetTool, WrapperToolset

from sayso.core.call import DEFAULT_AGENT
from sayso.integrations import values
from sayso.integrations.attempt import Approved, Asking
from sayso.integrations.errors import NotRun, Pending
from sayso.integrations.gating import GatedTool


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

        gated = GatedTool(
            name,
            tool.tool_def.description or "",
            tool.tool_def.parameters_json_schema,
            server=self.server,
            agent=self.agent,
            origin="Pydantic AI",
        )
        key, arguments = _key(ctx), values.as_json(_shown(tool_args, ctx, tool))
        asking = Asking(arguments, key, self.wait, is_repeat=key is None and ctx.tool_call_approved)
        try:
            return await gated.aask(asking, invoke, _restored)
        except Pending as error:
            raise ApprovalRequired({"sayso_request": error.id, "message": str(error)}) from None
        except NotRun as error:
            raise ToolFailed(str(error)) from None


def _key(ctx: RunContext[Any]) -> str | None:
    """Some models reuse a call's id, so the key also says which response made the call.

    None where that is not known: a history that a front end has rebuilt has no run ids.
    """
    stamps = [
        (message.run_id, int(message.timestamp.timestamp() * 1000))
        for message in ctx.messages
        if isinstance(message, ModelResponse)
        for call in message.tool_calls
        if call.tool_call_id == ctx.tool_call_id
    ]
    if not stamps or stamps[-1][0] is None:
        return None
    return json.dumps([ctx.conversation_id, stamps[-1], stamps.count(stamps[-1]), ctx.tool_call_id])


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
