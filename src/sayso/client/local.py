"""Finds the service of a home, and starts it, once, however many commands race to."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from sayso.client.connection import Connection
from sayso.config import environment
from sayso.config.home import Home
from sayso.core.errors import Conflict, SaysoError, Unavailable
from sayso.core.hints import TYPE_CHECKING, NamedTuple
from sayso.core.jsontext import Object
from sayso.core.version import VERSION

if TYPE_CHECKING:
    from pathlib import Path

READY = "ready"
_START_SECONDS = 60
_STOP_SECONDS = 15
_HANDOVER_SECONDS = 3

# The service's parent ends at once, so that a client that kills its tree of children spares the service.
_DETACH = """
import subprocess, sys
flags = subprocess.DETACHED_PROCESS | subprocess.CREATE_NEW_PROCESS_GROUP if sys.platform == "win32" else 0
subprocess.Popen(sys.argv[1:], start_new_session=True, creationflags=flags, stdout=sys.stdout, stderr=sys.stderr)
"""


class Found(NamedTuple):
    connection: Connection
    status: Object


def find(home: Home) -> Found | None:
    """The home's running service. It must answer a challenge, so that no stranger gets a credential."""
    address = home.address()
    if address is None:
        return None
    connection = Connection(address.url)
    challenge = os.urandom(16).hex()
    with suppress(SaysoError):
        status = connection.send("GET", f"/status?challenge={challenge}", None, None)
        if status.pop("proof", None) == address.proof(challenge):
            return Found(connection, status)
    connection.close()
    return None


def find_or_start(home: Home) -> Found:
    found = _find_or_start(home)
    if home.database_url and found.status.get("database") != "postgresql":
        found.connection.close()
        raise Unavailable(
            f"SAYSO_DATABASE_URL is set, but the service of {home.path} runs on SQLite. "
            "Unset it, or move the store with `sayso store move`."
        )
    return found


def _find_or_start(home: Home) -> Found:
    found = find(home)
    if found and not _is_outdated(found.status):
        return found
    with starting(home):
        found = find(home)
        if found and _is_outdated(found.status):
            stop(home, found)
            found = None
        if found is None:
            failure = _launch(home)
            # One started by hand may have won the race, which is as good.
            found = find(home)
            if found is None:
                raise Unavailable(failure or f"The Sayso service did not start. See {home.service_log}.")
        return found


@contextmanager
def starting(home: Home) -> Iterator[None]:
    """Held while the service is started or an agent's first key is made."""
    import filelock

    home.prepare()
    lock = filelock.FileLock(home.start_lock, mode=0o600)
    with home.writing():
        try:
            lock.acquire(timeout=_START_SECONDS)
        except filelock.Timeout:
            raise Unavailable(f"The Sayso service is slow to start. See {home.service_log}.") from None
    try:
        yield
    finally:
        lock.release()


def stop(home: Home, found: Found) -> None:
    from sayso.core import roles

    with home.issue_pass(roles.HOME) as secret:
        found.connection.send("POST", "/stop", None, secret)
    found.connection.close()
    deadline = time.monotonic() + _STOP_SECONDS
    while (still := find(home)) and still.status["pid"] == found.status["pid"]:
        still.connection.close()
        if time.monotonic() > deadline:
            raise Unavailable(f"The Sayso service (process {found.status['pid']}) does not stop.")
        time.sleep(0.05)


def stop_if_on_demand(home: Home) -> bool:
    """Stops a service that was started on demand. Returns whether a service that was started by hand remains."""
    found = find(home)
    if found is None:
        return False
    if found.status["on_demand"]:
        stop(home, found)
    found.connection.close()
    return not found.status["on_demand"]


class ServiceLock:
    """Held by the home's service: on SQLite the only one, on PostgreSQL the one that local commands use."""

    def __init__(self, home: Home) -> None:
        import filelock

        self._home = home
        self._lock = filelock.FileLock(home.service_lock, mode=0o600, thread_local=False)

    @property
    def is_held(self) -> bool:
        return self._lock.is_locked

    def try_to_take(self, seconds: float = _HANDOVER_SECONDS) -> bool:
        with self._home.writing(), suppress(TimeoutError):
            self._lock.acquire(timeout=seconds)
        return self.is_held

    def take(self) -> None:
        if not self.try_to_take():
            raise Conflict(f"A service already runs for {self._home.path}. End it first with `sayso stop`.")

    def release(self) -> None:
        self._lock.release()


@contextmanager
def scratch_home(folder: "Path", policy: str) -> Iterator[Home]:
    """A home that opens no browser, and whose service is stopped afterwards."""
    home = Home(folder)
    home.prepare()
    home.write(home.config, "open_browser: false\n")
    home.write(home.policy, policy)
    try:
        yield home
    finally:
        if found := find(home):
            stop(home, found)


def _is_outdated(status: Object) -> bool:
    """A service that someone started by hand is theirs to replace."""
    return bool(status["on_demand"]) and _release(status["version"]) < _release(VERSION)


def _release(version: str) -> list[int]:
    return [int(part) for part in version.split(".") if part.isdigit()]


def _launch(home: Home) -> str | None:
    """Start the service and wait until it listens. Returns its error message, if it failed."""
    import subprocess

    serve = [sys.executable, "-P", "-m", "sayso", "serve", "--on-demand"]
    with home.writing():
        home.service_log.touch(mode=0o600)
        with home.service_log.open("ab") as log:
            parent = subprocess.Popen(
                [sys.executable, "-I", "-S", "-c", _DETACH, *serve],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                cwd=home.path,
                env=environment.for_service(home),
            )
    with parent:
        assert parent.stdout is not None
        try:
            said = parent.stdout.readline().decode(errors="replace").strip()
        except KeyboardInterrupt:
            parent.stdout.readline()  # The service is detached, and whoever tidies up must be able to find it.
            raise
    return None if said == READY else said
