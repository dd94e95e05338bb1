"""Proves that a shell command only reads. Whatever is not proven is held."""

import shlex
from typing import NamedTuple

from sayso.core.local import Context
from sayso.policy import folders
from sayso.policy.shell import parser, programs, protection
from sayso.policy.shell.parser import NotUnderstood, Word


class Analysis(NamedTuple):
    is_read: bool
    reason: str
    commands: list[str] | None = None
    """The simple commands that are not reads. None where the text is not fully understood."""


def analyse(text: str, context: Context) -> Analysis:
    try:
        commands, redirects = parser.simple_commands(text)
    except NotUnderstood as error:
        return Analysis(False, f"The command is not proven to be a read: it has {error}.")
    cwd, workspace = context["cwd"], context["workspace"]
    if protection.may_read_in(commands, context["sayso_home"], cwd, context["user_home"]):
        return Analysis(False, "The command may read Sayso's own files.")
    moves = [command for command in commands if command[0].text == "cd"]
    if not folders.is_under(cwd, workspace):  # An earlier command went there.
        moves.insert(0, [Word("cd", False), Word(cwd, False)])
    # Git runs what a repository's own settings name, and a folder that the agent has filled can be a repository.
    trusts_git = cwd == workspace and not moves
    others = [command for command in commands if not programs.only_reads(command, trusts_git)]
    if others:
        reason = f"The command is not proven to be a read: it runs {programs.name_of(others[0])}."
    elif redirects:
        reason = "The command is not proven to be a read: it has a redirection."
    else:
        return Analysis(True, "The command only reads.", [])
    return Analysis(False, reason, [shlex.join(word.text for word in each) for each in (*moves, *others)])
