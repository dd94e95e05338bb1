"""Gemini CLI: `BeforeTool`. Its own policy runs afterwards, whatever a hook allows."""

import os
import re

from sayso.core.jsontext import Object, object_at
from sayso.entrances.hooks.calls import NATIVE_SHELL, Client, Ending, ToolCall, searched, text_at

_BOOKKEEPING = {
    *("write_todos", "update_topic", "ask_user", "enter_plan_mode", "exit_plan_mode", "activate_skill"),
    *("complete_task", "get_internal_docs", "list_background_processes"),
    *("read_background_output", "tracker_create_task", "tracker_update_task", "tracker_get_task"),
    *("tracker_list_tasks", "tracker_add_dependency", "tracker_visualize"),
}
_OTHER_READS = {"google_web_search", "web_fetch", "list_mcp_resources", "read_mcp_resource"}
_SEARCHES = {
    "glob": "pattern",
    "grep_search": "include_pattern",
    "list_directory": "",
    "read_many_files": "include",
}


class Hook(Client):
    def call(self, edited: Object | None = None) -> ToolCall | None:
        self.expect("BeforeTool")
        tool, arguments, cwd = (
            text_at(self.event, "tool_name"),
            self.arguments(edited),
            text_at(self.event, "cwd"),
        )
        if server := self.event.get("mcp_context"):
            from sayso.entrances.hooks import servers

            is_gated = servers.is_gated(server, self.environment)
            return None if is_gated else ToolCall(tool, arguments, "other", cwd, cwd)
        if tool in _BOOKKEEPING:
            return None
        if tool == "invoke_agent":
            return _delegation(tool, arguments, cwd)
        if tool == "run_shell_command":
            folder = os.path.join(cwd, text_at(arguments, "dir_path", default=""))
            return ToolCall(tool, arguments, NATIVE_SHELL, folder, cwd)
        if tool in _SEARCHES:
            patterns = arguments.get(_SEARCHES[tool])
            folder = text_at(arguments, "dir_path", default=cwd)
            paths = searched(folder, *(patterns if isinstance(patterns, list) else [patterns]))
            return ToolCall(tool, arguments, "read", cwd, cwd, _as_understood(*paths))
        if tool in ("read_file", "write_file", "replace"):
            path = text_at(arguments, "file_path")
            is_found = os.path.isabs(path) or os.path.exists(os.path.join(cwd, path))
            if tool == "replace" and arguments.get("old_string") and not is_found:
                return ToolCall(tool, arguments, "other", cwd, cwd)  # It would look for a file of that name.
            return ToolCall(
                tool, arguments, "read" if tool == "read_file" else "edit", cwd, cwd, _as_understood(path)
            )
        return ToolCall(tool, arguments, "read" if tool in _OTHER_READS else "other", cwd, cwd)

    def ending(self) -> Ending | None:
        response = object_at(self.event, "tool_response")
        if response.get("error"):
            return Ending("failed", "The client says that it failed.")
        if self.event.get("tool_name") != "run_shell_command":
            return Ending("succeeded")
        # It gives an exit code only if that is not 0, on a line of its own after the output.
        codes = re.findall(r"(?m)^Exit Code: (\d{1,3})$", str(response.get("llmContent"))[-300:])
        return (
            None
            if self.arguments(None).get("is_background")
            else Ending.by_code(int(codes[-1]) if codes else 0)
        )

    def takes(self, edited: Object) -> bool:
        """Its docs say that updated input is merged, and that would bring a removed field back."""
        return edited.keys() >= self.arguments(None).keys() and self.event["tool_name"] != "invoke_agent"

    def allow(self, call: ToolCall, note: str | None, by_a_person: bool) -> Object:
        specific = {"hookEventName": "BeforeTool", "tool_input": call.arguments}
        return {
            "decision": "allow",
            **({"hookSpecificOutput": specific, "systemMessage": note} if note else {}),
        }

    @staticmethod
    def block(reason: str, event: Object) -> Object:
        return {"decision": "deny", "reason": reason}


def _delegation(tool: str, arguments: Object, cwd: str) -> ToolCall | None:
    from sayso.entrances.hooks import definitions, gemini_agents

    runs = gemini_agents.runs(text_at(arguments, "agent_name"), cwd)
    return (
        definitions.Delegation(tool, arguments, {definitions.RUNS: runs}, "script", cwd, cwd)
        if runs
        else None
    )


def _decoded(path: str) -> str:
    if "%" not in path:
        return path
    from urllib.parse import unquote

    return unquote(path)


def _as_understood(*paths: str) -> list[str]:
    """It decodes a path as it would an address, and may drop an `@` at its start."""
    bare = [path[1:].lstrip("/\\") for path in paths if path.startswith("@")]
    return [*paths, *(_decoded(path.removeprefix("file://")) for path in (*paths, *bare))]
