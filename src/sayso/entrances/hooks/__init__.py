"""`sayso hook CLIENT`: a coding agent's own tools, behind the gate. Each client's formats have a module."""

CLIENTS = ("claude-code", "codex", "cursor", "gemini")
