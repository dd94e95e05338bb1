"""Previews that a rule describes: a read-only tool, its arguments, and the fields that matter."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from sayso.core import display, jsontext
from sayso.core.call import Call
from sayso.core.errors import InvalidInput
from sayso.core.jsontext import Object
from sayso.effects.plans import Measurement, NoPreview, Plan, Reply, digest, preview_read
from sayso.policy.conditions import Scope, Undecidable, variables_of
from sayso.policy.rules import Policy

_STAGED = "git_diff_staged"


def plan(policy: Policy, call: Call, listed: Mapping[str, Object | None]) -> Plan | None:
    rules = policy.terms_of(call).rules
    probe = next((rule.preview for rule in rules if rule.preview), None)
    if probe is None:
        if call.tool == "git_commit" and _STAGED in listed:
            reads = [preview_read(_STAGED, {"repo_path": call.arguments.get("repo_path")})]
            return Plan("git", reads, _staged, _is_committed)
        return None
    scope = Scope(variables_of(call))
    try:
        arguments = jsontext.parse(
            jsontext.dump({name: each.value(scope) for name, each in probe.arguments.items()})
        )
    except (Undecidable, TypeError, InvalidInput) as error:
        raise NoPreview(f"The arguments of {probe.tool} cannot be worked out: {error}.") from None
    return Plan("fields", [preview_read(probe.tool, arguments)], partial(_picked, probe.tool, probe.fields))


def _staged(reply: Reply) -> Measurement:
    lines = reply.require().text.removeprefix("Staged changes:").strip("\n").split("\n")
    files = sum(line.startswith("diff --git") for line in lines)
    diff, is_in_hunk = [], False
    for line in filter(None, lines):
        is_in_hunk = line.startswith("@@") or (is_in_hunk and not line.startswith("diff --git"))
        diff.append(line if is_in_hunk and line[0] in "+- " else f" {line}")
    summary = (
        f"Commits staged changes to {files} file{'s' * (files != 1)}." if files else "Nothing is staged."
    )
    before = digest(reply.text) if files else None
    return Measurement(
        {"summary": summary, "diff": diff}, reply.text, {"files": files}, [reply.text], before=before
    )


def _is_committed(before: str, reply: Reply) -> bool | None:
    if digest(reply.require().text) == before:
        return False
    return None if "diff --git" in reply.text else True


def _picked(tool: str, paths: tuple[str, ...], reply: Reply) -> Measurement:
    text = reply.require().text
    picked = {path: _at(_data_of(reply), path, tool) for path in paths} or {"result": text}
    target = "\n".join(f"{path}: {display.as_text(value)}" for path, value in picked.items())
    return Measurement(
        {"summary": f"As {tool} has it now:", "fields": picked}, target, {"fields": picked}, [target]
    )


def _data_of(reply: Reply) -> Any:
    if reply.data is not None and jsontext.is_strict(reply.data):
        return reply.data
    try:
        return jsontext.parse(reply.text.encode())
    except InvalidInput:
        return None


def _at(value: Any, path: str, tool: str) -> Any:
    try:
        for step in path.split("."):
            value = value[int(step)] if isinstance(value, list) else value[step]
    except (LookupError, TypeError, ValueError):
        raise NoPreview(f"The answer of {tool} has no field {path}.") from None
    return value
