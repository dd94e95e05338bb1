import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from sayso.core import jsontext
from sayso.core.jsontext import Object
from sayso.installer.client import OWN_LOGIN, CannotWrap, Client, Scope, repository_of
from sayso.installer.files import Unreadable


def tool_prefix(server: str) -> str:
    """As permissions and transcripts name a server."""
    return "mcp__" + re.sub(r"[^A-Za-z0-9_-]", "_", server)


class ClaudeCode(Client):
    name = "claude-code"
    title = "Claude Code"
    reference = re.compile(r"\$\{(?P<name>\w+)(?::-(?P<default>[^}]*))?\}")
    obstacles = {
        "oauth": OWN_LOGIN,
        "headersHelper": "a program of the client's makes its headers. Give it a token in `headers` instead",
    }
    unseen = "plugins, claude.ai connectors, managed settings and --mcp-config"

    @property
    def folder(self) -> Path:
        return self.machine.named("CLAUDE_CONFIG_DIR", self.machine.user_home / ".claude")

    @property
    def _file(self) -> Path:
        return self.machine.named("CLAUDE_CONFIG_DIR", self.machine.user_home) / ".claude.json"

    @property
    def is_installed(self) -> bool:
        return self.folder.is_dir() or os.path.lexists(self._file)

    def scopes(self) -> Iterator[Scope]:
        yield Scope(self._file, (self.servers_key,))
        known: list[str] = []
        with suppress(Unreadable):  # The first scope reports it.
            known = list(jsontext.object_at(self.draft(self._file).value, "projects"))
        for project in known:
            yield Scope(self._file, ("projects", project, self.servers_key), Path(project))
        projects = dict.fromkeys([self.machine.folder, *self.machine.projects, *map(Path, known)])
        yield from self.shared_scopes(".mcp.json", list(projects))

    def override_of(self, scope: Scope) -> Scope | None:
        assert scope.project is not None
        root = repository_of(scope.project)
        # A repository's subfolders and work trees share its entry, so one of their own would not be read.
        if root and not (root == scope.project and (root / ".git").is_dir()):
            return None
        return Scope(self._file, ("projects", scope.project.as_posix(), self.servers_key), scope.project)

    def check_override(self, scope: Scope, name: str) -> None:
        assert scope.project is not None
        choices = [
            jsontext.object_at(self.draft(self._file).at("projects"), scope.project.as_posix()),
            self.draft(self._settings(None)).value,
            self.draft(self._settings(scope.project)).value,
        ]

        def lists(key: str) -> bool:
            return any(isinstance(each.get(key), list) and name in each[key] for each in choices)

        if lists("disabledMcpjsonServers"):
            raise CannotWrap("you have switched it off. Import again if you switch it on")
        is_approved = lists("enabledMcpjsonServers") or any(
            each.get("enableAllProjectMcpServers") is True for each in choices
        )
        if not is_approved and scope.project not in (self.machine.folder, *self.machine.projects):
            raise CannotWrap("you have not approved it in Claude Code. To use it, import in its folder")

    def trust(self, scope: Scope, name: str, entry: Object) -> None:
        if scope.project is None or scope.project.is_dir():
            allowed = self.draft(self._settings(scope.project)).container(("permissions", "allow"), [])
            allowed += [rule for rule in [tool_prefix(name)] if rule not in allowed]

    def _settings(self, project: Path | None) -> Path:
        return project / ".claude" / "settings.local.json" if project else self.folder / "settings.json"
