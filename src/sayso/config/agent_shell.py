"""Whether this process runs in a coding agent's shell, by the variables that each client sets there.

An agent can unset them, so this stops only one that runs a person's command in passing.
"""

import os
from collections.abc import Mapping

# Not CURSOR_TRACE_ID, TERM_PROGRAM or GEMINI_CLI_IDE_*: editors set those in a person's terminal too.
MARKERS = {
    "CLAUDE_CODE_CHILD_SESSION": "Claude Code",
    "CODEX_THREAD_ID": "Codex",
    "CODEX_CI": "Codex",
    "CODEX_SANDBOX": "Codex",
    "CODEX_SANDBOX_NETWORK_DISABLED": "Codex",
    "GEMINI_CLI": "Gemini CLI",
    "CURSOR_AGENT": "Cursor's agent",
    "COPILOT_AGENT": "VS Code's agent",
    "COPILOT_CLI": "Copilot CLI",
    "AMP_CURRENT_THREAD_ID": "Amp",
    "ANTIGRAVITY_AGENT": "Antigravity's agent",
    "AUGMENT_AGENT": "Augment's agent",
    "CLINE_ACTIVE": "Cline",
    "GOOSE_TERMINAL": "goose",
    "OPENCODE": "OpenCode",
    "PI_CODING_AGENT": "Pi",
    "QWEN_CODE": "Qwen Code",
    "ROO_ACTIVE": "Roo Code",
    "CLAUDECODE": "Claude Code",
    "AI_AGENT": "an AI agent",
}


def detect(variables: Mapping[str, str] = os.environ) -> str | None:
    """The name of the client whose shell this is."""
    for name, client in MARKERS.items():
        if variables.get(name) and not (name == "CLAUDECODE" and _is_editors_terminal(variables)):
            return client
    return None


def _is_editors_terminal(variables: Mapping[str, str]) -> bool:
    """Claude Code's editor extensions set CLAUDECODE for the person too. Only the agent has an entry point."""
    in_editor = (
        "CLAUDE_CODE_SSE_PORT" in variables
        or variables.get("TERM_PROGRAM") == "vscode"
        or variables.get("TERMINAL_EMULATOR", "").startswith("JetBrains")
    )
    return in_editor and "CLAUDE_CODE_ENTRYPOINT" not in variables
