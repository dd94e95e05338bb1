"""The checks of a coding agent's client that a hook's allow would lift, besides its plain "may this run?".

The card lists them, and the hook lifts one only for a person who approved that card. By text alone, so that
the service and the hook agree.
"""

import re
from collections.abc import Iterator
from posixpath import join, normpath

from sayso.core import display
from sayso.core.jsontext import Object
from sayso.core.local import Context
from sayso.policy.shell import runs, words

# An allow lifts nothing in Gemini CLI, and in Codex only the prompt that the hook answers apart.
_LIFTING = {"claude-code": "Claude Code", "cursor": "Cursor"}
_LEAVES_CODEXS_SANDBOX = "If Codex asks to run it outside its sandbox, your approval answers yes."
_UNCLEAR = "Sayso cannot tell which files it reaches."
_PROTECTED = re.compile(
    r"(?:^|/)\.(git|claude(?!/worktrees/)|cursor|vscode|idea|husky|devcontainer|gitconfig|gitmodules|npmrc|"
    r"yarnrc|envrc|(ba|z)shrc|(bash_|z)?profile|ripgreprc|mcp\.json|claude\.json|cursorignore)[. ]*(?:$|/)",
    re.IGNORECASE,
)
_NO_FILES = re.compile(r"/dev/(null|stdin|stdout|stderr)")
_OPTION = re.compile(r"[\w-]+=|-[A-Za-z]")
_BUNDLED_OPTIONS = re.compile(r"-[A-Za-z]+")
_CHANGE_FILES = {"cp", "ln", "mkdir", "mv", "rm", "rmdir", "sed", "tee", "touch"}
_MOST_SHOWN = 5
_MOST_CHARACTERS = 500_000
_DRIVE = re.compile(r"[A-Za-z]:[/\\]")


class Reach:
    """What one call goes beyond."""

    def __init__(self, client: str, tool: str, arguments: Object, context: Context) -> None:
        self._client, self._asks_codex = client, client == "codex" and tool in ("Bash", "apply_patch")
        self._cwd, self._workspace, self._user_home = (
            _with_slashes(each) for each in (context["cwd"], context["workspace"], context["user_home"])
        )
        self._facts: list[str] = []
        self.paths: list[str] = []
        """Whatever in the call could be a path. Only the hook can follow their links."""
        if client not in _LIFTING:
            return
        self.paths += context["paths"]
        if arguments.get("dangerouslyDisableSandbox") or arguments.get("required_permissions"):
            self._facts.append("It asks to run outside the sandbox.")
        if tool == "Skill":
            self._facts.append("It starts a skill, whose `allowed-tools` can switch off further prompts.")
        if context["kind"] == "script":
            self._facts.append(_UNCLEAR)
        if context["kind"] == "shell":
            self._read(arguments.get("command"))

    @property
    def warnings(self) -> list[str]:
        if self._asks_codex:
            return [_LEAVES_CODEXS_SANDBOX]
        paths = dict.fromkeys(map(normpath, self.paths))
        beyond = [(self.check_at(path), path) for path in paths]
        facts = list(dict.fromkeys(self._facts))
        for check in dict.fromkeys(check for check, _ in beyond if check):
            named = [display.shortened(path, 200) for each, path in beyond if each == check]
            more = f" and {len(named) - _MOST_SHOWN} more" if len(named) > _MOST_SHOWN else ""
            facts.append(f"It may reach {', '.join(named[:_MOST_SHOWN])}{more}, {check}.")
        return [f"{fact} If you approve, {_LIFTING[self._client]} may not ask about that." for fact in facts]

    def check_at(self, path: str) -> str | None:
        """The check that an absolute path meets, if any."""
        path, workspace = normpath(_with_slashes(path)), self._workspace.rstrip("/")
        if _NO_FILES.fullmatch(path):
            return None
        if not f"{path}/".startswith(f"{workspace}/"):
            return "outside the workspace"
        return "which the client protects" if _PROTECTED.search(path.removeprefix(workspace)) else None

    def _read(self, command: object) -> None:
        line = runs.Line(command if isinstance(command, str) else "", self._cwd, self._user_home)
        if not (line.is_complete and isinstance(command, str)):
            self._facts.append(_UNCLEAR)
        room = _MOST_CHARACTERS
        for run in (each for each in line.runs if each.is_sure):
            for path in _named_by(run):
                if (room := room - len(path)) < 0:
                    self._facts.append(_UNCLEAR)
                    return
                if words.is_known(path):
                    self.paths.append(path)
                else:
                    self._facts.append(_UNCLEAR)
            if _has_open_pattern(run):
                self._facts.append(_UNCLEAR)
            if run.program == "git" and {*map(normpath, run.command.folders)} - {self._cwd, self._workspace}:
                self._facts.append("It runs git in another folder, whose settings can run programs.")
            if run.program in ("rm", "rmdir") and self._workspace in map(normpath, _arguments_of(run)):
                self._facts.append("It removes the workspace itself.")


def _with_slashes(path: str) -> str:
    """Only on Windows does a backslash separate."""
    return path.replace("\\", "/") if _DRIVE.match(path) else path


def _named_by(run: runs.Run) -> Iterator[str]:
    yield from run.command.folders
    yield from _arguments_of(run)


def _arguments_of(run: runs.Run) -> Iterator[str]:
    """Each as the path that it would be. Which of them are paths only the program knows."""
    for word in (*run.command.words[1:], *run.command.redirects):
        for form in _as_paths(word.text, run.program):
            yield from (form if _DRIVE.match(form) else join(folder, form) for folder in run.command.folders)


def _has_open_pattern(run: runs.Run) -> bool:
    """One that says which files to change, or with which some shells match `..`."""
    given = run.command.words[1:]
    changed = [*run.command.redirects, *(given if run.program in _CHANGE_FILES else ())]
    return any(word.is_pattern for word in changed) or any(
        word.is_pattern and re.search(r"(^|/)\.\.?[*?\[]", word.text) for word in given
    )


def _as_paths(word: str, program: str) -> Iterator[str]:
    """Also what follows the name of an option."""
    yield word
    for name in (_OPTION, _BUNDLED_OPTIONS) if program in _CHANGE_FILES else (_OPTION,):
        if (found := name.match(word)) and found.end() < len(word):
            yield word[found.end() :]
