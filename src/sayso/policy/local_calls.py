"""Calls of a coding agent's own tools: their variables in rules, their default verdict, and built-in denials."""

import re
from functools import cached_property
from typing import TYPE_CHECKING

from sayso.core.jsontext import Object
from sayso.core.local import Context
from sayso.core.verdict import Action, Verdict
from sayso.policy import folders

if TYPE_CHECKING:
    from sayso.policy.shell import Analysis
    from sayso.policy.shell.runs import CommandLine
    from sayso.policy.shell.targets import Target

FIELDS = {"shell": ("is_read", "commands"), "files": ("paths", "in_workspace")}

# An edit in either could run a program, or take the hook away. Settings can also hold secrets.
_SETTINGS, _PYTHON_ENVIRONMENT = (
    re.compile(rf"(^|[/\\])({names})[. ]*($|[/\\])", re.IGNORECASE)
    for names in (
        r"\.(git|claude|codex|cursor|gemini|vscode|husky|mcp\.json|claude\.json|envrc)",
        r"\.?venv|site-packages",
    )
)
_DENIAL = Verdict(Action.DENY, "Sayso's own commands and its home are not for the agent. Ask the user.")
_HOLD = Verdict(
    Action.ASK,
    "It might reach Sayso's own commands or its home, so a person must decide.",
    needs_a_person=True,
)


class LocalCall:
    def __init__(self, context: Context, arguments: Object, client: str = "", tool: str = "") -> None:
        self._context, self._arguments, self._client, self._tool = context, arguments, client, tool
        command = arguments.get("command") if context["kind"] == "shell" else None
        self._command = command if isinstance(command, str) else None
        self._runs_commands = context["kind"] in ("shell", "script")
        self.is_read_tool = context["kind"] == "read"
        self.links, self.survey = context.get("links", []), context.get("survey")

    @cached_property
    def _shell(self) -> "Analysis | None":
        if not self._runs_commands:
            return None
        from sayso.policy import shell

        if self._command is None:
            return shell.Analysis(False, "It runs commands that Sayso cannot read.")
        return shell.analyse(self._command, self._context)

    @cached_property
    def line(self) -> "CommandLine | None":
        """None for a call that runs no commands."""
        if not self._runs_commands:
            return None
        from sayso.policy.shell.runs import CommandLine

        return CommandLine(self._command, self._context["cwd"], self._context["user_home"])

    @cached_property
    def targets(self) -> "list[Target]":
        """What the call may open, besides the paths in its context."""
        from sayso.policy.shell import operands, targets

        if self.line:
            return operands.targets(self.line)
        if not self.is_read_tool:
            return []
        return targets.of_tool(self._client, self._tool, self._arguments, self._context)

    @property
    def variables(self) -> Object:
        if self._shell:
            commands = {} if self._shell.commands is None else {"commands": self._shell.commands}
            return {"shell": {"is_read": self._shell.is_read, **commands}}
        if self._context["kind"] not in ("read", "edit"):
            return {}
        paths = self._context["paths"]
        in_workspace = bool(paths) and all(self.is_in_workspace(path, self.is_read_tool) for path in paths)
        return {"files": {"paths": paths, "in_workspace": in_workspace}}

    def is_in_workspace(self, path: str, is_read: bool) -> bool:
        workspace = self._context["workspace"]
        return (
            not self._has_home_in_workspace
            and folders.is_under(path, workspace)
            and not _SETTINGS.search(path.removeprefix(workspace))
            and (is_read or not _PYTHON_ENVIRONMENT.search(path.removeprefix(workspace)))
        )

    @cached_property
    def _has_home_in_workspace(self) -> bool:
        """If so, nothing counts as in the workspace, or the agent could edit the user's start-up files."""
        return _is_within(self._context["user_home"], self._context["workspace"])

    def missing_variables(self, action: Action) -> set[str]:
        """The variables that this kind of call does not have. A rule that uses one does not match the call."""
        if self._runs_commands:  # A command does more than open files, so `files` cannot allow it.
            return {"files"} if action is Action.ALLOW else set()
        return {"shell"} if self._context["kind"] in ("read", "edit") else set(FIELDS)

    @property
    def refusal(self) -> Verdict | None:
        """Denies a call that reaches Sayso's own home or commands, and holds one that might."""
        home = self._context["sayso_home"]
        if any(_is_within(path, home) for path in self._context["paths"]):
            return _DENIAL
        if self._command is None:
            return None
        if _is_within(self._context["cwd"], home):
            return _DENIAL
        text = re.sub(r"""["'\\]""", "", self._command.replace("\t", " "))
        mentions = self._mentions_of_home(text)
        if (not mentions and self._shell and self._shell.is_read) or self.line is None:
            return None
        from sayso.policy.shell import operands, protection

        # What `echo` prints can go on to any program.
        runs = (run for run in self.line.runs if run.is_outermost and run.program not in ("echo", "printf"))
        in_free_text = sum(
            self._mentions_of_home(word.text) for run in runs for word in operands.free_text(run)
        )
        if mentions > in_free_text or protection.runs_sayso(self.line):
            return _DENIAL
        return _HOLD if mentions or protection.may_run_sayso(self.line, text) else None

    def _mentions_of_home(self, text: str) -> int:
        home = self._context["sayso_home"].replace("\\", "")
        user_home = self._context["user_home"].replace("\\", "")
        for alias in ("~", "${HOME}", "$HOME"):
            text = text.replace(f"{alias}/", f"{user_home}/")
        return sum(1 for _ in re.finditer(re.escape(home) + r"(?![\w.-])|\$\{?SAYSO_", text, re.IGNORECASE))

    @property
    def default(self) -> Verdict | None:
        """The verdict if no rule applies. None for a read tool, whose hint and pin decide as for any tool."""
        if self._shell:
            is_read = self._shell.is_read
            return Verdict(Action.ALLOW if is_read else Action.ASK, self._shell.reason, is_read=is_read)
        home = self._context["sayso_home"]
        if self._context["kind"] == "read" and any(_is_within(home, path) for path in self._context["paths"]):
            return Verdict(Action.ASK, "It searches a folder that holds Sayso's own files.")
        reasons = {"read": None, "edit": "It changes a file."}
        reason = reasons.get(self._context["kind"], "This tool of the agent's is not known to only read.")
        return Verdict(Action.ASK, reason) if reason else None


def _is_within(path: str, folder: str) -> bool:
    """Ignores letter case, as some file systems do."""
    path, folder = (text.replace("\\", "/").casefold().rstrip("/") + "/" for text in (path, folder))
    return path.startswith(folder)


def only(commands: list[str], allowed: list[str]) -> bool:
    """Whether there are commands, and each is one of `allowed` or that with more arguments."""
    return bool(commands) and all(
        any(f"{each} ".startswith(f"{start} ") for start in allowed) for each in commands
    )
