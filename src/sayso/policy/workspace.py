"""Calls of a coding agent's own tools: what rules can know of them, and what is refused whatever the rules say."""

import re
from functools import cached_property
from typing import TYPE_CHECKING

from sayso.core.jsontext import Object
from sayso.core.local import Context
from sayso.core.verdict import Action, Verdict
from sayso.policy import folders

if TYPE_CHECKING:
    from sayso.policy.shell import Judgement

FIELDS = {"shell": ("is_read", "commands"), "files": ("paths", "in_workspace")}

# An edit here could run a program, or take the hook away.
_CONTROLLING = re.compile(
    r"(^|[/\\])(\.(git|claude|codex|cursor|gemini|vscode|husky|mcp\.json|claude\.json|envrc)|\.?venv|site-packages)"
    r"[. ]*($|[/\\])",
    re.IGNORECASE,
)
_WRAPPERS = re.compile(
    r"\w+=.*|-.*|sudo|env|command|exec|nohup|time|xargs|uvx?|pipx|poetry|run|tool|script|(ba|z)?sh|python[\d.]*"
)
_REFUSAL = Verdict(Action.DENY, "Sayso's own commands and its home are not for the agent. Ask the user.")


class LocalCall:
    def __init__(self, context: Context, arguments: Object) -> None:
        self._context = context
        command = arguments.get("command") if context["kind"] == "shell" else None
        self._command = command if isinstance(command, str) else None

    @cached_property
    def _shell(self) -> "Judgement | None":
        from sayso.policy import shell

        return None if self._command is None else shell.judge(self._command, self._context)

    @property
    def variables(self) -> Object:
        if self._shell:
            commands = {} if self._shell.commands is None else {"commands": self._shell.commands}
            return {"shell": {"is_read": self._shell.is_read, **commands}}
        if self._context["kind"] not in ("read", "edit"):
            return {}
        paths, workspace = self._context["paths"], self._context["workspace"]
        # Started in a home folder or above it, an agent would have every start-up file in its workspace.
        is_a_project = not _is_within(self._context["user_home"], workspace)
        is_inside = folders.is_under(paths, workspace) and not any(
            _CONTROLLING.search(path.removeprefix(workspace)) for path in paths
        )
        return {"files": {"paths": paths, "in_workspace": is_a_project and is_inside}}

    @property
    def lacks(self) -> set[str]:
        """The variables that are not for this kind of call. A rule that uses one does not match it."""
        kind = self._context["kind"]
        return set(FIELDS) - {"shell" if kind == "shell" else "files" if kind in ("read", "edit") else ""}

    @property
    def refusal(self) -> Verdict | None:
        """It stops the plain ways. One that is disguised is not a proven read, and so meets a person."""
        home = self._context["sayso_home"]
        if any(_is_within(path, home) for path in self._context["paths"]):
            return _REFUSAL
        text = re.sub(r"""["'\\]""", "", (self._command or "").replace("\t", " "))
        plain_home, user_home = home.replace("\\", ""), self._context["user_home"].replace("\\", "")
        for alias in ("~", "${HOME}", "$HOME"):
            text = text.replace(f"{alias}/", f"{user_home}/")
        names_home = re.search(re.escape(plain_home) + r"(?![\w.-])|\$\{?SAYSO_", text, re.IGNORECASE)
        is_in_home = self._command is not None and _is_within(self._context["cwd"], home)
        return _REFUSAL if names_home or is_in_home or _runs_sayso(text) else None

    @property
    def default(self) -> Verdict | None:
        """None for a read tool, which is judged by its standing as any other is."""
        if self._shell:
            return Verdict(
                Action.ALLOW if self._shell.is_read else Action.ASK,
                self._shell.reason,
                is_read=self._shell.is_read,
            )
        home = self._context["sayso_home"]
        if self._context["kind"] == "read" and any(_is_within(home, path) for path in self._context["paths"]):
            return Verdict(Action.ASK, "It searches a folder that holds Sayso's own files.")
        reasons = {"read": None, "edit": "It changes a file."}
        reason = reasons.get(self._context["kind"], "This tool of the agent's is not known to only read.")
        return Verdict(Action.ASK, reason) if reason else None


def _runs_sayso(text: str) -> bool:
    """Piece by piece, since the text can have millions of them."""
    commands = (found[0] for found in re.finditer(r"[^;&|()`\n]{5,}", text.lower()))
    for command in (each for each in commands if "sayso" in each):
        words = (word[0] for word in re.finditer(r"\S+", command) if not _WRAPPERS.fullmatch(word[0]))
        names = (word.rpartition("/")[2].removesuffix(".exe") for word in words)
        if next((name for name in names if not _WRAPPERS.fullmatch(name)), None) == "sayso":
            return True
    return False


def _is_within(path: str, folder: str) -> bool:
    """In either letter case, as some file systems have it."""
    path, folder = (text.replace("\\", "/").casefold().rstrip("/") + "/" for text in (path, folder))
    return path.startswith(folder)


def only(commands: list[str], allowed: list[str]) -> bool:
    """Whether there are commands, and each is one of `allowed` or that with more arguments."""
    return bool(commands) and all(
        any(f"{each} ".startswith(f"{start} ") for start in allowed) for each in commands
    )
