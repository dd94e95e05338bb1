"""Serves the approval tools over stdio."""

import itertools
from functools import partial
from typing import Any

import anyio
from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from sayso.client.approvals import ApprovalsApi
from sayso.config.environment import Environment
from sayso.core import errors, jsontext, limits, shapes
from sayso.core.jsontext import Object
from sayso.core.version import VERSION
from sayso.entrances.approval_tools.tools import TOOLS, Plan, Tool
from sayso.relay.peers import patience_of

_INSTRUCTIONS = (
    "Before an action that costs money, reaches other people or is hard to undo, ask a person with {asking} and "
    "wait. Reads and easily undone work need no approval. Only an explicit approval is a yes: pending, a timeout, "
    "expiry and an error are not. Do exactly what was approved, once, and ask again if anything changes. If a wait "
    "ends early, call the same tool again as its message says; that joins the open request. After a rejection, follow "
    "the person's comment, and do not seek the same effect another way."
)
_ADVICE: tuple[tuple[type[errors.SaysoError], str], ...] = (
    (errors.Unavailable, "Retry in a minute with the same input. If it fails again, stop and tell the user."),
    (errors.LimitReached, "Retry later with the same input."),
    (errors.InvalidInput, "Fix the input and call again."),
    (errors.NotFound, "Fix the id, or make a new request."),
    (errors.SaysoError, "Stop and tell the user: a retry will not help."),
)

Context = ServerRequestContext[Any, Any]


def serve(environment: Environment, agent: str, family: str | None, longest_wait: float | None) -> None:
    tools = {tool.name: tool for tool in TOOLS if family in (None, tool.family)}
    threads = anyio.CapacityLimiter(limits.PENDING_PER_AGENT)

    async def list_tools(_: Context, __: types.PaginatedRequestParams | None) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[_listed(tool) for tool in tools.values()])

    async def call_tool(context: Context, params: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            if params.name not in tools:
                raise errors.InvalidInput(f"There is no such tool. The tools are {', '.join(tools)}.")
            tool = tools[params.name]
            # Models often send null or "" for what they mean to leave out.
            given = {
                name: value for name, value in (params.arguments or {}).items() if value not in (None, "")
            }
            plan = tool.plan(shapes.checked(tool.takes, given))
            plan = plan._replace(
                wait=min(plan.wait, _patience(context) if longest_wait is None else longest_wait)
            )
            answer = tool.answer(await _carry_out(plan, ApprovalsApi(environment, agent), context, threads))
        except errors.SaysoError as error:
            advice = next(advice for kind, advice in _ADVICE if isinstance(error, kind))
            text = f"Not approved, so do not act. {error} {advice}"
            return types.CallToolResult(content=[types.TextContent(text=text)], is_error=True)
        content: list[types.ContentBlock] = [types.TextContent(text=jsontext.dump(answer).decode())]
        return types.CallToolResult(content=content, structured_content=jsontext.with_floats(answer))

    asking = " or ".join(name for name in tools if name.startswith("request_"))
    server = Server(
        "sayso",
        version=VERSION,
        instructions=_INSTRUCTIONS.format(asking=asking),
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )

    async def run() -> None:
        async with stdio_server() as (incoming, outgoing):
            await server.run(incoming, outgoing, server.create_initialization_options())

    anyio.run(run)


def _listed(tool: Tool) -> types.Tool:
    hints = types.ToolAnnotations(
        read_only_hint=tool.only_reads,
        destructive_hint=False,
        idempotent_hint=tool.only_reads,
        open_world_hint=not tool.only_reads,
    )
    schema = tool.takes.model_json_schema()
    if (
        tool.name == "request_human_approval"
    ):  # These have no default: they are needed unless approval_id is given.
        for name in ("action", "context", "risk", "approval_id"):
            del schema["properties"][name]["default"]
    return types.Tool(
        name=tool.name,
        title=tool.title,
        description=tool.description,
        input_schema=schema,
        output_schema=tool.gives.model_json_schema(),
        annotations=hints,
    )


def _patience(context: Context) -> float:
    """A client that takes progress is kept waiting. Any other gets the request's id before it gives up."""
    if "progressToken" in jsontext.object_at(dict(context.params or {}), "_meta"):
        return float("inf")
    params = context.session.client_params
    return patience_of(params.client_info.name if params else "")


async def _carry_out(
    plan: Plan, api: ApprovalsApi, context: Context, threads: anyio.CapacityLimiter
) -> Object:
    steps = itertools.count(1)

    def on_pending(request_id: str) -> None:
        message = f"Waiting for a person (Sayso request {request_id})"
        anyio.from_thread.run(partial(context.session.report_progress, next(steps), message=message))

    wait = partial(
        api.wait, plan.ask or plan.approval_id, plan.wait, on_pending, anyio.from_thread.check_cancelled
    )
    return await anyio.to_thread.run_sync(wait, abandon_on_cancel=True, limiter=threads)
