"""Codex: `PreToolUse` holds a call. Only `PermissionRequest`, which may follow, can answer Codex's own prompt."""

import os
import re
import time
from contextlib import suppress
from pathlib import Path

from sayso.core import limits
from sayso.core.call import digest_of
from sayso.core.jsontext import Object, object_at
from sayso.entrances.hooks import servers
from sayso.entrances.hooks.calls import NATIVE_SHELL, Client, ToolCall, text_at
from sayso.entrances.hooks.claude_code import decision

_BOOKKEEPING = {
    *("update_plan", "request_user_input", "tool_search", "list_agent_models", "list_agents"),
    *("spawn_agent", "send_input", "wait_agent", "resume_agent", "close_agent"),
}
_OTHER_READS = {"list_mcp_resources", "list_mcp_resource_templates", "read_mcp_resource"}
_PATCHED_FILE = re.compile(r"\s*\*\*\* (?:Add File|Update File|Delete File|Move to): (.*\S)")
_PROMPT = "PermissionRequest"


class Hook(Client):
    def call(self, edited: Object | None = None) -> ToolCall | None:
        self.expect("PreToolUse", _PROMPT)
        if self.event["hook_event_name"] == _PROMPT or self.event.get("review_only") is True:
            return None
        tool, arguments, cwd = (
            text_at(self.event, "tool_name"),
            self.arguments(edited),
            text_at(self.event, "cwd"),
        )
        # `cwd` is the model's choice. The hook itself starts in the session's folder.
        workspace = text_at(self.event, "workspace_cwd", default=os.getcwd())
        is_gated = tool.startswith("mcp__") and servers.is_gated_in_codex(tool, workspace, self.environment)
        if tool in _BOOKKEEPING or is_gated:
            return None
        self._approval(arguments).unlink(missing_ok=True)
        if self.event.get("tool_target_is_remote"):
            return ToolCall(tool, arguments, "other", cwd, workspace)
        if tool == "apply_patch":
            lines = text_at(arguments, "command").split("\n")
            paths = [found[1] for line in lines if (found := _PATCHED_FILE.match(line))]
            return ToolCall(tool, arguments, "edit" if paths else "other", cwd, workspace, paths)
        if tool == "view_image":
            return ToolCall(tool, arguments, "read", cwd, workspace, [text_at(arguments, "path")])
        if tool in _OTHER_READS:
            return ToolCall(tool, arguments, "read", cwd, workspace)
        return ToolCall(tool, arguments, NATIVE_SHELL if tool == "Bash" else "other", cwd, workspace)

    def no_decision(self) -> Object:
        """At Codex's own prompt, a person's approval of this very call counts, once."""
        arguments = object_at(self.event, "tool_input")
        is_for_network = str(arguments.get("description")).startswith("network-access")
        if self.event["hook_event_name"] == _PROMPT and not is_for_network:
            with suppress(FileNotFoundError):
                self._approval(arguments).unlink()
                return _prompt_answer(behavior="allow")
        return {}

    def takes(self, edited: Object) -> bool:
        return self.event["tool_name"].startswith("mcp__") or edited.keys() == {"command"}

    def allow(self, call: ToolCall, note: str | None, by_a_person: bool) -> Object:
        # The prompt may be for leaving the sandbox, which no rule about a command has agreed to.
        if by_a_person:
            self._remember(self._approval(call.arguments))
        # Codex takes an allow with no updated input for a failure of the hook.
        return decision("allow", updatedInput=call.arguments, additionalContext=note) if note else {}

    def _approval(self, arguments: Object) -> Path:
        """The note that one run of the hook leaves for the next."""
        tool = self.event.get("tool_name")
        what = arguments.get("command") if tool in ("Bash", "apply_patch") else arguments
        name = digest_of([self.event.get("session_id"), self.event.get("turn_id"), tool, what])
        return self.environment.home.path / "released" / name

    def _remember(self, approval: Path) -> None:
        self.environment.home.prepare()
        self.environment.home.write(approval, "")
        for other in approval.parent.iterdir():
            with suppress(OSError):
                if other.stat().st_mtime < time.time() - limits.APPROVAL_LIFETIME:
                    other.unlink()

    @staticmethod
    def block(reason: str, event: Object) -> Object:
        if event.get("hook_event_name") == _PROMPT:
            return _prompt_answer(behavior="deny", message=reason)
        return decision("deny", permissionDecisionReason=reason)


def _prompt_answer(**fields: str) -> Object:
    return {"hookSpecificOutput": {"hookEventName": _PROMPT, "decision": fields}}
