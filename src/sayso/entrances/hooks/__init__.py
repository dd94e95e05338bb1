"""`sayso hook CLIENT`: a coding agent's own tools, behind the gate. Each client's formats have a module."""

from sayso.core.hints import TYPE_CHECKING

if TYPE_CHECKING:
    from sayso.entrances.hooks.calls import Client

CLIENTS = ("claude-code", "codex", "cursor", "gemini")
AFTER_EVENTS = {
    "claude-code": ("PostToolUse", "PostToolUseFailure"),
    "codex": ("PostToolUse",),
    "cursor": ("postToolUse", "postToolUseFailure"),
    "gemini": ("AfterTool",),
}


def hook_of(name: str) -> "type[Client]":
    kind: type[Client] = __import__(f"{__name__}.{name.replace('-', '_')}", fromlist=["Hook"]).Hook
    return kind
