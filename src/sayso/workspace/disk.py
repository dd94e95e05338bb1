"""Reads a tree that an agent has prepared. No link is followed, at any step of a path."""

import errno
import os
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from sayso.workspace import limits

_Found = TypeVar("_Found")
_ABSENT = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)


def is_absent(error: OSError) -> bool:
    return error.errno in _ABSENT


def split(path: str) -> tuple[str, str]:
    parent, _, name = path.rpartition("/")
    return parent or "/", name or "."


def join(parent: str, name: str) -> str:
    return f"/{name}" if parent == "/" else f"{parent}/{name}"


def parents(path: str) -> Iterator[str]:
    """The nearest first."""
    while path != "/":
        path = split(path)[0]
        yield path


def open_inside(parent: int, name: str) -> int:
    return os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)


@contextmanager
def passage(path: str) -> Iterator[int]:
    """Opens a folder only to reach what is in it. With O_PATH, it need not be readable."""
    flags = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW
    current = os.open("/", flags)
    try:
        for name in filter(None, path.split("/")):
            current, previous = os.open(name, flags, dir_fd=current), current
            os.close(previous)
        yield current
    finally:
        os.close(current)


@contextmanager
def folder(path: str) -> Iterator[int]:
    above, name = split(path)
    with passage(above) as parent:
        opened = open_inside(parent, name)
    try:
        yield opened
    finally:
        os.close(opened)


def names(path: str) -> list[str]:
    """Empty if no folder is there."""
    try:
        with folder(path) as opened:
            return os.listdir(opened)  # noqa: PTH208
    except OSError as error:
        if is_absent(error):
            return []
        raise


def open_file(parent: int, name: str) -> int:
    """Does not wait, should a pipe have taken the file's place."""
    return os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent)


def read_inside(parent: int, name: str) -> tuple[int, bytes] | None:
    """The mode, with a file's bytes or a link's target. The mode is 0 for what cannot be kept, such as a socket."""
    try:
        mode = os.lstat(name, dir_fd=parent).st_mode
        if stat.S_ISLNK(mode):
            return stat.S_IFLNK, os.fsencode(os.readlink(name, dir_fd=parent))
        if not stat.S_ISREG(mode):
            return mode * stat.S_ISDIR(mode), b""
        with open(open_file(parent, name), "rb", buffering=0) as file:
            status = os.fstat(file.fileno())
            if status.st_size > limits.MOST_FILE_BYTES:
                raise too_large(name)
            return (status.st_mode, file.readall()) if stat.S_ISREG(status.st_mode) else (0, b"")
    except PermissionError:
        return 0, b""
    except OSError as error:
        if is_absent(error):
            return None
        raise


def too_large(path: str) -> Exception:
    return limits.too_much(f"{path} is over {limits.MOST_FILE_BYTES // limits.MB} MB")


def _at(path: str, look: Callable[[int, str], _Found | None], if_forbidden: _Found) -> _Found | None:
    above, name = split(path)
    try:
        with passage(above) as parent:
            return look(parent, name)
    except PermissionError:
        return if_forbidden
    except OSError as error:
        if is_absent(error):
            return None
        raise


def read(path: str) -> tuple[int, bytes] | None:
    return _at(path, read_inside, (0, b""))


def mode_of(path: str) -> int | None:
    return _at(path, lambda parent, name: os.lstat(name, dir_fd=parent).st_mode, 0)


def text(path: str) -> str:
    """Empty unless it is a plain file."""
    found = read(path)
    return os.fsdecode(found[1]) if found and stat.S_ISREG(found[0]) else ""


def is_folder(path: str) -> bool:
    return stat.S_ISDIR(mode_of(path) or 0)
