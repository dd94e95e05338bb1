"""Why a home's service did not start, so that relays and hooks do not try it again and again.

They share one note. It lapses after a pause that doubles, and at once when anything that could be the cause changes.
"""

import hashlib
import json
import shutil
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from sayso.client import holder
from sayso.config.home import Home
from sayso.core import limits
from sayso.core.errors import Lasting, Unavailable
from sayso.core.version import VERSION

_LOOK_SECONDS = 0.2  # Others who only look hold the lock for a moment.
_LEAVING_SECONDS = 3
_FIRST_PAUSE = 0.5
_LONGEST_PAUSE = 15  # The cause may end unseen, as when PostgreSQL comes back.
_PAUSE_FOR_DAMAGE = limits.HOUR


class _Failure(NamedTuple):
    message: str
    circumstances: str
    time: float
    pause: float

    def error(self) -> Unavailable:
        return (Lasting if self.pause == _PAUSE_FOR_DAMAGE else Unavailable)(self.message)


_unwritten: dict[Path, _Failure] = {}
"""On a full disk, each process must remember for itself."""


def last(home: Home) -> str | None:
    """The message of the last start, if that failed and nothing has changed since."""
    failure = _read(home)
    return failure and failure.message


def check(home: Home) -> None:
    """Raises the last start's error, while it is too early for another."""
    if (failure := _read(home)) and 0 <= time.time() - failure.time < failure.pause:
        raise failure.error()


def attempt(home: Home, start: Callable[[], str | None]) -> None:
    """`start` returns its error message, if it fails. The caller holds the home's start lock."""
    check(home)
    before, earlier = _circumstances(home), _read(home)
    if (message := start()) is None:
        forget(home)
        return
    holder.is_held(home, _LEAVING_SECONDS)  # The service says why it fails before it lets go of the home.
    pause = min(max(2 * earlier.pause, _FIRST_PAUSE), _LONGEST_PAUSE) if earlier else 0
    # Files that changed meanwhile may have been mended just too late.
    if (after := _circumstances(home)) == before and home.damage_note.exists():
        pause = _PAUSE_FOR_DAMAGE
    failure = _Failure(message, after, time.time(), pause)
    try:
        home.write(home.failed_start, json.dumps(failure))
        _unwritten.pop(home.path, None)
    except Unavailable:
        _unwritten[home.path] = failure
    raise failure.error()


def forget(home: Home) -> None:
    _unwritten.pop(home.path, None)
    with suppress(OSError):
        home.failed_start.unlink()


def _read(home: Home) -> _Failure | None:
    with suppress(OSError, ValueError, TypeError):
        failure = _unwritten.get(home.path) or _Failure(*json.loads(home.failed_start.read_bytes()))
        if failure.circumstances == _circumstances(home):
            return failure._replace(
                message=str(failure.message), time=float(failure.time), pause=float(failure.pause)
            )
    return None


def _circumstances(home: Home) -> str:
    facts: list[object] = [VERSION, sys.executable, home.database_url, home.address()]
    facts.append(holder.is_held(home, _LOOK_SECONDS))
    journal = Path(f"{home.database.resolve()}-wal")
    for file in (home.database, journal, home.config, home.policy, home.postgres_note):
        facts.append(None)
        with suppress(OSError):
            status = file.stat()
            # SQLite makes and removes an empty journal as it goes.
            if status.st_size or file != journal:
                facts[-1] = status.st_ino, status.st_size, status.st_mtime_ns, status.st_mode, status.st_uid
    with suppress(OSError):
        facts.append(min(shutil.disk_usage(home.path).free // limits.MIB, 64).bit_length())
    return hashlib.sha256(repr(facts).encode()).hexdigest()
