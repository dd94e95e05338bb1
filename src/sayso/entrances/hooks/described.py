"""The call that a hook would submit for a tool call that is only described, so that a policy can be tried on it."""

import os
from typing import NamedTuple

from sayso.config.environment import Environment
from sayso.core import local
from sayso.core.call import Call, Server
from sayso.core.jsontext import Object
from sayso.core.local import Context
from sayso.entrances.hooks import hook_of, probe, repositories
from sayso.entrances.hooks.calls import ToolCall

_EVENTS = {"cursor": "preToolUse", "gemini": "BeforeTool"}


class Place(NamedTuple):
    cwd: str
    project: str
    mode: str | None = None
    session: str | None = None
    has_files: bool = False
    """The folders are there to be looked at. Otherwise a rule on files goes by the names in the call."""


def call_of(name: str, tool: str, arguments: Object, place: Place, environment: Environment) -> Call | None:
    """None if the hook would leave it to its client."""
    event = {
        "hook_event_name": _EVENTS.get(name, "PreToolUse"),
        "tool_name": tool,
        "tool_input": arguments,
        "cwd": place.cwd,
        "workspace_cwd": place.project,
        "workspace_roots": [place.project],
        "permission_mode": place.mode,
        "session_id": place.session,
    }
    client = hook_of(name)(event, environment)
    if (call := client.call()) is None:
        return None
    context = client.context(call)
    context["survey"] = local.Survey(sure=[], maybe=[], is_complete=True, rules=None)
    if place.has_files:
        context["survey"] = _survey(name, call, context)
    definition = local.definition(call.tool, call.kind)
    return Call(name, Server(name, "", ""), call.tool, definition, call.arguments, {local.CONTEXT: context})


def _survey(name: str, call: ToolCall, context: Context) -> local.Survey:
    from sayso.entrances.hooks.opened_files import survey

    return survey(name, call, context)


def sandboxed(call: Call, environment: Environment) -> Call:
    """As if the workspace offer had been taken, and the client's sandbox had been on."""
    if (given := call.context) is None:
        return call
    if call.tool in local.FETCHES:
        return call._replace(input={local.CONTEXT: {**given, "scratch": []}})
    if given["kind"] == "read":
        return call
    context = Context(**given)
    client = hook_of(call.server.name)({"workspace_cwd": context["workspace"]}, environment)
    made = ToolCall(call.tool, call.arguments, context["kind"], context["cwd"], context["workspace"])
    context["scratch"] = probe.temporary_folders(context["user_home"], context["sayso_home"])
    context["scratch"] += client.own_folders(made)
    if client.has_sandbox and call.tool == "Bash" and os.name == "posix" and context.get("sandbox") != "left":
        context["sandbox"] = "left" if client.asks_to_leave(made) else "on"
        context.pop("gap", None)
        if "git_remotes" not in context:
            repositories.add_for_the_outside(context, str(call.arguments.get("command")))
            if "git_remotes" in context and repositories.git_folders(context["workspace"]) is None:
                context["git_remotes"] = ["origin"]  # The project is not on this machine.
    return call._replace(input={local.CONTEXT: context})
