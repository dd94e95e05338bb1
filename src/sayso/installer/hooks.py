"""What each client's settings need so that it runs `sayso hook`, and what is wrong when it does not.

`command` is always the words that start Sayso, such as `["/usr/local/bin/sayso"]`.
"""

import json
import re
import shlex
import subprocess

from sayso.core import limits
from sayso.core.jsontext import Object
from sayso.entrances.hooks import AFTER_EVENTS, CLIENTS

TOP_LEVEL: dict[str, Object] = {"cursor": {"version": 1}}
"""Keys without which the client ignores the file."""
ADVICE = {
    "codex": "Codex skips a hook until you trust it. Start Codex, open /hooks, and trust all of Sayso's.",
    "gemini": "Gemini CLI runs no hook in a folder that it does not trust, so keep its own prompts on. "
    "It then asks after Sayso has.",
}
"""What only the person can do, after the hook is installed."""

_WAIT = 9 * limits.MINUTE
_TIMEOUT = _WAIT + limits.MINUTE
_AFTER_TIMEOUT = 2 * limits.MINUTE
_CHECK_SECONDS = 20
# These change nothing that would have to be reported, and a second hook would double their wait.
_NO_READ_TOOL = "^(?!(Read|Grep|Glob)$)"
_OURS = re.compile(rf"(.*sayso\S*) hook (?:{'|'.join(CLIENTS)})(?:\s|$)", re.IGNORECASE)


def entries(client: str, command: list[str], has_offer: bool = False) -> list[tuple[tuple[str, ...], Object]]:
    """Each item of the gate itself, with the keys of the array that it is appended to."""
    if client not in CLIENTS:
        return []
    line = _line(client, command, has_offer)
    if client == "cursor":
        return [
            (("hooks", event), {"command": line, "timeout": _TIMEOUT, "failClosed": True})
            for event in ("preToolUse", "beforeMCPExecution")
        ]
    if client == "gemini":
        # It has no switch, and takes an exit code of 2 as a block only if there is a text.
        line += " || { echo 'The hook of Sayso failed. Run: sayso doctor' >&2; exit 2; }"
        hook = {"name": "sayso", "type": "command", "command": line, "timeout": _TIMEOUT * 1000}
        return [(("hooks", "BeforeTool"), {"hooks": [hook]})]
    # Older versions of these two have no switch either.
    hook = {"type": "command", "command": f"{line} || exit 2", "timeout": _TIMEOUT, "onFailure": "block"}
    events = ("PreToolUse", "PermissionRequest") if client == "codex" or has_offer else ("PreToolUse",)
    return [(("hooks", event), {"hooks": [dict(hook)]}) for event in events]


def after_entries(
    client: str, command: list[str], has_offer: bool = False
) -> list[tuple[tuple[str, ...], Object]]:
    """The items by which Sayso hears how a call ended. Their failure blocks nothing."""
    hook: Object = {"command": _line(client, command, has_offer), "timeout": _AFTER_TIMEOUT}
    if client == "gemini":
        hook = {"name": "sayso-outcome", **hook, "timeout": _AFTER_TIMEOUT * 1000}
    if client == "cursor":
        return [(("hooks", event), dict(hook)) for event in AFTER_EVENTS[client]]
    matchers = {"PostToolUse": {"matcher": _NO_READ_TOOL}} if client == "claude-code" else {}
    return [
        (("hooks", event), {**matchers.get(event, {}), "hooks": [{"type": "command", **hook}]})
        for event in AFTER_EVENTS.get(client, ())
    ]


def _line(client: str, command: list[str], has_offer: bool) -> str:
    return shlex.join([*command, "hook", client, "--wait", str(_WAIT), *["--workspace"] * has_offer])


def has_offer(item: object) -> bool:
    return is_ours(item) and " --workspace" in json.dumps(item)


def is_ours(item: object) -> bool:
    """False for a group that also holds one of the person's own hooks."""
    return command_of(item) is not None


def command_of(item: object) -> list[str] | None:
    """The words with which an installed item starts Sayso."""
    if isinstance(item, dict) and isinstance(hooks := item.get("hooks"), list):
        return command_of(hooks[0]) if len(hooks) == 1 else None
    line = item.get("command") if isinstance(item, dict) else None
    found = _OURS.match(line) if isinstance(line, str) else None
    try:
        return shlex.split(found[1]) if found else None
    except ValueError:
        return None


def starter_rules(commands: list[str]) -> str:
    """Items for the policy's `rules`, not indented."""
    servers = f"  server: [{', '.join(CLIENTS)}]\n"
    rules = (
        f"- name: edits-in-the-workspace\n{servers}"
        "  tool: [Write, Edit, MultiEdit, NotebookEdit, StrReplace, Delete, apply_patch, write_file, replace]\n"
        "  when: files.in_workspace\n  then: allow\n"
    )
    if named := [command.strip() for command in commands if command.strip()]:
        condition = f"only(shell.commands, {json.dumps(named, ensure_ascii=False)})"
        rules += (
            f"- name: trusted-commands\n{servers}  tool: [Bash, Shell, run_shell_command]\n"
            f"  when: |-\n    {condition}\n  then: allow\n"
        )
    return rules


def check(client: str, command: list[str]) -> list[str]:
    """Runs the hook on an invalid event, which it must block without making a request. Returns the faults."""
    words = [*command, "hook", client]
    fix = f"Install it again with `sayso import {client} --hooks`."
    try:
        done = subprocess.run(words, input=b"[]", capture_output=True, timeout=_CHECK_SECONDS)
    except OSError as error:
        return [f"The hook cannot start: {words[0]}: {error.strerror}. {fix}"]
    except subprocess.TimeoutExpired:
        return [f"The hook did not answer within {_CHECK_SECONDS} seconds. {fix}"]
    if done.returncode == 0 and b'"deny"' in done.stdout and b"is no tool call" in done.stdout:
        return []
    said = (done.stderr.strip() or done.stdout.strip()).decode(errors="replace").rpartition("\n")[2][:300]
    return [f"The hook does not work (exit code {done.returncode}): {said or 'it said nothing'}. {fix}"]
