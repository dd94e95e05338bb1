"""Proves that a shell command only reads. Whatever is not proven is held."""

import re
import shlex
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sayso.core.local import Context
from sayso.policy.folders import is_under
from sayso.policy.shell import flow, launchers, lookups, programs, protection
from sayso.policy.shell.flow import Command, Line
from sayso.policy.shell.parser import NotUnderstood


class Analysis(NamedTuple):
    is_read: bool
    reason: str
    commands: list[str] | None = None
    """The simple commands that are not reads. None where the text is not fully understood."""
    is_lookup: bool = False
    """It only asks GitHub or npm's registry, and opens no file."""
    git_folders: tuple[str, ...] = ()
    """The folders below the workspace's root in which it may run git, itself or through gh."""


def analyse(text: str, context: Context) -> Analysis:
    try:
        line = flow.follow(text, context["cwd"], context["user_home"])
    except NotUnderstood as error:
        return Analysis(False, f"The command is not proven to be a read: it has {error}.")
    steps = _steps(line.commands)
    below = _git_folders(steps, context["workspace"])
    if protection.may_read_in(steps, [context["sayso_home"]]):
        return Analysis(False, "The command may read Sayso's own files.", git_folders=below)
    trusted = trusted_folders(text, context, below)
    if not (unproven := _unproven(line, trusted)):
        return Analysis(True, "The command only reads.", [], git_folders=below)
    # What else the line runs can make a repository after the hook has looked.
    others = _unproven(line, [each for each in trusted if each == context["workspace"]])
    is_lookup = _is_lookup(line, others, context["workspace"]) and (
        context["workspace"] in trusted or all(step.words[0].text != "gh" for step in steps)
    )
    is_as_written = line.is_plain and all(command.written for command in others)
    return Analysis(
        False,
        f"The command is not proven to be a read: it runs {programs.name_of(unproven[0].words)}.",
        _listed(line, others, context) if is_lookup or is_as_written else None,
        is_lookup,
        below,
    )


def trusted_folders(text: str, context: Context, below: Iterable[str]) -> list[str]:
    """Git runs what a repository's own settings name, and a folder that the agent has filled can be a repository."""
    if "own_git" in context:
        return context["own_git"]
    # A hook once named the foreign folders instead, and looked for them only in such a line.
    has_looked = "git" in text and (context["cwd"] != context["workspace"] or re.search(r"\bcd\b|-C", text))
    foreign = context.get("repositories", [])
    own = [folder for folder in below if has_looked and not any(is_under(folder, each) for each in foreign)]
    return [context["workspace"], *own]


def reads_open_nothing(text: str, context: Context) -> bool | None:
    """Whether the reads on a line can run outside the sandbox. None if the text is not understood."""
    try:
        line = flow.follow(text, context["cwd"], context["user_home"])
    except NotUnderstood:
        return None
    reads = [each for each in line.commands if all(_reads(step, [step.folder]) for step in _steps([each]))]
    return all(map(lookups.opens_nothing, _lookup_steps(line._replace(commands=reads))))


def git_folders(text: str, context: Context) -> tuple[str, ...]:
    """`Analysis.git_folders`, without the proof."""
    try:
        line = flow.follow(text, context["cwd"], context["user_home"])
    except NotUnderstood:
        return ()
    return _git_folders(_steps(line.commands), context["workspace"])


def may_read(text: str, context: Context, folders: Sequence[str]) -> bool:
    """Whether a proven read may open or search one of these files or folders. True if the text is not understood."""
    try:
        line = flow.follow(text, context["cwd"], context["user_home"])
    except NotUnderstood:
        return True
    return protection.may_read_in(_steps(line.commands), folders)


def _steps(commands: Iterable[Command]) -> list[Command]:
    return [step for command in commands for step in launchers.unwrapped(command)]


def _git_folders(steps: list[Command], workspace: str) -> tuple[str, ...]:
    found = {step.folder for step in steps if step.words[0].text in ("git", "gh")}
    return tuple(sorted(folder for folder in found - {workspace} if is_under(folder, workspace)))


def _unproven(line: Line, trusted: list[str]) -> list[Command]:
    return [each for each in line.commands if not all(_reads(step, trusted) for step in _steps([each]))]


def _reads(step: Command, trusted: list[str]) -> bool:
    words = step.words
    if step.keeps_words and words[0].text in ("test", "["):  # It takes any one name for an operand.
        words = [word._replace(is_pattern=False) for word in words]
    return programs.only_reads(words, trusts_git=step.folder in trusted)


def _is_lookup(line: Line, others: list[Command], workspace: str) -> bool:
    """Both programs take settings from the folder that they run in, so that must be the workspace's root."""
    return (
        not line.uses_home
        and all(command.folder == workspace and lookups.is_request(command) for command in others)
        and all(lookups.is_request(step) or lookups.opens_nothing(step) for step in _lookup_steps(line))
    )


def _lookup_steps(line: Line) -> list[Command]:
    """`xargs` stays as it is, and so is held: its input would become arguments."""
    return [
        step for each in line.commands for step in (_steps([each]) if each.words[0].text == "git" else [each])
    ]


def _listed(line: Line, others: list[Command], context: Context) -> list[str]:
    moves = [command for command in line.commands if command.words[0].text == "cd"]
    listed = [command.written or [word.text for word in command.words] for command in (*moves, *others)]
    if not is_under(context["cwd"], context["workspace"]):  # An earlier command went there.
        listed.insert(0, ["cd", context["cwd"]])
    return list(dict.fromkeys(map(shlex.join, listed)))
