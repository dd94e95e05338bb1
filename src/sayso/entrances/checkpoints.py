"""Checkpoints of files in the terms of the agent protocol, for every entrance that runs beside those files."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from sayso.config.home import Home
from sayso.core import limits
from sayso.core.errors import InvalidInput, LimitReached, SaysoError
from sayso.core.protocol import FileChanges, Start
from sayso.workspace import checkpoints
from sayso.workspace.limits import NoGit, TooSlow
from sayso.workspace.store import Damaged

Scope = tuple[str, list[str] | None]
"""A workspace, and the paths that the call names. Without those, it may change any file there."""
_ADVICE = "Add what need not be kept to .gitignore, or work in a smaller folder."
_PROBLEMS = {
    TooSlow: f"It took too long. {_ADVICE}",
    LimitReached: f"A file is too large, or the files are too many or too deep. {_ADVICE}",
    InvalidInput: "A path is not absolute, or the workspace is not a folder.",
    NoGit: "Checkpoints need git, which was not found. Install it.",
    Damaged: "The checkpoints are damaged. Delete `checkpoints` in Sayso's home to start anew.",
    SaysoError: "The disk or git failed. Check the permissions, the free space, and that `git status` works.",
}
"""They go into the log for good, and an error's own words can name files."""


def start(home: Home, session: str | None, scopes: list[Scope]) -> Start:
    if os.name != "posix":  # Otherwise every write would be held there.
        return Start(session=session, checkpoints=[], problem=None)
    prune_if_due(home)
    try:
        taken = [checkpoints.take(home.path, root, paths) for root, paths in scopes]
    except SaysoError as error:
        problem = next(words for kind, words in _PROBLEMS.items() if isinstance(error, kind))
        return Start(session=session, checkpoints=[], problem=problem)
    return Start(session=session, checkpoints=taken, problem=None)


def changes_since(home: Home, befores: list[str]) -> FileChanges | None:
    """None if they cannot be told."""
    try:
        return changes_of(home, [(before, checkpoints.again(home.path, before)) for before in befores])
    except SaysoError:
        return None


def changes_of(home: Home, spans: list[tuple[str, str]]) -> FileChanges:
    found = [checkpoints.changes(home.path, *span) for span in spans]
    losses = [(path, f"{how}, not covered") for each in found for path, how in each.losses]
    files = list(dict.fromkeys([*losses, *(file for each in found for file in each.files)]))
    refs = list(dict.fromkeys(ref for each in found for ref in each.refs))
    return FileChanges(
        spans=[list(span) for span in spans],
        files=[list(file) for file in files[: limits.LISTED_FILES]],
        count=len(files),
        refs=[list(ref) for ref in refs[: limits.LISTED_FILES]],
        left_out=list(dict.fromkeys(path for each in found for path in each.left_out)),
    )


def session_of_client() -> str | None:
    """Claude Code tells the servers that it starts."""
    session = os.environ.get("CLAUDE_CODE_SESSION_ID", "")
    return session if session.isprintable() and 0 < len(session) <= 128 else None


def prune_if_due(home: Home) -> None:
    """In a process of its own, so that no call waits for it."""
    stamp = home.path / "pruned"
    with suppress(OSError):
        if not stamp.exists():
            stamp.touch()
        elif abs(time.time() - stamp.stat().st_mtime) > limits.HOUR:
            stamp.touch()
            subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(home.path)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )


if __name__ == "__main__":
    checkpoints.prune(Path(sys.argv[1]), time.time(), limits.UNDO_WINDOW, limits.CHECKPOINT_BYTES)
