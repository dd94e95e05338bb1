"""Checkpoints of a workspace or of some paths, kept in private git folders in Sayso's home."""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from sayso.core.errors import InvalidInput
from sayso.workspace import comparison, disk, limits
from sayso.workspace.capture import capture
from sayso.workspace.records import Reach, Scope, Shelf, name_path

_NOT_TAKEN = "The checkpoint could not be taken"


class Changes(NamedTuple):
    files: list[tuple[str, str]]
    """Each absolute path, and "added", "changed" or "deleted"."""
    refs: list[tuple[str, str | None, str | None]]
    """Each name, with its old and new value: an object's id, or "ref: " and a branch."""
    left_out: list[str]
    losses: list[tuple[str, str]]
    """Those paths among what is left out that were "deleted", "moved" or "changed"."""


def take(home: Path, root: str, paths: Sequence[str] | None = None) -> str:
    """Covers the workspace `root`, or else just `paths`. Returns the checkpoint's id."""
    with limits.explained(_NOT_TAKEN), Shelf(home, limits.SECONDS) as shelf:
        root = os.path.realpath(_checked(root))
        store = shelf.store(hashlib.sha256(os.fsencode(root)).hexdigest()[:16])
        if paths is not None:
            return capture(store, _scope_of(paths))
        if not disk.is_folder(root):
            raise InvalidInput(f"{limits.readable(root)} is not a folder. Name the workspace's folder.")
        return capture(store, Scope({root: "workspace"}, refs_of=root))


def again(home: Path, before: str) -> str:
    """A new checkpoint with the same scope."""
    with limits.explained(_NOT_TAKEN), Shelf(home, limits.SECONDS) as shelf:
        earlier = shelf.load(before)
        return capture(earlier.store, earlier.scope, earlier)


def changes(home: Path, before: str, after: str) -> Changes:
    with limits.explained("The checkpoints could not be read"), Shelf(home, limits.SECONDS) as shelf:
        old, new = shelf.load(before), shelf.load(after)
        files = comparison.listed_files(comparison.of_files(old, new))
        if old.record.refs and (how := comparison.of_repository(old, new)):
            files.insert(0, (limits.readable(old.record.refs.git_folder), how))
        return Changes(
            files,
            comparison.listed_refs(comparison.of_refs(old, new).items()),
            comparison.left_out([(old, new)]),
            comparison.losses([(old, new)]),
        )


def is_kept(home: Path, checkpoint_id: str) -> bool:
    try:
        return name_path(home, checkpoint_id).is_symlink()
    except InvalidInput:
        return False


def prune(home: Path, now: float, max_age: float, max_bytes: int) -> None:
    """Drops the checkpoints of over `max_age` seconds, and then the oldest until the rest fit in `max_bytes`."""
    from sayso.workspace import pruning  # A hook does not need it.

    with limits.explained("Old checkpoints could not be pruned"):
        pruning.prune(home, now - max_age, max_bytes)


def _checked(path: str) -> str:
    try:
        if b"\0" not in os.fsencode(path) and Path(path).is_absolute():
            return path
    except UnicodeEncodeError:
        pass
    raise InvalidInput(
        f"{path!a} is not an absolute path, so no checkpoint can cover it. Give the whole path."
    )


def _scope_of(paths: Sequence[str]) -> Scope:
    named = set()
    for path in map(Path, map(_checked, paths)):
        # A tool may write through a link or replace it, so both ends are covered.
        named.add(os.path.realpath(path))
        if path.name not in ("", ".."):
            named.add(disk.join(os.path.realpath(path.parent), path.name))
    tops = [path for path in sorted(named) if named.isdisjoint(disk.parents(path))]
    scope: dict[str, Reach] = {parent: "parent" for path in tops for parent in disk.parents(path)}
    return Scope(scope | dict.fromkeys(tops, "tree"))
