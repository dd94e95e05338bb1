from sayso.core import limits
from sayso.installer.client import Client


class ClaudeDesktop(Client):
    name = "claude-desktop"
    title = "Claude Desktop"
    shortest_timeout, longest_wait = 1, limits.DEFAULT_WAIT  # It is not known to honour a longer time-out.
    unread_sources = "connectors and extensions"
    trust_note = "Its prompts are in no file. Choose to always allow a wrapped server's tools when it asks."
