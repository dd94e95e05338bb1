"""A coding agent that calls `sayso hook` with its client's events."""

import json
import subprocess

from tests.support.installation import SAYSO
from tests.support.peers import PATIENCE

EVENTS = {"claude-code": "PreToolUse", "codex": "PreToolUse", "cursor": "preToolUse", "gemini": "BeforeTool"}
SHELLS = {"claude-code": "Bash", "codex": "Bash", "cursor": "Shell", "gemini": "run_shell_command"}


def event_of(client, workspace, tool, arguments, **fields):
    common = {"hook_event_name": EVENTS[client], "cwd": str(workspace), "session_id": "s", "turn_id": "t"}
    roots = {"workspace_roots": [str(workspace)]} if client == "cursor" else {}
    return {**common, **roots, "tool_name": tool, "tool_input": arguments, **fields}


def answer_of(process):
    answer = json.loads(process.stdout.read())
    assert process.wait(PATIENCE) == 0
    return answer


class Agent:
    def __init__(self, sayso, workspace):
        self.workspace, self.hooks = workspace, []
        self.environment = {name: value for name, value in sayso.environment.items() if "CLAUDE" not in name}

    def send(self, client, text, *options, program=(SAYSO,), **environment):
        process = subprocess.Popen(
            [*program, "hook", client, *options],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=self.workspace,
            env=self.environment | environment,
        )
        self.hooks.append(process)
        process.stdin.write(text)
        process.stdin.close()
        return process

    def call(self, client, tool, arguments, *options, fields=None, **more):
        event = event_of(client, self.workspace, tool, arguments, **(fields or {}))
        return self.send(client, json.dumps(event).encode(), *options, **more)

    def shell(self, client, command, *options, **more):
        return self.call(client, SHELLS[client], {"command": command}, *options, **more)

    def runs(self, command, session="s", approver=None):
        """As Claude Code does: asks, runs the command, and tells how it ended."""
        fields = {"session_id": session, "tool_use_id": f"use{len(self.hooks)}"}
        asking = self.shell("claude-code", command, fields=fields)
        if approver:
            approver.approve(approver.await_one())
        assert answer_of(asking).get("hookSpecificOutput", {}).get("permissionDecision") != "deny"
        code = subprocess.run(command, shell=True, cwd=self.workspace).returncode
        ending = {"hook_event_name": "PostToolUse", "tool_response": {}}
        if code:
            ending = {"hook_event_name": "PostToolUseFailure", "error": f"Exit code {code}"}
        assert answer_of(self.shell("claude-code", command, fields=fields | ending)) == {}
