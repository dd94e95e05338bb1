"""Notices changes to a file that a person edits while the service runs."""

import threading
import time
from collections.abc import Callable
from pathlib import Path

from sayso.config.yamlfile import InvalidFile, read_text

# An editor empties or removes a file for a moment as it saves. That must not lift the file's rules.
_SAVING_SECONDS = 1
# File times are coarse, so a file that changed this recently may change again under the same stamp.
_COARSE_SECONDS = 2


class FileWatcher:
    """Passes each new text of a file to `on_text`, one at a time. A missing file is the empty text.

    If the file cannot be read, or `on_text` raises `InvalidFile`, `on_problem` gets that error, once.
    Any other exception reaches the caller of `check`, and the next `check` tries the same text again.
    """

    def __init__(
        self, file: Path, on_text: Callable[[str], None], on_problem: Callable[[InvalidFile], None]
    ) -> None:
        self.lock = threading.RLock()
        """Held around the callbacks. Code that writes the file itself can hold it to delay them."""
        self._file, self._on_text, self._on_problem = file, on_text, on_problem
        self._delivered: str | list[str] | None = None
        """The last text, or the reasons why it could not be read."""
        self._delivered_stamp: object = None
        self._emptied: tuple[object, float] | None = None

    def check(self) -> None:
        """Deliver the file if it has changed. If it has not, this costs one `stat` and takes no lock."""
        if self._stamp()[0] == self._delivered_stamp:
            return
        with self.lock:
            stamp, is_reliable = self._stamp()
            self._delivered_stamp = None
            try:
                text = read_text(self._file) or ""
            except InvalidFile as error:
                # The stamp is not kept: the cause, such as too many open files, may lie outside the file.
                if error.problems != self._delivered:
                    self._on_problem(error)
                self._delivered = error.problems
                return
            if not text and self._delivered and self._may_be_saving(stamp):
                return
            self._emptied = None
            if text != self._delivered:
                try:
                    self._on_text(text)
                except InvalidFile as error:
                    self._on_problem(error)
                self._delivered = text
            self._delivered_stamp = stamp if is_reliable else None

    def _stamp(self) -> tuple[object, bool]:
        """What identifies this version of the file, and whether the next is sure to differ in it."""
        try:
            status = self._file.stat()
        except OSError as error:
            is_missing = isinstance(error, FileNotFoundError) and not self._file.is_symlink()
            return ("missing", True) if is_missing else ("unreadable", False)
        now = time.time()
        age = min(abs(now - status.st_mtime), abs(now - status.st_ctime))
        return (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns), age > _COARSE_SECONDS

    def _may_be_saving(self, stamp: object) -> bool:
        if self._emptied is None or self._emptied[0] != stamp:
            self._emptied = stamp, time.monotonic()
        return time.monotonic() - self._emptied[1] < _SAVING_SECONDS
