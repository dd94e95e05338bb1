"""How much a checkpoint may hold and how long it may take, and how failures are told."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from sayso.core.errors import LimitReached, SaysoError

MB = 1_000_000

MOST_FILES = 200_000
MOST_DEPTH = 100
MOST_FILE_BYTES = 250 * MB
MOST_NEW_BYTES = 1000 * MB
SECONDS = 30.0
UNDO_SECONDS = 300.0

# What git ignores is covered up to these sizes.
SMALL_FILE_BYTES = MB
SMALL_FOLDER_FILES = 1000
SMALL_FOLDER_BYTES = 20 * MB


class WorkspaceError(SaysoError):
    """The disk or git failed."""


class NoGit(WorkspaceError):
    pass


class TooSlow(LimitReached):
    pass


def too_much(cause: str) -> LimitReached:
    return LimitReached(
        f"{readable(cause)}, which is too much for a checkpoint. "
        "Add what need not be kept to .gitignore, or work in a smaller folder."
    )


def readable(text: str) -> str:
    """A file's name need not be valid text."""
    return text.encode(errors="surrogateescape").decode(errors="backslashreplace")


class Deadline:
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._end = time.monotonic() + seconds

    def left(self) -> float:
        """Raises if no time is left."""
        if (left := self._end - time.monotonic()) <= 0:
            raise TooSlow(
                f"The work on checkpoints took over {self._seconds:g} seconds. Try again. If that fails too, "
                "add what need not be kept to .gitignore, or work in a smaller folder."
            )
        return left


@contextmanager
def explained(failure: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise WorkspaceError(
            f"{failure}: {readable(str(error))}. Check the permissions and the free space, and try again."
        ) from error
