"""The OpenAI Agents SDK: a function tool that interrupts the run until Sayso has a decision."""

import copy
import json
import uuid
from dataclasses import dataclass
from typing import Any, Literal

from agents import FunctionTool, ItemHelpers, RunContextWrapper, RunState
from agents.tool import invoke_function_tool
from agents.tool_context import ToolContext
from openai.types.responses import ResponseFunctionToolCall

from sayso.core.call import DEFAULT_AGENT
from sayso.entrances.guard import values
from sayso.entrances.guard.errors import NotRun
from sayso.entrances.guard.gated_tool import Approved, Asking, GatedTool


def guard_tool(
    tool: FunctionTool, *, server: str = "python", agent: str = DEFAULT_AGENT, wait: Literal[0] | None = 0
) -> FunctionTool:
    """A copy of `tool` that runs only with Sayso's approval, which replaces the tool's own `needs_approval`.

    A pending call interrupts the run: see `release_decided`. With `wait=None` it blocks until it is decided.
    """
    if wait not in (0, None):
        raise ValueError("wait must be 0 or None: the SDK cannot pause a call that has begun to wait.")
    if tool.output_json_schema is not None:
        raise ValueError(
            f"{tool.name} has an output schema, which leaves no way to tell the model of a rejection."
        )
    about = {"description": tool.description, "inputSchema": tool.params_json_schema}
    gated = GatedTool({"name": tool.qualified_name, **about}, server, agent, "the OpenAI Agents SDK")

    async def run_if_approved(context: ToolContext[Any], arguments_json: str) -> Any:
        async def invoke(approved: Approved) -> Any:
            context.tool_arguments = json.dumps(approved.arguments)
            result = await invoke_function_tool(
                function_tool=tool, context=context, arguments=context.tool_arguments
            )
            return _with_note(result, approved.note) if approved.note else result

        if (arguments := _parsed(arguments_json)) is None:
            return f"The call of {tool.name} did not run. Its arguments must be a JSON object."
        try:
            # `RunState.approve` leads here too. It decides nothing, so the call then waits for Sayso.
            return await gated.arun(
                _asking(arguments, context, context.tool_call_id), invoke, lambda kept: kept
            )
        except NotRun as error:
            return str(error)

    guarded = copy.copy(tool)
    guarded.on_invoke_tool = run_if_approved
    guarded.needs_approval = _IsPending(gated) if wait == 0 else False
    guarded.timeout_seconds = None  # The inner tool keeps it, so that waiting for a person does not count.
    return guarded


async def release_decided(state: RunState[Any, Any]) -> None:
    """Call this before resuming: by itself the SDK never asks again about a call that it has paused.

    A released call runs, or tells the model why not. Pending calls and other tools' calls stay paused.
    """
    for call in state.get_interruptions():
        for tool in call.agent.tools:
            if not isinstance(tool, FunctionTool) or not isinstance(tool.needs_approval, _IsPending):
                continue
            if tool.qualified_name == call.qualified_name and call.call_id is not None:
                arguments = _parsed(call.arguments)
                nested = state._find_nested_approval_state(call)  # of an agent that runs as a tool
                context = (nested[0] if nested else state)._context
                assert context is not None
                if arguments is None or not await tool.needs_approval(context, arguments, call.call_id):
                    state.approve(call)


@dataclass
class _IsPending:
    gated: GatedTool

    async def __call__(
        self, context: RunContextWrapper[Any], arguments: dict[str, Any], call_id: str
    ) -> bool:
        return await self.gated.ais_pending(_asking(arguments, context, call_id))


def _asking(arguments: dict[str, Any], context: RunContextWrapper[Any], call_id: str) -> Asking:
    """A call's id is unique only within its run, and a run has no id. So each call gets a random key.

    It is kept among the run's approvals, which a saved run carries, under a name that no tool can have.
    """
    keys = context._get_or_create_approval_entry(f"sayso key of {call_id}").approved
    if not keys:
        keys.append(uuid.uuid4().hex)
    return Asking(values.as_json(arguments), keys[0])


def _parsed(arguments_json: str | None) -> dict[str, Any] | None:
    try:
        arguments = json.loads(arguments_json or "{}")
        json.dumps(arguments, allow_nan=False)  # Python reads NaN, which is no JSON.
    except ValueError:
        return None
    return arguments if isinstance(arguments, dict) else None


def _with_note(result: Any, note: str) -> Any:
    # The SDK knows which results become text, and which stay parts such as images.
    any_call = ResponseFunctionToolCall(type="function_call", call_id="", name="", arguments="")
    output = ItemHelpers.tool_call_output_item(any_call, result)["output"]
    if isinstance(output, str):
        return f"{output}\n{note}"
    return [*(result if isinstance(result, list | tuple) else [result]), {"type": "text", "text": note}]
