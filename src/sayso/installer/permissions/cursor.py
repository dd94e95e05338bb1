"""The editor's `permissions.json`, and `permissions` in the settings of Cursor's CLI."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from sayso.core.verdict import Action
from sayso.installer.client import Client
from sayso.installer.drafts import Draft
from sayso.installer.permissions.entries import (
    READ,
    UNKNOWN,
    Command,
    Domain,
    Entry,
    Files,
    McpTools,
    Source,
    Subject,
    listed,
    parts_of,
    read,
)


def entries(client: Client) -> Iterator[Entry]:
    sources = [Source(client.layout.folder / name) for name in ("permissions.json", "cli-config.json")]
    # Cursor keeps its trust of a folder in no documented file.
    sources += [
        Source(project / client.layout.project_folder / name, project, is_trusted=False)
        for project in client.machine.projects
        for name in ("permissions.json", "cli.json")
    ]
    for source in sources:
        yield from read(client.draft, source, partial(_of_file, client))


def _of_file(client: Client, source: Source, file: Draft) -> Iterator[Entry]:
    if source.file.name == "permissions.json":
        yield from listed(source, file.at("terminalAllowlist"), Action.ALLOW, lambda text: [_command(text)])
        yield from listed(source, file.at("mcpAllowlist"), Action.ALLOW, lambda text: [_mcp_tools(text)])
        return
    for then in (Action.ALLOW, Action.DENY):
        subjects = partial(_subjects, client, then is Action.ALLOW)
        yield from listed(source, file.at("permissions", then.value), then, subjects)


def _subjects(client: Client, allows: bool, text: str) -> list[Subject]:
    tool, specifier = parts_of(text)
    if not specifier:
        return [UNKNOWN]
    if allows and tool == "Read":
        return [READ]
    if tool == "Shell":
        command = _command(specifier)
        return [command if allows else command._replace(is_prefix=True)]
    if tool not in ("Read", "Write"):
        return [{"WebFetch": Domain(specifier), "Mcp": _mcp_tools(specifier)}.get(tool, UNKNOWN)]
    start, _, rest = specifier.partition("/")
    folder = {"": Path("/"), "~": client.machine.user_home}.get(start)
    glob = rest if folder else specifier.removeprefix("./")
    if not (allows or "/" in specifier):
        glob = f"**/{glob}"
    if tool == "Read":
        return [Files(("Read",), glob, folder, ("Grep",))]
    return [Files(("Write", "StrReplace") if allows else ("Write", "StrReplace", "Delete"), glob, folder)]


def _command(text: str) -> Command:
    """A command's start, or `program:glob` with a glob for its arguments."""
    found = re.fullmatch(r"([^\s:]+):(.*)", text)
    if found and found[2] != "*":
        return Command(f"{found[1]} {found[2]}", has_wildcards="*" in text)
    start = found[1] if found else text
    return Command(start, is_prefix=True, has_wildcards="*" in start)


def _mcp_tools(text: str) -> Subject:
    server, _, tool = text.partition(":")
    return McpTools(server, tool, f"MCP:{text}") if server and tool else UNKNOWN
