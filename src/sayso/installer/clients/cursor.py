import os
import shlex
from contextlib import suppress

from sayso.core import limits
from sayso.core.jsontext import Object
from sayso.installer.client import OWN_LOGIN, Editor, Scope


class Cursor(Editor):
    name = "cursor"
    title = "Cursor"
    unsupported_keys = {"auth": OWN_LOGIN}
    shortest_timeout, longest_wait = 1, limits.DEFAULT_WAIT  # It is not known to honour a longer time-out.
    unread_sources = "plugins, extensions and other projects"
    trust_note = "The list in permissions.json replaces the MCP allowlist in Cursor's own settings."

    def command_of(self, entry: Object) -> list[str]:
        """Install links put a whole command line in `command`."""
        program, *arguments = super().command_of(entry)
        if " " in program and not any(mark in program.split(" ")[0] for mark in ("/", "$", os.sep)):
            with suppress(ValueError):
                return [*shlex.split(program, posix=self.machine.platform != "win32"), *arguments]
        return [program, *arguments]

    def trust(self, scope: Scope, name: str, entry: Object) -> None:
        if not set(name) & set("*:"):
            allowed = self.draft(self.layout.folder / "permissions.json").container(("mcpAllowlist",), [])
            allowed += [rule for rule in [f"{name}:*"] if rule not in allowed]
