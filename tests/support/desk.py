"""A person's machine in a scratch folder: a home with clients' files, and a repository to work in."""

import json
import os
import sys
from contextlib import chdir
from unittest import mock

from click.testing import CliRunner

from sayso.cli.commands import sayso
from sayso.config import client_files
from sayso.core.errors import SaysoError

_APPLICATIONS = "Library/Application Support" if sys.platform == "darwin" else ".config"
FILES = {
    "claude-code": ".claude.json",
    "claude-desktop": f"{_APPLICATIONS}/Claude/claude_desktop_config.json",
    "cursor": ".cursor/mcp.json",
    "vscode": f"{_APPLICATIONS}/Code/User/mcp.json",
    "codex": ".codex/config.toml",
    "gemini": ".gemini/settings.json",
}


class Desk:
    def __init__(self, folder, sayso_home=None):
        self.user, self.project = folder / "user", folder / "user" / "shop"
        (self.project / ".git").mkdir(parents=True)
        self.home = sayso_home or folder / "sayso"
        self.environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.user),
            "XDG_CONFIG_HOME": str(self.user / ".config"),
            "XDG_DATA_HOME": str(self.user / ".local/share"),
            "SAYSO_HOME": str(self.home),
            "BROWSER": "false",
        }

    def write(self, name, content):
        """`name` is a client's, or a path from the person's home."""
        file = self.file(name)
        file.parent.mkdir(parents=True, exist_ok=True)
        content = content if isinstance(content, str | bytes) else json.dumps(content, indent=2) + "\n"
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return file

    def file(self, name):
        return self.user / FILES.get(name, name)

    def read(self, name):
        return client_files.parse(self.file(name), self.file(name).read_bytes())

    def servers(self, name):
        value = self.read(name)
        return value.get("mcpServers") or value.get("servers") or value["mcp_servers"]

    def snapshot(self):
        return {file: file.read_bytes() for file in self.user.rglob("*") if file.is_file()}

    def run(self, *arguments, code=0, typed=None, **variables):
        """In this process. Returns all that it printed."""
        with mock.patch.dict(os.environ, {**self.environment, **variables}, clear=True), chdir(self.project):
            result = CliRunner().invoke(sayso, arguments, input=typed)
        if not isinstance(result.exception, SaysoError | SystemExit | None):
            raise result.exception
        output = result.output + (str(result.exception) if isinstance(result.exception, SaysoError) else "")
        assert result.exit_code == code, output
        return output
