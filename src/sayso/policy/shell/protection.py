"""Keeps an agent's commands away from Sayso's home and from the `sayso` command, by their text alone."""

import posixpath
import re
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from sayso.policy.shell.parser import Word
from sayso.policy.shell.words import is_known, plain

if TYPE_CHECKING:
    from sayso.policy.shell.runs import CommandLine, Run

_NAMES = ("sayso", "sayso.cli", "sayso.__main__")
SUBCOMMANDS = frozenset(
    "approve audit check composio db demo doctor explain grants hook import login mcp notify open pause pending "  # noqa: SIM905
    "people policy reject run serve settle show status stop store token tools undo unpause watch withdraw".split()
)
_DISTINCTIVE_SUBCOMMANDS = frozenset({"approve", "reject", "unpause", "grants"})
_MOST_FOLDERS = 16
_OPTION_NAME = re.compile(r"^(--[\w-]+=|-[A-Za-z]+)")
_RECURSIVE = re.compile(r"-[A-Za-z]*[rRd].*|--(rec|der|dir).*")


def may_read_in(commands: list[list[Word]], folder: str, cwd: str, user_home: str) -> bool:
    """Whether the commands name something in `folder`, or search a folder above it."""
    target, starts = _parts(folder), {cwd.replace("\\", "/")}
    for program, *words in commands:
        searches = program.text == "rg" or (
            program.text.endswith("grep") and any(_RECURSIVE.fullmatch(word.text) for word in words)
        )
        if searches:
            words.append(plain("."))
        reads_below = searches or program.text == "diff"
        for word in words:
            for path in _possible_paths(word.text, starts, user_home):
                if _leads_into(target, _parts(path), word.is_pattern, reads_below):
                    return True
        if program.text == "cd":
            if any(word.is_pattern or word.text.startswith("-") for word in words):
                return True
            # A `cd` can fail, so the earlier folders stay possible.
            starts |= _possible_paths(words[0].text if words else "~", starts, user_home)
            if len(starts) > _MOST_FOLDERS:
                return True
    return False


def _possible_paths(text: str, starts: set[str], user_home: str) -> set[str]:
    path = _OPTION_NAME.sub("", text)
    if path.startswith("~"):
        path = posixpath.join(user_home.replace("\\", "/"), path.partition("/")[2].lstrip("/"))
    return {posixpath.normpath(posixpath.join(start, path)) for start in starts if path}


def _parts(path: str) -> list[str]:
    """In lower case, since some file systems ignore case."""
    return [part for part in path.replace("\\", "/").casefold().split("/") if part]


def _leads_into(target: list[str], parts: list[str], is_pattern: bool, reads_below: bool) -> bool:
    for name, part in zip(target, parts, strict=False):
        if is_pattern and "**" in part:  # Any number of folders, in zsh.
            return True
        if not (name == part or (is_pattern and ("[" in part or fnmatchcase(name, part)))):
            return False
    return reads_below or len(parts) >= len(target)


def runs_sayso(line: "CommandLine") -> bool:
    return any(run.is_sure and run.program in _NAMES for run in line.runs)


def may_run_sayso(line: "CommandLine", text: str) -> bool:
    """This applies under every policy, so a line that hides what it runs counts only if it hints at Sayso."""
    if not line.is_complete and "sayso" in text.lower():
        return True
    return any(_looks_like_sayso(run) for run in line.runs if len(run.canonical) > 1)


def _looks_like_sayso(run: "Run") -> bool:
    """Needs a subcommand, since `sayso` alone is more often the name of a folder or a package."""
    subcommand = run.canonical[1].text
    if run.program in _NAMES:
        return subcommand in SUBCOMMANDS or not is_known(subcommand)
    return (
        run.is_sure
        and (not is_known(run.program) or run.command.words[0].is_pattern)
        and subcommand in _DISTINCTIVE_SUBCOMMANDS
    )
