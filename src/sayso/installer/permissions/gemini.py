"""The lists in Gemini CLI's settings, and its policy files."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from sayso.config.client_files import Unreadable
from sayso.core.jsontext import Object, object_at
from sayso.core.verdict import Action
from sayso.installer.client import Client
from sayso.installer.clients.gemini import Gemini, texts
from sayso.installer.drafts import Draft
from sayso.installer.permissions.entries import (
    ANY_COMMAND,
    ANY_SITE,
    READ,
    UNKNOWN,
    Command,
    CommandRegex,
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
from sayso.policy.rules import may_overlap

_SHELL = "run_shell_command"
_READS = (
    *("read_file", "read_many_files", "list_directory", "glob", "grep_search"),
    "google_web_search",
)
_DECISIONS = {"allow": Action.ALLOW, "ask_user": Action.ASK, "deny": Action.DENY}
# Each list with its rank among the priorities of the person's policy files.
_LISTS = {
    "allowed": (Action.ALLOW, 300),
    "confirmationRequired": (Action.ASK, 350),
    "exclude": (Action.DENY, 400),
}
_UNDERSTOOD = {
    *("toolName", "mcpName", "commandPrefix", "commandRegex", "decision", "priority", "modes", "name"),
    *("denyMessage", "deny_message", "allowRedirection", "allowCommandSubstitution"),
}
_OUTRANKED = Obstacle(
    "An entry of higher priority makes exceptions, and in Sayso the stricter rule always wins."
)


def entries(client: Client) -> Iterator[Entry]:
    assert isinstance(client, Gemini)
    sources, is_trusted, files = [Source(client.layout.servers)], False, []
    with suppress(Unreadable):  # The survey and the doctor report these.
        files = client.policy_files()
        is_trusted = client.untrusted_folder() is None
    if (folder := client.machine.folder) != client.machine.user_home:
        sources.append(Source(folder / client.layout.project_servers, folder, is_trusted))
    found = [entry for source in sources for entry in read(client.draft, source, _of_settings)]
    found += [entry for file in files for entry in read(client.draft, Source(file), _of_policy)]
    for entry in found:
        is_outranked = any(_makes_exceptions(other, entry) for other in found)
        yield entry._replace(subject=_OUTRANKED) if is_outranked else entry


def _of_settings(source: Source, settings: Draft) -> Iterator[Entry]:
    for key, (then, priority) in _LISTS.items():
        for entry in listed(source, settings.at("tools", key), then, partial(_of_text, then)):
            yield entry._replace(priority=priority)
    yield from listed(source, settings.at("tools", "core"), Action.ALLOW, lambda _: [UNKNOWN])
    for name in object_at(settings.value, "mcpServers"):
        if settings.at("mcpServers", name, "trust") is True:
            yield Entry(source, f"{name}: trust", Action.ALLOW, _mcp_tools(name, "*"), priority=200)
        for tool in texts(settings.at("mcpServers", name, "excludeTools")):
            yield Entry(source, f"{name}: {tool}", Action.DENY, _mcp_tools(name, tool), priority=1000)


def _of_text(then: Action, text: str) -> list[Subject]:
    tool, prefix = parts_of(text)
    tool = _SHELL if tool == "ShellTool" else tool
    return [Command(prefix, is_prefix=True)] if tool == _SHELL and prefix else _whole(then, tool)


def _whole(then: Action, tool: str) -> list[Subject]:
    if tool.startswith("mcp_"):
        server, _, name = tool.removeprefix("mcp_").partition("_")
        return [_mcp_tools(server, name or "*") if name or server == "*" else UNKNOWN]
    if then is not Action.ALLOW:
        return [Tools((tool,)), _mcp_tools("*", "*")] if tool == "*" else [Tools((tool,))]
    if tool == "web_fetch":
        return [ANY_SITE]
    if tool in ("write_file", "replace"):
        return [Files((tool,), "**")]
    return [
        ANY_COMMAND if tool in ("*", _SHELL, "invoke_agent") else READ if tool in _READS else Tools((tool,))
    ]


def _mcp_tools(server: str, tool: str) -> McpTools:
    return McpTools(server, tool, f"mcp_{server}_{tool}")


def _of_policy(source: Source, policy: Draft) -> Iterator[Entry]:
    rules = policy.value.get("rule", [])
    if not (isinstance(rules, list) and all(isinstance(rule, dict) for rule in rules)):
        raise Unreadable(source.file, "each rule must start with [[rule]]")
    for number, rule in enumerate(rules, 1):
        then, priority = _DECISIONS.get(str(rule.get("decision"))), rule.get("priority")
        if then is None or not isinstance(priority, int) or not texts(rule.get("toolName")):
            yield Entry(
                source, f"rule {number}", None, Obstacle("It lacks a toolName, a decision or a priority.")
            )
            continue
        message = rule.get("denyMessage") or rule.get("deny_message")
        is_for_all = "default" in texts(rule.get("modes") or "default")
        narrowing = sorted(rule.keys() - _UNDERSTOOD) + ["modes"] * (not is_for_all)
        obstacle = (
            Obstacle(f"Sayso has no rule that goes by {' or '.join(narrowing)}.") if narrowing else None
        )
        for text, subject in _of_rule(then, rule):
            yield Entry(source, text, then, subject, message, priority if is_for_all else 0, obstacle)


def _of_rule(then: Action, rule: Object) -> Iterator[tuple[str, Subject]]:
    for tool in texts(rule["toolName"]):
        if "commandPrefix" in rule or "commandRegex" in rule:
            commands: list[tuple[str, Subject]] = [
                *((each, Command(each, is_prefix=True)) for each in texts(rule.get("commandPrefix"))),
                *((each, CommandRegex(each)) for each in texts(rule.get("commandRegex"))),
            ]
            for text, command in commands or [("", UNKNOWN)]:
                yield f"{tool}({text})", command if tool == _SHELL else UNKNOWN
        elif "mcpName" in rule:
            yield f"{rule['mcpName']}: {tool}", _mcp_tools(str(rule["mcpName"]), tool)
        else:
            yield from ((tool, subject) for subject in _whole(then, tool))


def _makes_exceptions(other: Entry, entry: Entry) -> bool:
    order = list(_DECISIONS.values())
    if not (other.then and entry.then and other.source.is_trusted):
        return False
    if other.priority <= entry.priority or order.index(other.then) >= order.index(entry.then):
        return False
    if isinstance(one := entry.subject, Command) and isinstance(two := other.subject, Command):
        return f"{one.text} ".startswith(f"{two.text} ") or f"{two.text} ".startswith(f"{one.text} ")
    if isinstance(one, CommandRegex) and isinstance(two := other.subject, Command):
        return _may_match(one.regex, two.text)
    return may_overlap(_tools_of(entry), _tools_of(other))


def _may_match(regex: str, prefix: str) -> bool:
    """False if the two start with different letters."""
    start = re.match(r"[\w -]*(?![?*{])", regex)
    known = start[0] if start and "|" not in re.sub(r"\([^()]*\)", "", regex) else ""
    return known.startswith(prefix) or prefix.startswith(known)


def _tools_of(entry: Entry) -> tuple[str, ...]:
    match entry.subject:
        case Command() | CommandRegex():
            return (_SHELL,)
        case McpTools(at_hook=name):
            return (name,)
        case Tools(names) | Files(names):
            return names
    return (_SHELL if entry.subject == ANY_COMMAND else entry.text,)
