"""The stash, which git keeps as the log of one ref. Each entry comes and goes like a ref of its own."""

import re
from collections.abc import Iterable, Mapping

from sayso.workspace import disk

REF = "refs/stash"
_PREFIX = "stash "
_ENTRY = re.compile(r"^[0-9a-f]+ (([0-9a-f]{40}|[0-9a-f]{64}) [^\n\0]*)$", re.MULTILINE)


def log_path(common: str) -> str:
    return f"{common}/logs/{REF}"


def read(common: str) -> dict[str, str]:
    return entries(disk.text(log_path(common)))


def entries(log: str) -> dict[str, str]:
    """Oldest first. Each value is a commit, who made it when, and its message."""
    return {_PREFIX + commit: entry for entry, commit in _ENTRY.findall(log)}


def is_entry(name: str) -> bool:
    return name.startswith(_PREFIX)


def commit_of(entry: str) -> str:
    return entry.partition(" ")[0]


def title_of(entry: str) -> str:
    message = entry.partition("\t")[2]
    return f"stash ({message[:80]})"


def changed_log(log: str, wanted: Mapping[str, str | None], order: Iterable[str]) -> str:
    """`order` names the entries as they once stood. The others are newer. Empty if none is left."""
    now = entries(log)
    result = dict.fromkeys(order) | now | dict(wanted)
    if not any(wanted.values()):
        result = {name: result[name] for name in now}
    lines, previous = [], ""
    for entry in filter(None, result.values()):
        commit = commit_of(entry)
        lines.append(f"{previous or '0' * len(commit)} {entry}\n")
        previous = commit
    return "".join(lines)
