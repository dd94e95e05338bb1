from collections.abc import Iterator

from sayso.config import client_layouts
from sayso.config.client_layouts import Layout
from sayso.installer.client import OWN_LOGIN, Editor, Scope, shared_scopes


class VsCode(Editor):
    name = "vscode"
    title = "VS Code"
    unsupported_keys = {
        "oauth": OWN_LOGIN,
        "sandboxEnabled": "the sandbox would cut the relay off from Sayso. Serve it from the gateway",
    }
    unread_sources = "extensions, other workspaces, .code-workspace files and remote windows"
    trust_note = "Its prompts are in no file. Choose to always allow a wrapped server's tools when it asks."

    @property
    def _editions(self) -> list[Layout]:
        return [self.layout, client_layouts.vscode(self.machine, "Code - Insiders")]

    @property
    def is_installed(self) -> bool:
        return any(edition.folder.is_dir() for edition in self._editions)

    def scopes(self) -> Iterator[Scope]:
        for edition in self._editions:
            for file in (edition.servers, *sorted(edition.folder.glob("profiles/*/mcp.json"))):
                yield Scope(file, (edition.servers_key,))
        copilot = client_layouts.copilot(self.machine)
        yield Scope(copilot.servers, (copilot.servers_key,))
        for layout in (self.layout, copilot):
            yield from shared_scopes(layout, self.machine.projects)

    def variable(self, name: str, scope: Scope) -> str | None:
        if scope.keys == (self.layout.servers_key,):
            return super().variable(name, scope)
        name, has_default, default = name.partition(":-")
        return self.machine.variables.get(name, default if has_default else None)
