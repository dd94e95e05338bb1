"""Codex's `.rules` files, and the approval modes of its servers."""

import ast
import itertools
import math
import re
import shlex
import warnings
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from sayso.config.client_files import Unreadable, decode
from sayso.config.client_layouts import claude_project_of
from sayso.core.jsontext import object_at
from sayso.core.verdict import Action
from sayso.installer.client import Client
from sayso.installer.drafts import Draft
from sayso.installer.permissions.entries import (
    UNKNOWN,
    Command,
    Entry,
    McpTools,
    Obstacle,
    Source,
    listed,
    read,
)

_DECISIONS = {"allow": Action.ALLOW, "prompt": Action.ASK, "forbidden": Action.DENY}
_MODES = {"approve": Action.ALLOW, "prompt": Action.ASK}  # `auto` and `writes` go by hints, as Sayso does.
_MOST_ALTERNATIVES = 500
_NOT_PLAIN = Obstacle("Sayso reads only a prefix_rule whose values are written out.")


def entries(client: Client) -> Iterator[Entry]:
    sources = [Source(client.layout.servers)] + [
        Source(project / client.layout.project_servers, project, _is_trusted(client, project))
        for project in client.machine.projects
    ]
    for source in sources:
        yield from read(client.draft, source, _of_servers)
        for file in sorted(source.file.parent.glob("rules/*.rules")):
            yield from read(client.draft, source._replace(file=file), _of_rules)


def _is_trusted(client: Client, project: Path) -> bool:
    """The folder's own level counts, or else that of its repository's main work tree."""
    with suppress(Unreadable):  # The survey of that file reports it.
        own, inherited = (
            client.draft(client.layout.servers).at("projects", str(folder), "trust_level")
            for folder in (project, claude_project_of(project))
        )
        return bool((own or inherited) == "trusted")
    return False


def _of_servers(source: Source, config: Draft) -> Iterator[Entry]:
    for name in object_at(config.value, "mcp_servers"):
        yield from _of_server(source, name, object_at(config.at("mcp_servers"), name))


def _of_server(source: Source, name: str, server: dict[str, object]) -> Iterator[Entry]:
    def tools(tool: str, but: tuple[str, ...] = ()) -> McpTools:
        return McpTools(name, tool, f"mcp__{re.sub('[^A-Za-z0-9]', '_', name)}__{tool}", but)

    table = object_at(server, "tools")
    modes = {tool: str(mode) for tool in table if (mode := object_at(table, tool).get("approval_mode"))}
    if then := _MODES.get(str(server.get("default_tools_approval_mode"))):
        yield Entry(source, f"{name}: default_tools_approval_mode", then, tools("*", tuple(modes)))
    for tool, mode in modes.items():
        if mode in _MODES:
            yield Entry(source, f"{name}: {tool}", _MODES[mode], UNKNOWN if "*" in tool else tools(tool))
    yield from listed(source, server.get("disabled_tools"), Action.DENY, lambda tool: [tools(tool)])


def _of_rules(source: Source, rules: Draft) -> Iterator[Entry]:
    """Starlark's syntax is a part of Python's. Nothing is run."""
    try:
        with warnings.catch_warnings(action="ignore"):
            statements = ast.parse(decode(source.file, rules.content)).body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise Unreadable(source.file, f"it is not valid Starlark: {error}") from None
    for statement in statements:
        try:
            yield from _of_rule(source, statement)
        except (ValueError, TypeError, KeyError):
            yield Entry(source, f"line {statement.lineno}", None, _NOT_PLAIN)


def _of_rule(source: Source, statement: ast.stmt) -> list[Entry]:
    match statement:
        case ast.Expr(ast.Call(ast.Name("prefix_rule"), positional, named)):
            nodes = dict(zip(("pattern", "decision"), positional, strict=False))
            nodes |= {each.arg or "**": each.value for each in named}
        case _:
            raise ValueError
    given = {name: ast.literal_eval(node) for name, node in nodes.items()}
    if "**" in given or not (isinstance(given["pattern"], list) and given["pattern"]):
        raise ValueError
    choices = [word if isinstance(word, list) else [word] for word in given["pattern"]]
    is_text = all(isinstance(word, str) for words in choices for word in words)
    if not (is_text and 0 < math.prod(map(len, choices)) <= _MOST_ALTERNATIVES):
        raise ValueError
    then = _DECISIONS[given.get("decision", "allow")]
    return [
        Entry(source, text, then, Command(text, is_prefix=True), given.get("justification"))
        for text in map(shlex.join, itertools.product(*choices))
    ]
