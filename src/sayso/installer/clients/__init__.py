"""One module a client."""

from sayso.config.client_layouts import Machine
from sayso.installer.client import Client
from sayso.installer.clients.claude_code import ClaudeCode
from sayso.installer.clients.claude_desktop import ClaudeDesktop
from sayso.installer.clients.codex import Codex
from sayso.installer.clients.cursor import Cursor
from sayso.installer.clients.gemini import Gemini
from sayso.installer.clients.vscode import VsCode
from sayso.installer.drafts import Drafts

BY_NAME: dict[str, type[Client]] = {
    client.name: client for client in (ClaudeCode, ClaudeDesktop, Cursor, VsCode, Codex, Gemini)
}


def chosen(name: str | None, machine: Machine, drafts: Drafts) -> list[Client]:
    """The one with that name, or else all that are installed."""
    clients = [client(machine, drafts) for client in BY_NAME.values()]
    return [client for client in clients if (client.name == name if name else client.is_installed)]
