from collections.abc import Iterator
from pathlib import Path

from sayso.installer.client import OWN_LOGIN, Editor, Scope


class VsCode(Editor):
    name = "vscode"
    title = "VS Code"
    servers_key = "servers"
    obstacles = {
        "oauth": OWN_LOGIN,
        "sandboxEnabled": "the sandbox would cut the relay off from Sayso. Serve it from the gateway",
    }
    unseen = "extensions, other workspaces, .code-workspace files and remote windows"
    trust_note = "Its prompts are in no file. Choose to always allow a wrapped server's tools when it asks."

    @property
    def folder(self) -> Path:
        return self.machine.applications / "Code" / "User"

    @property
    def _editions(self) -> list[Path]:
        return [self.folder, self.machine.applications / "Code - Insiders" / "User"]

    @property
    def _copilot(self) -> Path:
        return self.machine.named("COPILOT_HOME", self.machine.user_home / ".copilot")

    @property
    def is_installed(self) -> bool:
        return any(folder.is_dir() for folder in self._editions)

    @property
    def skills(self) -> Path:
        return self._copilot / "skills"

    def scopes(self) -> Iterator[Scope]:
        for edition in self._editions:
            for file in (edition / "mcp.json", *sorted(edition.glob("profiles/*/mcp.json"))):
                yield Scope(file, (self.servers_key,))
        yield Scope(self._copilot / "mcp-config.json", ("mcpServers",))
        yield from self.shared_scopes(".vscode/mcp.json")
        yield from (scope._replace(keys=("mcpServers",)) for scope in self.shared_scopes(".mcp.json"))

    def variable(self, name: str, scope: Scope) -> str | None:
        if scope.keys == (self.servers_key,):
            return super().variable(name, scope)
        name, has_default, default = name.partition(":-")
        return self.machine.variables.get(name, default if has_default else None)
