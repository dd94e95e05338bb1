"""Tells that a file or a folder is unchanged, without reading it."""

import os
import stat
from collections.abc import Callable
from contextlib import suppress
from operator import attrgetter

from sayso.workspace import limits

Stamp = tuple[int, int, int, int, int]
MODE, SIZE, CHANGED, MODIFIED, INODE = range(5)
of: Callable[[os.stat_result], Stamp] = attrgetter(
    "st_mode", "st_size", "st_ctime_ns", "st_mtime_ns", "st_ino"
)

Summary = tuple[Stamp, list[str], list[int], dict[str, Stamp], int]
"""A folder's stamp, its names, when each changed, all in it but small files, and the bytes of those."""

_SECOND = 10**9


def of_all(folder: int, names: list[str]) -> dict[str, Stamp]:
    found = {}
    for name in names:
        try:
            found[name] = of(os.lstat(name, dir_fd=folder))
        except FileNotFoundError:
            continue
    return found


def summary(own: Stamp, stamps: dict[str, Stamp]) -> Summary:
    rest = {
        name: stamp
        for name, stamp in stamps.items()
        if not stat.S_ISREG(stamp[MODE]) or stamp[SIZE] > limits.SMALL_FILE_BYTES
    }
    small_bytes = sum(stamp[SIZE] for name, stamp in stamps.items() if name not in rest)
    return own, list(stamps), [stamp[CHANGED] for stamp in stamps.values()], rest, small_bytes


def still_holds(folder: int, last: Summary) -> bool:
    """Most of a checkpoint's time is spent here. Any change to a file moves its ctime, which no one can set."""
    lstat = os.lstat
    with suppress(FileNotFoundError):
        return [lstat(name, dir_fd=folder).st_ctime_ns for name in last[1]] == last[2]
    return False


def is_coarse(stamp: Stamp) -> bool:
    """As on FAT and some network drives, whose ctime may also miss a change."""
    return stamp[CHANGED] % (_SECOND // 100) == 0


def is_recent(stamp: Stamp, now: int) -> bool:
    """Within one tick of the file system's clock, a file could change again and keep its stamp."""
    return stamp[CHANGED] > now - (3 * _SECOND if is_coarse(stamp) else _SECOND // 20)


def mark(stamp: Stamp) -> str:
    """What a move keeps."""
    return f"{stamp[INODE]:x}.{stamp[MODIFIED]:x}"
