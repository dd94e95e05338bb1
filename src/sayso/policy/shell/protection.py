"""Keeps an agent's commands away from Sayso's home and from the `sayso` command, by their text alone."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from sayso.policy.shell import programs
from sayso.policy.shell.flow import Command
from sayso.policy.shell.parser import Word
from sayso.policy.shell.words import is_known, plain

if TYPE_CHECKING:
    from sayso.policy.shell.runs import CommandLine, Run

_NAMES = ("sayso", "sayso.cli", "sayso.__main__")
SUBCOMMANDS = frozenset(
    "approve audit changes check composio db demo dismiss doctor explain grants hook import login mcp notify open "  # noqa: SIM905
    "pause pending people policy reject run serve settle show status stop store token tools undo unpause "
    "watch withdraw".split()
)
_DISTINCTIVE_SUBCOMMANDS = frozenset({"approve", "reject", "unpause", "grants"})
_OPTION_NAME = re.compile(r"--[\w-]+=|-[A-Za-z\d]+")
_LONGEST_NAME = 255
_RECURSIVE = re.compile(r"-[A-Za-z\d]*[rRd].*|--(rec|der|di).*", re.DOTALL)
# With these options, a program takes the names of files from its input.
_LISTS = {"wc": "--f.*", "du": "--f.*"} | dict.fromkeys(programs.CHECKSUMS, r"-\w*c\w*|--c.*")


def may_read_in(commands: Iterable[Command], folders: Sequence[str]) -> bool:
    """Whether the commands name something in one of `folders`, or search a folder above it."""
    targets = [_parts(folder) for folder in folders]
    for command in commands:
        program, *words = command.words
        if _opens_unknown_files(command):
            return bool(targets)
        searches = _searches(program.text, words)
        reads_below = searches or "diff" in (program.text, *(word.text for word in words[:1]))
        for word in {*words, *command.inputs, *[plain(".")] * searches}:
            for path in _possible_paths(word, command.folder.replace("\\", "/")):
                parts = _parts(path)
                if any(_leads_into(target, parts, word.is_pattern, reads_below) for target in targets):
                    return True
    return False


def _opens_unknown_files(command: Command) -> bool:
    program, *texts = (word.text for word in command.words)
    if program in _LISTS and any(re.fullmatch(_LISTS[program], text, re.DOTALL) for text in texts):
        return True
    return program not in programs.TAKING_TEXT and not all(map(is_known, texts))


def _searches(program: str, words: list[Word]) -> bool:
    if program.endswith("grep"):
        return any(_RECURSIVE.fullmatch(word.text) or programs.may_be_an_option(word) for word in words)
    return program == "rg" or (program == "git" and words[:1] == [plain("grep")])


def _possible_paths(word: Word, folder: str) -> Iterator[str]:
    starts = [0]
    if option := _OPTION_NAME.match(word.text):  # Its value can start after any of its letters.
        end = option.end()
        starts += [end] if option[0].endswith("=") else range(max(2, end - _LONGEST_NAME), end + 1)
    for path in filter(None, (word.text[start:] for start in starts)):
        yield posixpath.normpath(posixpath.join(folder, path))
        if word.is_pattern:
            yield from _paths_upwards(path.split("/"), folder)


def _paths_upwards(parts: list[str], folder: str) -> Iterator[str]:
    """Before Bash 5.2, `.*` matches `..`. In zsh, `**/..` can be `..` too."""
    climbing = [
        index
        for index, part in enumerate(parts)
        if ("**" in part and ".." in parts[index:])
        or (part.startswith(".") and part not in (".", "..") and fnmatchcase("..", part.replace("[^", "[!")))
        or part.startswith(".[[")
    ]
    if len(climbing) > 1 or any("**" in parts[index] for index in climbing):
        yield "/**"
    elif climbing:
        for step in (".", ".."):
            path = "/".join([*parts[: climbing[0]], step, *parts[climbing[0] + 1 :]])
            yield posixpath.normpath(posixpath.join(folder, path))


def _parts(path: str) -> list[str]:
    """In lower case, since some file systems ignore case."""
    return [part for part in path.replace("\\", "/").casefold().split("/") if part]


def _leads_into(target: list[str], parts: list[str], is_pattern: bool, reads_below: bool) -> bool:
    for name, part in zip(target, parts, strict=False):
        if is_pattern and "**" in part:  # Any number of folders, in zsh.
            return True
        if not (name == part or (is_pattern and (re.search(r"[\[^]", part) or fnmatchcase(name, part)))):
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
