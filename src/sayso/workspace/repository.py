"""Finds a project's repository and reads its refs, from its files.

Git is not run there: it would obey the settings, `commondir` and alternates that an agent can write.
"""

import os
import re
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from sayso.workspace import disk, stash

ELSEWHERE = "checked out in another work tree"
"""In place of the value of a branch, whose moves are then the other work tree's."""

_VALUE = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}|ref: refs/[^\0-\x20]+")
_PACKED = re.compile(r"^([0-9a-f]{40}|[0-9a-f]{64}) (refs/.+)$", re.MULTILINE)
_BAD_NAME = re.compile(r"[\0-\x20\x7f~^:?*\[\\]|\.\.|/[./]|@\{|\.lock(/|$)|[./]$")  # git-check-ref-format(1)


class Repository(NamedTuple):
    git_folder: str
    common: str
    """Where its work trees share their refs and objects."""

    def file_of(self, ref: str) -> str:
        return f"{self.git_folder if ref == 'HEAD' else self.common}/{ref}"


def top_of(root: str) -> str | None:
    return next((each for each in (root, *disk.parents(root)) if os.path.lexists(f"{each}/.git")), None)


def at(top: str) -> Repository | None:
    """None unless the git folder is known to be this work tree's, since an undo writes there."""
    own = disk.join(top, ".git")
    if disk.is_folder(own):
        return Repository(own, own)
    if not (pointer := disk.text(own)).startswith("gitdir: "):
        return None
    folder = _resolved(top, pointer.removeprefix("gitdir: "))
    above, kind = disk.split(disk.split(folder)[0])
    if kind == "worktrees" and _resolved(folder, disk.text(f"{folder}/gitdir")) == own:
        return Repository(folder, above)
    # A submodule's folder names its work tree in its settings.
    named = re.search(r"^\s*worktree = (.+)$", disk.text(f"{folder}/config"), re.MULTILINE)
    return Repository(folder, folder) if named and _resolved(folder, named[1]) == top else None


def _resolved(base: str, path: str) -> str:
    return os.path.realpath(Path(base, path.rstrip("\r\n").replace("\0", "")))


def with_refs(root: str) -> Repository | None:
    """The repository around `root`, or what is left of it, if its refs are plain files."""
    top = top_of(root)
    found = at(top) if top else None
    is_plain = found and not disk.is_folder(f"{found.common}/reftable")
    return found if is_plain else None


def refs_under(common: str, *folders: str) -> dict[str, str]:
    # Loose refs come first, since git packs a ref before it removes its file.
    loose = dict(each for folder in folders for each in _loose(common, folder))
    refs = {name: value for value, name in _PACKED.findall(disk.text(f"{common}/packed-refs"))} | loose
    starts = tuple(f"{folder}/" for folder in folders)
    return {
        name: value
        for name, value in refs.items()
        if name.startswith(starts) and _VALUE.fullmatch(value) and not _BAD_NAME.search(name)
    }


def read_refs(repository: Repository) -> dict[str, str]:
    """HEAD, branches, tags and the stash's entries."""
    common = repository.common
    refs = refs_under(common, "refs/heads", "refs/tags")
    if _VALUE.fullmatch(head := disk.text(repository.file_of("HEAD")).strip()):
        refs["HEAD"] = head
    others = {common, *(f"{common}/worktrees/{name}" for name in disk.names(f"{common}/worktrees"))}
    for other in others - {repository.git_folder}:
        head = disk.text(f"{other}/HEAD").strip()
        if head != refs.get("HEAD") and (branch := head.removeprefix("ref: ")) in refs.keys() - {"HEAD"}:
            refs[branch] = ELSEWHERE
    return refs | stash.read(common)


def _loose(common: str, prefix: str) -> Iterator[tuple[str, str]]:
    waiting = [prefix]
    while waiting:
        prefix = waiting.pop()
        for name in disk.names(f"{common}/{prefix}"):
            mode, content = disk.read(f"{common}/{prefix}/{name}") or (0, b"")
            if stat.S_ISDIR(mode):
                waiting.append(f"{prefix}/{name}")
            elif stat.S_ISREG(mode):
                yield f"{prefix}/{name}", os.fsdecode(content).strip()
