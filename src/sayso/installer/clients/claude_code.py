import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from sayso.config.client_files import Unreadable
from sayso.config.client_layouts import claude_project_of, repository_of
from sayso.core import jsontext
from sayso.core.jsontext import Object
from sayso.installer.client import OWN_LOGIN, CannotWrap, Client, Gap, Scope, shared_scopes
from sayso.installer.survey import subcommand_at


def tool_prefix(server: str) -> str:
    """As permissions and transcripts name a server."""
    return "mcp__" + re.sub(r"[^A-Za-z0-9_-]", "_", server)


class ClaudeCode(Client):
    name = "claude-code"
    title = "Claude Code"
    reference = re.compile(r"\$\{(?P<name>\w+)(?::-(?P<default>[^}]*))?\}")
    unsupported_keys = {
        "oauth": OWN_LOGIN,
        "headersHelper": "a program of the client's makes its headers. Give it a token in `headers` instead",
    }
    shortest_timeout = 1
    unread_sources = "plugins, claude.ai connectors, managed settings and --mcp-config"

    @property
    def is_installed(self) -> bool:
        return self.layout.folder.is_dir() or os.path.lexists(self.layout.servers)

    def scopes(self) -> Iterator[Scope]:
        yield Scope(self.layout.servers, (self.layout.servers_key,))
        known = self.known_projects()
        for project in known:
            yield Scope(self.layout.servers, ("projects", project, self.layout.servers_key), Path(project))
        here = self.machine.folder
        top = repository_of(here) or here
        yield from shared_scopes(self.layout, [here, *self.machine.projects, top, *map(Path, known)])
        for above in top.parents:  # Claude Code does not stop at a repository's root.
            yield self._shared(above, top)

    def _shared(self, folder: Path, project: Path) -> Scope:
        file = folder / self.layout.project_servers
        return Scope(file, (self.layout.servers_key,), project, is_shared=True)

    def _local(self, folder: Path) -> Scope:
        project = claude_project_of(folder)
        return Scope(self.layout.servers, ("projects", project.as_posix(), self.layout.servers_key), project)

    def settings_files(self) -> list[Path]:
        folders = [*self.machine.projects, self.machine.folder]
        return [
            self._settings(None),
            *(folder / self.layout.project_folder / "settings.json" for folder in folders),
            *map(self._settings, [*folders, claude_project_of(self.machine.folder)]),
        ]

    def higher_scopes(self, scope: Scope) -> tuple[Scope, ...]:
        assert scope.project is not None
        nearer = [
            self._shared(folder, scope.project)
            for folder in (scope.project, *scope.project.parents)
            if scope.file.parent in folder.parents
        ]
        return (self._local(scope.project), *nearer)

    def override_of(self, scope: Scope) -> Scope | None:
        assert scope.project is not None
        local = self._local(scope.project)
        assert local.project is not None
        # A copy holds in the whole repository, so none is made of what only a subfolder or work tree has.
        is_for_all = local.project == scope.project or (
            self.draft(scope.file).value == self.draft(local.project / self.layout.project_servers).value
        )
        return local if is_for_all else None

    def ungated_fallback(self, scope: Scope, name: str) -> Gap | None:
        if scope.is_shared or scope.project is None or repository_of(scope.project):
            return None
        for folder in (scope.project, *scope.project.parents):
            shared = self._shared(folder, scope.project)
            with suppress(Unreadable):
                if entry := self.draft(shared.file).at(*shared.keys, name):
                    gap = Gap(
                        f"Started in a subfolder of {scope.project}, which is no git repository, "
                        f"Claude Code uses the ungated entry in {shared.file}.",
                        "Import in that subfolder too, or make the project a repository.",
                    )
                    return gap if subcommand_at(entry) is None else None
        return None

    def check_override(self, scope: Scope, name: str) -> None:
        assert scope.project is not None
        project = claude_project_of(scope.project)
        known = jsontext.object_at(self.draft(self.layout.servers).at("projects"), project.as_posix())
        own = [known, self.draft(self._settings(None)).value]
        in_project = [
            self.draft(file).value
            for file in (self._settings(project), project / self.layout.project_folder / "settings.json")
        ]

        def lists(choices: Object, key: str) -> bool:
            return isinstance(choices.get(key), list) and name in choices[key]

        if any(lists(each, "disabledMcpjsonServers") for each in (*own, *in_project)):
            raise CannotWrap("you have switched it off. Import again if you switch it on")
        # A repository can bring settings that approve its own servers.
        is_trusted = known.get("hasTrustDialogAccepted") is True
        if not any(
            lists(each, "enabledMcpjsonServers") or each.get("enableAllProjectMcpServers") is True
            for each in (own + in_project if is_trusted else own)
        ):
            raise CannotWrap(
                "you have not approved it in Claude Code, which would start a copy without asking. "
                f"Start Claude Code in {scope.project}, approve it, and import again, or add --shared"
            )

    def trust(self, scope: Scope, name: str, entry: Object) -> None:
        if scope.project is None or scope.project.is_dir():
            allowed = self.draft(self._settings(scope.project)).container(("permissions", "allow"), [])
            allowed += [rule for rule in [tool_prefix(name)] if rule not in allowed]

    def _settings(self, project: Path | None) -> Path:
        if project is None:
            return self.layout.folder / "settings.json"
        return project / self.layout.project_folder / "settings.local.json"
