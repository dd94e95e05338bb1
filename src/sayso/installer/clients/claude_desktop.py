from sayso.installer.client import Client


class ClaudeDesktop(Client):
    name = "claude-desktop"
    title = "Claude Desktop"
    unread_sources = "connectors and extensions"
    trust_note = "Its prompts are in no file. Choose to always allow a wrapped server's tools when it asks."
