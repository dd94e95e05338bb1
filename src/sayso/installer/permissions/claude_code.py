"""`permissions` in Claude Code's settings."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from sayso.config.client_files import Unreadable
from sayso.config.client_layouts import claude_project_of
from sayso.core.verdict import Action
from sayso.installer.client import Client
from sayso.installer.drafts import Draft
from sayso.installer.permissions.entries import (
    ANY_COMMAND,
    ANY_SITE,
    READ,
    UNKNOWN,
    Command,
    Domain,
    Entry,
    Files,
    McpTools,
    Obstacle,
    Source,
    Subject,
    Tools,
    listed,
    parts_of,
    read,
)

_EDITS = ("Edit", "Write", "MultiEdit", "NotebookEdit")
_SEARCHES = ("Grep", "Glob")
_READS = ("Read", *_SEARCHES, "LS", "WebSearch", "ListMcpResourcesTool", "ReadMcpResourceTool")
_RUNNING = ("Bash", "Monitor", "PowerShell", "Skill", "Agent", "Task", "ScheduleWakeup")
_PARAMETER = re.compile(
    r"(command|description|timeout|run_in_background|dangerouslyDisableSandbox) *:(?!\*$)"
)
_EXCEPTION = Obstacle("An entry with `!` makes exceptions, and in Sayso a deny or an ask always wins.")


def entries(client: Client) -> Iterator[Entry]:
    sources = [Source(client.layout.folder / "settings.json")]
    for project in dict.fromkeys([*client.machine.projects, claude_project_of(client.machine.folder)]):
        if project != client.machine.user_home:
            # A repository can bring the local file too.
            sources += [
                Source(project / client.layout.project_folder / name, project, _is_trusted(client, project))
                for name in ("settings.json", "settings.local.json")
            ]
    for source in sources:
        yield from read(client.draft, source, partial(_of_settings, client))


def _is_trusted(client: Client, project: Path) -> bool:
    with suppress(Unreadable):  # The survey of that file reports it.
        key = claude_project_of(project).as_posix()
        return client.draft(client.layout.servers).at("projects", key, "hasTrustDialogAccepted") is True
    return False


def _of_settings(client: Client, source: Source, settings: Draft) -> Iterator[Entry]:
    for then in Action:
        subjects = partial(_subjects, client, source, then)
        found = listed(source, settings.at("permissions", then.value), then, subjects)
        excepted = {parts_of(each.text)[0]: at for at, each in enumerate(found) if each.subject == _EXCEPTION}
        for at, entry in enumerate(found):
            tool, path = parts_of(entry.text)
            # No exception reaches into a folder that is blocked whole, or a path that is not relative.
            is_excepted = at < excepted.get(tool, 0) and path and not re.search(r"^~?/|/(\*\*)?$", path)
            yield entry._replace(subject=_EXCEPTION) if is_excepted else entry


def _subjects(client: Client, source: Source, then: Action, text: str) -> list[Subject]:
    tool, specifier = parts_of(text)
    allows = then is Action.ALLOW
    if allows and tool in _READS:
        return [READ]
    if allows and tool == "WebFetch" and specifier in (None, "", "*"):
        return [ANY_SITE]
    if specifier in (None, "", "*"):
        return _whole(tool, allows)
    if tool == "Bash" and not _PARAMETER.match(specifier):
        return [_command(specifier)]
    if tool == "WebFetch" and specifier.startswith("domain:"):
        return [Domain(specifier.removeprefix("domain:").strip())]
    if tool not in ("Read", *_EDITS):
        return [UNKNOWN]
    if allows and tool != "Edit":
        return [Obstacle("Claude Code allows nothing by it. It takes a path only in Edit(...).")]
    if specifier.startswith("!"):
        return [UNKNOWN if allows else _EXCEPTION]
    glob, folder = _place(client, source, specifier, allows)
    if tool == "Read":
        return [
            Files(("Read", "Edit", "Write") if then is Action.DENY else ("Read",), glob, folder, _SEARCHES)
        ]
    return [Files(_EDITS if tool == "Edit" else (tool,), glob, folder)]


def _whole(tool: str, allows: bool) -> list[Subject]:
    if tool.startswith("mcp__"):
        server, _, name = tool.removeprefix("mcp__").partition("__")
        if allows and "*" in server:
            return [UNKNOWN]
        name = name or "*"
        # Claude Code writes `_` for a dot in a tool's name.
        return [McpTools(server, name if allows else name.replace("_", "?"), f"mcp__{server}__{name}")]
    if not allows:
        every: list[Subject] = [McpTools("*", "*", "mcp__*")] if tool == "*" else []
        return [Tools({"Edit": _EDITS, "Read": ("Read", *_SEARCHES)}.get(tool, (tool,))), *every]
    if tool in _EDITS:
        return [Files(_EDITS if tool == "Edit" else (tool,), "**")]
    return [ANY_COMMAND if tool in _RUNNING else Tools((tool,))]


def _command(specifier: str) -> Command:
    text = re.sub(r"\\([()])", r"\1", specifier.strip())  # Claude Code saves brackets with a backslash.
    if text.endswith((":*", " *")) and text.count("*") == 1:
        return Command(text[:-2].rstrip(), is_prefix=True)
    if text.endswith(":*"):  # What comes before it is taken literally, but may be meant as a pattern.
        return Command(text[:-2], is_prefix=True, has_wildcards=True)
    return Command(text, has_wildcards="*" in text)


def _place(client: Client, source: Source, path: str, allows: bool) -> tuple[str, Path | None]:
    """From gitignore's syntax to a glob, and the folder in which that starts."""
    if path.startswith("//"):
        return path[2:], Path("/")
    if path.startswith("~/"):
        return path[2:], client.machine.user_home
    if path.startswith("/"):
        return path[1:], None if source.project else client.layout.folder
    glob = path.removeprefix("./")
    is_at_any_depth = "/" not in (path if allows else glob.removesuffix("/**")).rstrip("/")
    return f"**/{glob}" if is_at_any_depth else glob, None
