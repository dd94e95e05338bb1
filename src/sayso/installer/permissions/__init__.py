"""Carries a client's own allow, ask and deny lists into the policy. One module reads each client's files."""

from sayso.installer.client import Client
from sayso.installer.permissions import claude_code, codex, cursor, gemini
from sayso.installer.permissions.entries import Entry
from sayso.installer.permissions.rules import Carried, Left

__all__ = ["Carried", "Entry", "Left", "entries_of"]

_READERS = {
    "claude-code": claude_code.entries,
    "codex": codex.entries,
    "cursor": cursor.entries,
    "gemini": gemini.entries,
}


def entries_of(client: Client) -> list[Entry]:
    return list(_READERS[client.name](client)) if client.name in _READERS else []
