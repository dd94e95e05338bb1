"""Adds to a policy's text, and keeps its comments, line ends and byte order mark."""

import io
import re
import textwrap
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap
from ruamel.yaml.scalarstring import SingleQuotedScalarString

from sayso.config import client_files, file_writer, policy_file
from sayso.config.yamlfile import InvalidFile


class Addition(NamedTuple):
    servers: dict[str, Any]
    rules: list[Any]


def _yaml() -> YAML:
    yaml = YAML()
    yaml.preserve_quotes, yaml.width = True, 4096
    yaml.indent(mapping=2, sequence=4, offset=2)
    return yaml


def added_to(path: Path, content: bytes | None, addition: Addition) -> bytes | None:
    """Raises `InvalidFile` rather than give a policy with a mistake."""
    text = client_files.decode(path, content)
    taken = {rule.name for rule in policy_file.Loaded(str(path), text).rules}
    rules = [rule for rule in addition.rules if rule["name"] not in taken]
    if not rules and not addition.servers:
        return content
    yaml, output = _yaml(), io.StringIO()
    policy = yaml.load(text)
    if policy is None:
        output.write(f"{text.rstrip()}\n".lstrip())
        policy = CommentedMap(version=1)
    if addition.servers:
        policy["servers"] = policy.get("servers") or {}
        policy["servers"].update(addition.servers)
    if rules:
        policy["rules"] = policy.get("rules") or []
        policy["rules"].extend(rules)
    yaml.dump(policy, output)
    policy_file.Loaded(str(path), output.getvalue())
    return file_writer.encoded_like(content, output.getvalue())


def text_of(rule: dict[str, str]) -> str:
    """As an item of `rules`."""
    output = io.StringIO()
    _yaml().dump([_quoted(rule)], output)
    return textwrap.dedent(output.getvalue())


def _quoted(rule: dict[str, str]) -> dict[str, str]:
    return {
        key: value if re.fullmatch(r"[\w.-]+", value) else SingleQuotedScalarString(value)
        for key, value in rule.items()
    }


def with_rule(path: Path, content: bytes | None, rule: dict[str, str]) -> bytes | None:
    """As `added_to`, but no other line changes, unless the rules are a list in brackets."""
    text = client_files.decode(path, content)
    before = policy_file.Loaded(str(path), text).document.value
    if any(each.name == rule["name"] for each in before.rules):
        return content
    wanted = before.model_copy(update={"rules": [*before.rules, policy_file.Rule.model_validate(rule)]})
    spliced = _spliced(text, text_of(rule))
    with suppress(InvalidFile):
        if policy_file.Loaded(str(path), spliced).document.value == wanted:
            return file_writer.encoded_like(content, spliced)
    return added_to(path, content, Addition({}, [_quoted(rule)]))


def _spliced(text: str, item: str) -> str:
    text += "\n" if text and not text.endswith("\n") else ""
    # Its key, and every line up to the last that is indented or starts an item.
    rules = re.search(r"^rules:.*\n(?>(?>(?:#.*|\r?)\n)*+[ -].*\n)*+", text, re.MULTILINE)
    if rules is None:
        return f"{text}rules:\n{textwrap.indent(item, '  ')}"
    first = re.search(r"^( *)-\s", rules[0], re.MULTILINE)
    return text[: rules.end()] + textwrap.indent(item, first[1] if first else "  ") + text[rules.end() :]
