"""One private git folder: its lock, its objects, and the names of its checkpoints.

Every object is a blob, even a folder's listing. Git's own trees could not hold permissions, empty folders or
every name.
"""

import hashlib
import json
import marshal
import os
import sys
import time
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from sayso.workspace import git
from sayso.workspace.git import Git
from sayso.workspace.limits import MB, Deadline, WorkspaceError

_CACHE = "cache-3"
_MOST_LOOSE = 100


class Damaged(WorkspaceError):
    pass


def object_id(content: bytes) -> str:
    digest = hashlib.sha1(b"blob %d\0" % len(content))
    digest.update(content)
    return digest.hexdigest()


def top_folder(home: Path) -> Path:
    return home.resolve() / "checkpoints"


@contextmanager
def locked(folder: Path, deadline: Deadline, *, is_exclusive: bool) -> Iterator[None]:
    """Makes the folder if need be. The kernel ends the lock with its process, so none goes stale."""
    import fcntl

    while True:
        folder.mkdir(mode=0o700, exist_ok=True)
        with ExitStack() as stack:
            try:
                opened = os.open(folder, os.O_RDONLY)
                stack.callback(os.close, opened)
                fcntl.flock(opened, (fcntl.LOCK_EX if is_exclusive else fcntl.LOCK_SH) | fcntl.LOCK_NB)
                # Pruning may have removed the folder meanwhile.
                is_held = os.path.samestat(os.fstat(opened), folder.stat())
            except (BlockingIOError, FileNotFoundError):
                is_held = False
            if is_held:
                yield
                return
        time.sleep(min(0.005, deadline.left()))


class Store:
    """Many processes may use one at once. Only pruning needs it alone."""

    def __init__(
        self, stack: ExitStack, folder: Path, deadline: Deadline, *, is_exclusive: bool = False
    ) -> None:
        if sys.platform == "win32":
            raise WorkspaceError("Checkpoints do not work on Windows. Run the agent and Sayso in WSL.")
        self.stack, self.folder, self.deadline = stack, folder, deadline
        self.home = folder.parent.parent
        for each in (self.home, folder.parent):
            each.mkdir(mode=0o700, parents=True, exist_ok=True)
        stack.enter_context(locked(folder, deadline, is_exclusive=is_exclusive))
        git.prepare(folder)
        self.taken = folder / "taken"
        self.taken.mkdir(exist_ok=True)
        self._loose = 0
        self._reader: Git | None = None
        self._writer: Git | None = None

    def git(self, *arguments: str) -> Git:
        return Git(self.folder, self.deadline, *arguments)

    def view(self, object_format: str) -> Path:
        """A git folder in which a project's index and objects can be read."""
        view = self.folder / f"tmp-view-{object_format}"
        if not (view / "config").exists():
            view.mkdir(exist_ok=True)
            git.prepare(view)
            config = f"[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = {object_format}\n"
            git.replace(view / "config", config.encode())
        return view

    def put(self, content: bytes, unless: str | None = None) -> str:
        """The object can be read after `flush`. `unless` is one that is known to be stored."""
        oid = object_id(content)
        loose = self.folder / f"objects/{oid[:2]}/{oid[2:]}"
        if oid == unless:
            return oid
        with suppress(FileNotFoundError):
            if loose.stat().st_size:
                return oid
            loose.unlink()  # A power cut can leave a file empty.
        # To start git takes longer than to write a few small objects.
        if self._loose < _MOST_LOOSE and len(content) <= MB:
            self._loose += 1
            loose.parent.mkdir(exist_ok=True)
            git.replace(loose, zlib.compress(b"blob %d\0" % len(content) + content, 1))
            return oid
        self._writer = self._writer or self.stack.enter_context(
            self.git("-c", "core.compression=1", "fast-import", "--quiet", "--done", "--depth=0")
        )
        self._writer.send(b"blob\ndata %d\n" % len(content), content)
        return oid

    def put_json(self, value: Any, unless: str | None = None) -> str:
        return self.put(json.dumps(value, sort_keys=True, separators=(",", ":")).encode(), unless)

    def flush(self) -> None:
        if writer := self._writer:
            self._writer = None
            writer.finish(b"done\n")

    def get(self, oid: str) -> bytes:
        self._reader = self._reader or self.stack.enter_context(self.git("cat-file", "--batch"))
        self._reader.send(f"{oid}\n".encode())
        size = self._reader.read_until(b"\n").split()[-1]
        content = self._reader.read(int(size) + 1)[:-1] if size.isdigit() else None
        if content is None or object_id(content) != oid:
            raise Damaged(f"The checkpoints in {self.folder} are damaged. Delete that folder to start anew.")
        return content

    def get_json(self, oid: str) -> Any:
        return json.loads(self.get(oid))

    def add_name(self, oid: str) -> str:
        """A name is a link to an object's id, since that is made in one step and takes no block of the disk."""
        self.flush()
        name = f"{time.time_ns() // 1000:014x}{os.urandom(3).hex()}"
        (self.taken / name).symlink_to(oid)
        return name

    def read_cache(self) -> dict[str, Any]:
        """What the last checkpoint of the workspace found, to spare the next one work."""
        with suppress(FileNotFoundError, EOFError, ValueError, TypeError):
            file = self.folder / _CACHE
            cache = dict(marshal.loads(file.read_bytes()))
            # After a power cut, the objects that it names may not have reached the disk.
            uptime = time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))
            return (
                cache if file.stat().st_mtime > time.time() - uptime else {"facts": cache.get("facts", set())}
            )
        return {}

    def write_cache(self, cache: dict[str, Any]) -> None:
        git.replace(self.folder / _CACHE, marshal.dumps(cache))


def taken_at(name: str) -> float:
    return int(name[:14], 16) / 1e6
