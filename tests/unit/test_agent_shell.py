"""Which shells are a coding agent's, and which are a person's terminal."""

import ctypes
import sys
from types import SimpleNamespace

import pytest

from sayso.cli import common
from sayso.config import agent_shell
from tests.support.terminal import EDITORS_TERMINAL


@pytest.mark.parametrize(
    ("variables", "client"),
    [
        ({"CLAUDECODE": "1"}, "Claude Code"),
        ({**EDITORS_TERMINAL, "CLAUDE_CODE_CHILD_SESSION": "1"}, "Claude Code"),
        ({**EDITORS_TERMINAL, "CLAUDE_CODE_ENTRYPOINT": "cli"}, "Claude Code"),
        ({**EDITORS_TERMINAL, "COPILOT_AGENT": "1"}, "VS Code's agent"),
        ({"CODEX_SANDBOX": "seatbelt"}, "Codex"),
        ({"AI_AGENT": "crush"}, "an AI agent"),
        (EDITORS_TERMINAL, None),
        ({"TERMINAL_EMULATOR": "JetBrains-JediTerm", "CLAUDECODE": "1"}, None),
        ({"TERM_PROGRAM": "vscode", "CURSOR_TRACE_ID": "a1", "GEMINI_CLI_IDE_SERVER_PORT": "1"}, None),
        ({"CODEX_HOME": "/a", "GEMINI_CLI_HOME": "/b", "CLAUDE_CONFIG_DIR": "/c", "AI_AGENT": ""}, None),
    ],
)
def test_which_shells_are_an_agents(variables, client):
    assert agent_shell.detect(variables) == client


@pytest.mark.parametrize("is_console", [False, True])
def test_on_windows_only_a_console_is_a_terminal(monkeypatch, is_console):
    kernel32 = SimpleNamespace(GetConsoleMode=lambda handle, _mode: is_console and handle.value == 40)
    monkeypatch.setattr(ctypes, "windll", SimpleNamespace(kernel32=kernel32), raising=False)
    monkeypatch.setitem(sys.modules, "msvcrt", SimpleNamespace(get_osfhandle={0: 40}.get))
    stdin = SimpleNamespace(isatty=lambda: True, fileno=lambda: 0)
    monkeypatch.setattr(common, "sys", SimpleNamespace(platform="win32", stdin=stdin))

    assert common.has_terminal() == is_console
