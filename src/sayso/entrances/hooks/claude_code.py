"""Claude Code: `PreToolUse`. Its own deny and ask rules outrank a hook's allow."""

import os

from sayso.core.jsontext import Object, object_at
from sayso.entrances.hooks import servers
from sayso.entrances.hooks.calls import Client, ToolCall, searched, text_at

# They change nothing outside the session.
_BOOKKEEPING = {
    *("TodoWrite", "TaskCreate", "TaskGet", "TaskList", "TaskUpdate", "TaskOutput", "TaskStop", "BashOutput"),
    *("KillShell", "AskUserQuestion", "EnterPlanMode", "ExitPlanMode", "ToolSearch", "ListAgents"),
    *("ReportFindings", "CronList", "ReadNotifications", "StructuredOutput"),
}
_DELEGATING = {"Skill", "Agent", "Task", "ScheduleWakeup"}
# An allow would also lift plan mode's limits, or skip auto mode's review, for which only a person stands in.
_PLAIN_MODES = ("default", "acceptEdits", "dontAsk", "bypassPermissions")
_OTHER_READS = {"WebSearch", "WebFetch", "ListMcpResourcesTool", "ReadMcpResourceTool"}
_EDITS = {
    "Write": "file_path",
    "Edit": "file_path",
    "MultiEdit": "file_path",
    "NotebookEdit": "notebook_path",
}


def decision(permission: str, **fields: object) -> Object:
    return {"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": permission, **fields}}


def _delegation(tool: str, arguments: Object, cwd: str, workspace: str) -> ToolCall | None:
    from sayso.entrances.hooks.claude_skills import Start

    start = Start(cwd, workspace)
    if tool == "Skill":
        start.skill(text_at(arguments, "skill"), text_at(arguments, "args", default=""))
    elif tool == "ScheduleWakeup":  # Its prompt comes back as if it were typed, and can name a skill.
        start.prompt(text_at(arguments, "prompt", default=""))
    else:
        start.agent(
            text_at(arguments, "subagent_type", default="general-purpose"), arguments.get("isolation")
        )
    return start.call(tool, arguments)


class Hook(Client):
    def call(self, edited: Object | None = None) -> ToolCall | None:
        if "cursor_version" in self.event:  # Cursor runs Claude Code's hooks too, and has one of its own.
            return None
        self.expect("PreToolUse")
        tool, arguments, cwd = (
            text_at(self.event, "tool_name"),
            self.arguments(edited),
            text_at(self.event, "cwd"),
        )
        workspace = os.environ.get("CLAUDE_PROJECT_DIR") or cwd
        if "mcp_server" in self.event:
            server = object_at(self.event, "mcp_server")
            is_gated = servers.is_gated_in_claude_code(server, workspace, self.environment)
            return None if is_gated else ToolCall(tool, arguments, "other", cwd, workspace)
        if tool in _BOOKKEEPING:
            return None
        if tool in _DELEGATING:
            return _delegation(tool, arguments, cwd, workspace)
        if tool in _EDITS:
            return ToolCall(tool, arguments, "edit", cwd, workspace, [text_at(arguments, _EDITS[tool])])
        if tool == "Read":
            return ToolCall(tool, arguments, "read", cwd, workspace, [text_at(arguments, "file_path")])
        if tool in ("Glob", "Grep"):
            pattern = arguments.get("pattern" if tool == "Glob" else "glob")
            paths = searched(text_at(arguments, "path", default=cwd), pattern)
            return ToolCall(tool, arguments, "read", cwd, workspace, paths)
        if tool in _OTHER_READS:
            return ToolCall(tool, arguments, "read", cwd, workspace)
        if tool == "Bash" or (tool == "Monitor" and "command" in arguments):
            return ToolCall(tool, arguments, "shell", cwd, workspace)
        return ToolCall(tool, arguments, "script" if tool == "PowerShell" else "other", cwd, workspace)

    def no_decision(self) -> Object:
        return {"permission": "ask"} if "cursor_version" in self.event else {}

    def takes(self, edited: Object) -> bool:
        return self.event["tool_name"] not in _DELEGATING

    def allow(self, call: ToolCall, note: str | None, by_a_person: bool) -> Object:
        edit = {"updatedInput": call.arguments, "additionalContext": note} if note else {}
        mode = self.event.get("permission_mode", "default")
        is_plain = mode in _PLAIN_MODES or (by_a_person and mode == "auto")
        if is_plain and call.tool == self.event["tool_name"]:  # Not a skill that was judged as a read.
            return decision("allow", permissionDecisionReason="Approved in Sayso.", **edit)
        return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **edit}} if edit else {}

    @staticmethod
    def block(reason: str, event: Object) -> Object:
        return decision("deny", permissionDecisionReason=reason)
