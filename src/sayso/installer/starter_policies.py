"""Policies to start from: the examples for well-known servers, under the person's names for them."""

import re
from collections.abc import Iterable
from importlib import resources
from pathlib import Path

from ruamel.yaml import YAML

from sayso.config import client_files, policy_file
from sayso.config.policy_editor import Addition

_KNOWN = {
    "filesystem": (
        "filesystem",
        r"@modelcontextprotocol/server-filesystem|mcp-server-filesystem|mcp/filesystem",
    ),
    "git": ("git", r"mcp[-_]server[-_]git|mcp/git"),
    "playwright": ("playwright", r"@playwright/mcp|playwright-mcp|mcp-server-playwright"),
    "postgres": ("sql", r"@modelcontextprotocol/server-postgres|mcp-server-postgres|mcp/postgres"),
    "sqlite": ("sql", r"mcp[-_]server[-_]sqlite|mcp/sqlite"),
    "dbhub": ("sql", r"@?bytebase/dbhub|dbhub"),
}
_DIALECTS = {"postgres": "postgres", "postgresql": "postgres", "mysql": "mysql", "sqlite": "sqlite"}
# These allow a folder and a site that only stand for the reader's own.
_PLACEHOLDERS = ("scratch-folder", "moving-around-a-local-site")


def kind_of(command: list[str]) -> str | None:
    """By its program or package. A later word may be any folder or value."""
    for word in command:
        for kind, (_, names) in _KNOWN.items():
            if re.fullmatch(rf"(.*[/\\]\.?bin[/\\])?({names})((@|==|:)[\w.^~-]+|\.cmd|\.exe)?", word):
                return kind
        if word.startswith("@") or re.match(r"(.*[/\\])?mcp[-_]server", word):
            break
    return None


def is_for_sql(command: list[str]) -> bool:
    return (kind := kind_of(command)) is not None and _KNOWN[kind][0] == "sql"


def for_server(name: str, command: list[str], variables: Iterable[object]) -> Addition | None:
    if (kind := kind_of(command)) is None:
        return None
    text = (resources.files("sayso") / "examples" / f"{_KNOWN[kind][0]}.yaml").read_text(encoding="utf-8")
    example = YAML(typ="safe", pure=True).load(text)
    entry = example.get("servers", {}).get(kind)
    if kind == "dbhub":
        schemes = set(re.findall(r"(\w+)://", " ".join(map(str, [*command, *variables]))))
        if len(schemes) != 1 or not schemes <= _DIALECTS.keys():
            return None
        entry["sql"]["dialect"] = _DIALECTS[schemes.pop()]
    rules = [
        {"name": "", "server": name} | rule | {"name": f"{name}-{rule['name']}", "server": name}
        for rule in example["rules"]
        if rule.get("server", kind) == kind and rule["name"] not in _PLACEHOLDERS
    ]
    return Addition({name: entry} if entry else {}, rules)


def of_rules(text: str) -> Addition:
    return Addition({}, YAML(typ="safe", pure=True).load(text))


def names_server(path: Path, content: bytes | None, name: str) -> bool:
    """What a person has written of a server is never added to."""
    written = policy_file.Loaded(str(path), client_files.decode(path, content)).document.value
    return name in written.servers or any(name in rule.server for rule in written.rules)
