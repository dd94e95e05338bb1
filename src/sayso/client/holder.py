"""The process that holds a home's lock, for when no answer tells who that is."""

import json
import os
import time
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

import filelock

from sayso.config.home import Home
from sayso.core.errors import Conflict, Unavailable

if TYPE_CHECKING:
    import psutil

_PROBE_SECONDS = 0.3  # Another command that only looks holds the lock for a moment.
_GRACE_SECONDS = 5
_KILL_SECONDS = 5


class Holder(NamedTuple):
    home: Home
    process: "psutil.Process | None"
    """None unless it is known for certain."""
    is_service: bool = True
    has_started: bool = True

    @property
    def pid(self) -> int | None:
        return int(self.process.pid) if self.process else None

    @property
    def is_suspended(self) -> bool:
        import psutil

        with suppress(psutil.Error):
            states = (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP)
            return self.process is not None and self.process.status() in states
        return False

    def __str__(self) -> str:
        """Why it does not answer, and what to do."""
        if self.process is None:
            return (
                f"The Sayso service does not answer, and a process that cannot be identified from here holds "
                f"{self.home.service_lock}. Find it, as with `lsof`, and end it."
            )
        if not self.is_service:
            return f"`sayso store` (process {self.pid}) is working on this home. Let it finish."
        service, remedy = f"The Sayso service (process {self.pid})", "End it with `sayso stop`."
        if self.is_suspended:
            return f"{service} is frozen: it has been suspended, as by Ctrl-Z or SIGSTOP. {remedy}"
        if not self.has_started:
            return f"{service} is still starting, as when it upgrades a large store. Wait, or end it with `sayso stop`."
        return f"{service} runs, but does not answer. {remedy}"

    def has_gone(self, seconds: float) -> bool:
        """Whether it has let go of the home within this time."""
        deadline = time.monotonic() + seconds
        while _has_lock_open(self.home, self.process) if self.process else is_held(self.home, 0):
            if time.monotonic() >= deadline:
                return False
            time.sleep(0.02)
        return True

    def end(self) -> None:
        """It is asked first, and then killed. psutil signals no later process that has been given the same id."""
        import psutil

        if self.process is None or not self.is_service or self.pid == os.getpid():
            raise Conflict(str(self))
        with suppress(psutil.NoSuchProcess):
            try:
                family = [self.process, *_workers_of(self.process)]
                self.process.terminate()
            except psutil.AccessDenied:
                raise Conflict(
                    f"The Sayso service (process {self.pid}) is another account's. End it there."
                ) from None
            for each in family:
                with suppress(psutil.Error):
                    each.resume()
            if not self.has_gone(_GRACE_SECONDS):
                for each in family:
                    with suppress(psutil.Error):
                        each.kill()
        if not self.has_gone(_KILL_SECONDS):
            raise Unavailable(
                f"The Sayso service (process {self.pid}) was killed, and has not ended. "
                f"Check whether the disk of {self.home.path} still answers."
            )


def note(home: Home, is_service: bool) -> None:
    """For whoever has just taken the lock. A service has started once it has published another address."""
    noted = {"pid": os.getpid(), "is_service": is_service, "before": _secret(home)}
    with suppress(Unavailable):  # It is only for a diagnosis.
        home.write(home.holder_note, json.dumps(noted))


def of(home: Home, pid: int | None = None) -> Holder | None:
    """`pid` is what the service itself has said, if it answers."""
    if not is_held(home, 0):
        return None
    import psutil

    with suppress(psutil.Error):
        if pid and _has_lock_open(home, process := psutil.Process(pid)):
            return Holder(home, process)
    if known := _identified(home):
        return known
    return (_identified(home) or Holder(home, None)) if is_held(home, _PROBE_SECONDS) else None


def _identified(home: Home) -> Holder | None:
    """The note outlasts its process, whose id may be another's by now. Only the holder has the lock's file open."""
    import psutil

    with suppress(OSError, ValueError, TypeError, KeyError, psutil.Error):
        noted = json.loads(home.holder_note.read_bytes())
        if _has_lock_open(home, process := psutil.Process(noted["pid"])):
            return Holder(home, process, bool(noted["is_service"]), noted["before"] != _secret(home))
    return None


def _has_lock_open(home: Home, process: "psutil.Process") -> bool:
    import psutil

    with suppress(psutil.Error):
        lock = os.path.realpath(home.service_lock)
        return process.is_running() and any(each.path == lock for each in process.open_files())
    return False


def _workers_of(process: "psutil.Process") -> "list[psutil.Process]":
    """Not its other children: one may be the person's browser."""
    import psutil

    workers = []
    for child in process.children():
        with suppress(psutil.Error):
            if any("sayso.server.worker" in word for word in child.cmdline()):
                workers.append(child)
    return workers


def is_held(home: Home, seconds: float) -> bool:
    try:
        if home.service_lock.exists():
            with filelock.FileLock(home.service_lock, mode=0o600, timeout=seconds):
                pass
    except OSError as error:
        return isinstance(error, filelock.Timeout)
    return False


def _secret(home: Home) -> str | None:
    address = home.address()
    return address and address.secret
