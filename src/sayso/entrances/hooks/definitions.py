"""Skills and subagents, as clients define them: Markdown files with YAML front matter.

Starting one can run commands that reach no hook. The hook therefore reads its definition, and shows those.
"""

import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sayso.core import jsontext, limits, redaction
from sayso.core.jsontext import Object
from sayso.core.local import Kind
from sayso.entrances.hooks.calls import ToolCall

RUNS = "sayso/runs"
"""The argument that the hook adds, to say what else a call would start."""

_FRONT_MATTER = re.compile(r"\s*---[^\n]*\n(.*?)(?:^---|\Z)", re.DOTALL | re.MULTILINE)
_ENTRY_START = re.compile(r"^(?=[^\s#])(?!-\s)", re.MULTILINE)
_KEY = re.compile(r"""(["']?)([\w-]+)\1[ \t]*:""")
_OTHER_KEYS = ("{", "[", "?", '"', "'", "&", "*", "!", "<<")


class Delegation(ToolCall):
    """A call that starts a skill or a subagent. Its arguments also say what that runs."""

    def __init__(self, tool: str, sent: Object, added: Object, kind: Kind, cwd: str, workspace: str) -> None:
        super().__init__(tool, {**as_sent(sent), **added}, kind, cwd, workspace)


def as_sent(arguments: Object) -> Object:
    """A delegation's arguments, without those that the hook adds."""
    return {key: value for key, value in arguments.items() if key not in ("command", RUNS)}


class Definition:
    """Clients forgive broken YAML, as in a description, so each top-level entry is parsed on its own."""

    def __init__(self, file: Path) -> None:
        self.file, self.text, self.is_understood = file, "", False
        self._entries: dict[str, list[str]] = {}
        try:
            if not file.is_file() or file.stat().st_size > limits.MIB:
                return
            self.text = file.read_text(encoding="utf-8-sig", errors="replace")
        except OSError:
            return
        front = _FRONT_MATTER.match(self.text)
        start, *entries = _ENTRY_START.split(front[1] if front else "")
        self.is_understood = all(line.strip()[:1] in ("", "#") for line in start.split("\n"))
        for entry in entries:
            if key := _KEY.match(entry):
                self._entries.setdefault(key[2], []).append(entry)
            elif entry.startswith(_OTHER_KEYS):  # Any other line is a description that runs on.
                self.is_understood = False

    def has(self, key: str) -> bool:
        return key in self._entries

    def value(self, key: str) -> Any:
        """None if it is absent. One that does not parse leaves the definition not understood."""
        if key not in self._entries:
            return None
        from ruamel.yaml import YAML

        entry = "".join(self._entries[key])
        try:
            if not re.search(r"[\s\[{,]&\w", entry):  # Anchors can blow a small text up.
                return YAML(typ="base", pure=True).load(entry)[key]
        except Exception:  # The parser has no one base for its errors.
            pass
        self.is_understood = False
        return None

    def starts(self, key: str) -> list[str]:
        """The commands and hosts that an entry names. Never its variables or headers, which hold secrets."""
        if not self.has(key):
            return []
        tables = (each for _, each in jsontext.walk(self.value(key)) if isinstance(each, dict))
        found = [text for table in tables for text in _started_by(table)]
        return [f"{key} in {self.file}: {text}" for text in found or ["see the file"]]


def _started_by(table: Object) -> Iterator[str]:
    if isinstance(command := table.get("command"), str):
        words = table.get("args")
        if isinstance(words, list):
            yield shlex.join(redaction.masked_command([command, *map(str, words)]))
        else:
            yield command
    for key in ("url", "http_url"):
        if isinstance(url := table.get(key), str):
            yield host_of(url)


def host_of(url: str) -> str:
    """Only the host, since the rest of a URL can hold a secret."""
    return re.split("[/?#]", url.partition("://")[2], maxsplit=1)[0].rpartition("@")[2]


def markdown_in(folder: Path) -> Iterator[Path]:
    seen = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders.sort()
        yield from (Path(parent, name) for name in sorted(names) if name.lower().endswith(".md"))


def loosely(name: object) -> str:
    """A name without case and separators, which clients ignore when they look for a subagent."""
    return re.sub(r"[\s_-]", "", str(name)).casefold()
