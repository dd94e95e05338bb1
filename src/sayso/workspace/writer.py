"""Changes a tree all or nothing, and never through a link.

What it replaces is only renamed until the end, so that going back needs no free space.
"""

import os
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Self

from sayso.core.errors import Conflict
from sayso.workspace import disk
from sayso.workspace.limits import WorkspaceError, readable

_NEW_FILE = os.O_WRONLY | os.O_CREAT | os.O_EXCL


class Writer:
    def __init__(self) -> None:
        self._ways_back: list[Callable[[], object]] = []
        self._set_aside: list[str] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        if kind is None:
            for path in self._set_aside:
                with suppress(OSError):
                    _delete(path)
            return
        for go_back in reversed(self._ways_back):
            try:
                go_back()
            except OSError as error:  # To go on could delete what was set aside.
                raise WorkspaceError(
                    f"The undo failed, and not all of it could be taken back: {readable(str(error))}. "
                    "What it had replaced is beside its old place, as .sayso-*.lock."
                ) from error

    def remove(self, path: str) -> None:
        """A folder goes with all that it holds."""
        aside = _spare_name(path)
        _rename(path, aside)
        self._ways_back.append(partial(_rename, aside, path))
        self._set_aside.append(aside)

    def put(self, path: str, mode: int, content: bytes) -> None:
        """Always makes a new file, since the old one may be a hard link to somewhere else."""
        draft = _spare_name(path)
        self._ways_back.append(partial(_delete, draft))
        with _writable_parent(draft) as (parent, name):
            if stat.S_ISDIR(mode):
                os.mkdir(name, 0o700, dir_fd=parent)
                _change_mode(draft, mode)
            elif stat.S_ISLNK(mode):
                os.symlink(content, name, dir_fd=parent)
            else:
                with os.fdopen(os.open(name, _NEW_FILE, 0o600, dir_fd=parent), "wb") as file:
                    file.write(content)
                    file.flush()
                    os.fchmod(file.fileno(), stat.S_IMODE(mode))
        if not self._link_aside(path):
            with suppress(FileNotFoundError):
                self.remove(path)
        _rename(draft, path)
        self._ways_back.append(partial(_rename, path, draft))

    def _link_aside(self, path: str) -> bool:
        """With a second name, a file can be replaced in one step, so that no reader finds it missing."""
        aside = _spare_name(path)
        try:
            with _writable_parent(path) as (parent, name):
                os.link(
                    name, disk.split(aside)[1], src_dir_fd=parent, dst_dir_fd=parent, follow_symlinks=False
                )
        except OSError:
            return False
        # A rename between two names of one file does nothing.
        self._ways_back += [partial(_delete, aside), partial(_rename, aside, path)]
        self._set_aside.append(aside)
        return True

    def change_folder_mode(self, path: str, mode: int) -> None:
        self._ways_back.append(partial(_change_mode, path, _change_mode(path, mode)))

    @contextmanager
    def git_lock(self, path: str) -> Iterator[None]:
        """The lock that git itself takes to change that file."""
        above, name = disk.split(f"{path}.lock")
        with disk.folder(above) as parent:
            try:
                os.close(os.open(name, _NEW_FILE, 0o644, dir_fd=parent))
            except FileExistsError:
                raise Conflict(
                    "Git is at work, so nothing was undone. "
                    f"Try again, or if no git runs, delete {readable(path)}.lock."
                ) from None
            try:
                yield
            finally:
                os.unlink(name, dir_fd=parent)


def _spare_name(path: str) -> str:
    """Git takes no such name for a ref."""
    return disk.join(disk.split(path)[0], f".sayso-{os.urandom(8).hex()}.lock")


@contextmanager
def _writable_parent(path: str) -> Iterator[tuple[int, str]]:
    above, name = disk.split(path)
    with disk.folder(above) as parent:
        status = os.fstat(parent)
        is_closed = status.st_uid == os.geteuid() and not status.st_mode & stat.S_IWUSR
        if is_closed:
            os.fchmod(parent, stat.S_IMODE(status.st_mode) | stat.S_IWUSR)
        try:
            yield parent, name
        finally:
            if is_closed:
                os.fchmod(parent, stat.S_IMODE(status.st_mode))


def _rename(old: str, new: str) -> None:
    with _writable_parent(old) as (parent, name):
        os.rename(name, disk.split(new)[1], src_dir_fd=parent, dst_dir_fd=parent)


def _change_mode(path: str, mode: int) -> int:
    with disk.folder(path) as opened:
        old = os.fstat(opened).st_mode
        os.fchmod(opened, stat.S_IMODE(mode))
    return old


def _delete(path: str) -> None:
    for inner in disk.names(path):
        _delete(disk.join(path, inner))
    with suppress(FileNotFoundError, NotADirectoryError), _writable_parent(path) as (parent, name):
        is_folder = stat.S_ISDIR(os.lstat(name, dir_fd=parent).st_mode)
        (os.rmdir if is_folder else os.unlink)(name, dir_fd=parent)
