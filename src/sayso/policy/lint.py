"""Warns of rules and entries that are valid but cannot do what their author meant."""

import difflib
from collections.abc import Iterator
from typing import NamedTuple

from sayso.core.call import DEFAULT_AGENT
from sayso.core.database import Engine
from sayso.core.jsontext import Object
from sayso.core.verdict import Action
from sayso.policy import quorum, schema
from sayso.policy.conditions import Scope, Undecidable
from sayso.policy.rules import Policy, Rule, covers, matches, may_overlap


class KnownTool(NamedTuple):
    server: str
    name: str
    definition: Object | None
    agent: str = DEFAULT_AGENT
    engine: Engine | None = None


def of_rule(rule: Rule, policy: Policy, tools: list[KnownTool], everyone: quorum.People) -> Iterator[str]:
    if never := quorum.why_never(rule.approvers, everyone):
        yield never
    for step in rule.routing.escalations:
        if not any(step.to in groups for groups in everyone.values()):
            yield f"It escalates to {step.to}, and nobody is in that group."
    if rule.when and not rule.when.variables and not _is_always_true(rule):
        yield "This rule can never match: its condition is never true."
    if stronger := next((other for other in policy.rules if _overrides(other, rule)), None):
        yield f"This rule can never decide: {stronger.name} matches all that it does, and says {stronger.then}."
    # No server lists the tools behind a meta-tool, so a rule may well be for one that Sayso has not seen.
    meta_tools = [tool.name for tool in tools if matches(rule.server, tool.server) and _is_meta(policy, tool)]
    yield from _against_known_tools(rule, tools, bool(meta_tools))
    selected = [tool for tool in tools if rule.selects(None, tool.server, tool.name)]
    is_declared = any(may_overlap(rule.server, (entry.name,)) for entry in policy.servers if entry.sql)
    if rule.uses_sql and not (is_declared or any(tool.engine for tool in selected)):
        yield "This rule matches no `sayso db` that Sayso has seen. Another server needs a `sql` entry."
    if rule.then is Action.ALLOW and not rule.budget and any(rule.tool == (name,) for name in meta_tools):
        yield f"This rule allows nothing: {rule.tool[0]} is a meta-tool. Name the tools that it calls."


def _is_meta(policy: Policy, tool: KnownTool) -> bool:
    return bool(policy.terms(tool.agent, tool.server, tool.name).wrappings)


def of_servers(policy: Policy, tools: list[KnownTool]) -> Iterator[tuple[str, str]]:
    for entry in policy.servers:
        own = [tool for tool in tools if matches((entry.name,), tool.server)]
        if tools and not own:
            yield entry.name, _unseen("server", (entry.name,), [tool.server for tool in tools])
        if entry.mask and own and not any(tool.engine for tool in own):
            yield entry.name, "Only `sayso db` can mask columns, and this is another server."
        for each in entry.meta if own else ():
            named = [tool for tool in own if matches(each.tool, tool.name)]
            key = each.wrapping.list or each.wrapping.name
            if not named:
                yield entry.name, _unseen("tool", each.tool, [tool.name for tool in own])
            elif not any(key in schema.properties(tool.definition) for tool in named):
                yield entry.name, f"{named[0].name} has no argument {key}, so all its calls are denied."
        has_hidden_tools = any(_is_meta(policy, tool) for tool in own)
        for sql in entry.sql if own else ():
            named = [tool for tool in own if matches(sql.tool, tool.name)]
            if not named and not has_hidden_tools:
                yield entry.name, _unseen("tool", sql.tool, [tool.name for tool in own])
            elif named and not any(sql.argument in schema.properties(tool.definition) for tool in named):
                lack = f"{named[0].name} has no argument {sql.argument}"
                yield entry.name, f"{lack}, so all its calls are held."


def _is_always_true(rule: Rule) -> bool:
    try:
        return rule.when is None or (not rule.when.variables and rule.when.holds(Scope({"args": {}})))
    except Undecidable:
        return False


def _overrides(other: Rule, rule: Rule) -> bool:
    strength = list(Action).index
    return (
        strength(other.then) > strength(rule.then)
        and (
            _is_always_true(other) or bool(other.when and rule.when and other.when.source == rule.when.source)
        )
        and all(covers(getattr(other, part), getattr(rule, part)) for part in ("agent", "server", "tool"))
    )


def _against_known_tools(rule: Rule, tools: list[KnownTool], has_hidden_tools: bool) -> Iterator[str]:
    of_server = [tool for tool in tools if matches(rule.server, tool.server)]
    selected = [tool for tool in of_server if rule.selects(None, tool.server, tool.name)]
    if tools and not any(matches(rule.agent, tool.agent) for tool in tools):
        yield _unseen("agent", rule.agent, [tool.agent for tool in tools])
    if tools and not of_server:
        yield _unseen("server", rule.server, [tool.server for tool in tools])
    elif tools and not selected and not has_hidden_tools:
        yield _unseen("tool", rule.tool, [tool.name for tool in of_server])
    effect = "allows nothing" if rule.then is Action.ALLOW else "applies to every call"
    for name in dict.fromkeys(path[0] for each in rule.expressions for path in each.paths("args")):
        if selected and all(schema.undeclared(tool.definition, {name: None}) for tool in selected):
            declared = [key for tool in selected for key in schema.properties(tool.definition)]
            close = difflib.get_close_matches(name, declared, 1)
            fix = f" Did you mean `{close[0]}`?" if close else ""
            yield f"No tool that this rule matches has an argument {name}. A condition that fails {effect}.{fix}"


def _unseen(kind: str, globs: tuple[str, ...], seen: list[str]) -> str:
    close = difflib.get_close_matches(globs[0].lower(), seen, 1)
    fix = f"Did you mean `{close[0]}`?" if close else "`sayso tools` lists those that it has."
    return f"This can never match so far: Sayso has seen no {kind} {' or '.join(globs)}. {fix}"
