from collections.abc import Iterator
from pathlib import Path

from sayso.installer.client import Client, Scope


class ClaudeDesktop(Client):
    name = "claude-desktop"
    title = "Claude Desktop"
    unseen = "connectors and extensions"
    trust_note = "Its prompts are in no file. Choose to always allow a wrapped server's tools when it asks."

    @property
    def folder(self) -> Path:
        return self.machine.applications / "Claude"

    @property
    def skills(self) -> None:
        return None

    def scopes(self) -> Iterator[Scope]:
        yield Scope(self.folder / "claude_desktop_config.json", (self.servers_key,))
