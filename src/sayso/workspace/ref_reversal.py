"""Works out how HEAD, branches and tags go back, and moves them there."""

import os
import re
import stat
from collections.abc import Collection, Iterable
from contextlib import ExitStack
from typing import NamedTuple

from sayso.core.errors import Conflict
from sayso.workspace import comparison, disk, history, rebuilding, repository, stash
from sayso.workspace.comparison import RefChange
from sayso.workspace.limits import readable
from sayso.workspace.overlaps import Beside, Sorter, Window
from sayso.workspace.rebuilding import FILE_MODE
from sayso.workspace.records import Checkpoint, Identity
from sayso.workspace.repository import ELSEWHERE, Repository
from sayso.workspace.steps import Overlap, reverse_steps
from sayso.workspace.writer import Writer

_Step = tuple[RefChange, Checkpoint]


class RefReversal(NamedTuple):
    root: str
    repository: Repository
    changes: dict[str, RefChange]
    sources: list[Checkpoint]
    """Their histories hold the commits that the refs go back to."""
    original: Checkpoint | None
    """If the repository must be rebuilt, the checkpoint that has it whole."""


def reverse_refs(windows: Iterable[Window], beside: Beside, conflicts: dict[str, str]) -> list[RefReversal]:
    """Adds to `conflicts` the refs that cannot go back."""
    steps: dict[str, dict[str, list[_Step]]] = {}
    roots: dict[str, str] = {}
    originals: dict[str, Checkpoint] = {}
    configs: dict[str, set[str]] = {}
    for window in windows:
        before, after, _ = window
        old, new = before.record.refs, after.record.refs
        changes = comparison.of_refs(before, after)
        if new and new.git_folder in originals and not (old and old.git_folder == new.git_folder):
            old, changes = new, comparison.between({}, comparison.ref_values(after))  # made in its place
        if not (old and before.scope.refs_of):
            continue
        roots[old.git_folder] = before.scope.refs_of
        by_name, sorter = steps.setdefault(old.git_folder, {}), Sorter(beside, window, comparison.of_refs)
        for name, change in changes.items():
            for step in sorter.own_steps(name, change):
                by_name.setdefault(name, []).append((step, before))
        for git_folder, loss in _of_repository(before, after).items():
            if Sorter(beside, window, _of_repository).own_steps(git_folder, loss):
                originals.setdefault(git_folder, before)
        if new and new.identity:
            configs.setdefault(new.git_folder, set()).add(Identity(*new.identity).config)
    reversals = []
    for git_folder, by_name in steps.items():
        found, original = repository.with_refs(roots[git_folder]), originals.get(git_folder)
        if original and disk.mode_of(git_folder) is None:
            found = Repository(git_folder, git_folder)
        if not (found and found.git_folder == git_folder and (original or rebuilding.identity_of(found))):
            conflicts |= dict.fromkeys(by_name, "its repository was deleted or replaced since")
            continue
        if original and original.record.refs and (now := rebuilding.identity_of(found)):
            was = Identity(*original.record.refs.identity or ())
            if now.config == was.config:
                original = None
            elif now.config not in configs.get(git_folder, ()):
                conflicts[git_folder] = "another repository has been set up there since"
                continue
        changes = _changes(repository.read_refs(found), by_name, conflicts)
        sources = [
            next((before for (old, _), before in by_name[name] if old == wanted), by_name[name][0][1])
            for name, (_, wanted) in changes.items()
            if wanted
        ]
        if changes or original:
            sources = list(dict.fromkeys(filter(None, [original, *sources])))
            reversals.append(RefReversal(roots[git_folder], found, changes, sources, original))
    return reversals


def _of_repository(before: Checkpoint, after: Checkpoint) -> dict[str, tuple[bool, bool]]:
    refs = before.record.refs
    return {refs.git_folder: (True, False)} if refs and comparison.of_repository(before, after) else {}


def _refuse(_old: str | None, _new: str | None, now: str | None) -> str | None:
    raise Overlap("deleted since" if now is None else now if now == ELSEWHERE else "moved since")


def _changes(
    now: dict[str, str], steps: dict[str, list[_Step]], conflicts: dict[str, str]
) -> dict[str, RefChange]:
    changes = {}
    for name in sorted(steps):
        try:
            wanted = reverse_steps([change for change, _ in steps[name]], now.get(name), _refuse)
        except Overlap as overlap:
            conflicts[name] = str(overlap)
            continue
        if wanted != now.get(name):
            changes[name] = (now.get(name), wanted)
    then = now | {name: wanted for name, (_, wanted) in changes.items()}
    for name, (old, wanted) in list(changes.items()):
        if wanted is None and name == "HEAD":
            del changes[name]  # It was damaged, which is nothing to go back to.
        elif name == "HEAD" and wanted and (branch := wanted.removeprefix("ref: ")) not in steps:
            if all(comparison.ref_values(before).get(branch) != now.get(branch) for _, before in steps[name]):
                conflicts[name] = f"{readable(branch)} has moved, or is in use elsewhere"
        elif wanted is None and then.get("HEAD") == f"ref: {name}":
            # Only a first commit is made on a branch that does not exist.
            if all(comparison.ref_values(before).get("HEAD") != then["HEAD"] for _, before in steps[name]):
                conflicts[name] = "checked out since"
        elif old is None and any(
            value and (other.startswith(f"{name}/") or name.startswith(f"{other}/"))
            for other, value in then.items()
        ):
            conflicts[name] = "a newer ref's name is in the way"
    return {name: change for name, change in changes.items() if name not in conflicts}


def move_refs(reversal: RefReversal, writer: Writer) -> None:
    found = reversal.repository
    if reversal.original:
        _make_folders(f"{found.common}/refs/heads", writer)
    for source in reversal.sources:
        if source.record.refs:
            history.restore(source.store, source.record.refs.history, found.common)
    changes = {name: change for name, change in reversal.changes.items() if not stash.is_entry(name)}
    # A ref must go before one whose folder takes its name can come.
    if gone := {name: change for name, change in changes.items() if change[1] is None}:
        with ExitStack() as locks:
            _lock(found, gone, gone, writer, locks)
            _remove(found, gone, writer)
    with ExitStack() as locks:
        moved = {name: change for name, change in changes.items() if name not in gone}
        _lock(found, moved, moved, writer, locks)
        for name, (_, wanted) in moved.items():
            writer.put(found.file_of(name), FILE_MODE, os.fsencode(f"{wanted}\n"))
    if entries := {name: change for name, change in reversal.changes.items() if name not in changes}:
        _change_stash(reversal, entries, writer)
    if reversal.original:
        _rebuild(found, reversal.original, writer)


def _remove(found: Repository, names: Collection[str], writer: Writer) -> None:
    packed = f"{found.common}/packed-refs"
    with writer.git_lock(packed):
        text = disk.text(packed)
        lines = re.finditer(r"(?m)^[0-9a-f]+ (.+)\n(\^.*\n)?|.+\n?", text)
        if (rest := "".join(line[0] for line in lines if line[1] not in names)) != text:
            writer.put(packed, FILE_MODE, os.fsencode(rest))
        for name in names:
            for path in (found.file_of(name), f"{found.common}/logs/{name}"):
                if disk.text(path):
                    writer.remove(path)


def _change_stash(reversal: RefReversal, changes: dict[str, RefChange], writer: Writer) -> None:
    found, path = reversal.repository, stash.log_path(reversal.repository.common)
    logs = (rebuilding.settings_of(each).get(f"logs/{stash.REF}", (0, ""))[1] for each in reversal.sources)
    wanted = {name: new for name, (_, new) in changes.items()}
    with ExitStack() as locks:
        _lock(found, [stash.REF], changes, writer, locks)
        if log := stash.changed_log(disk.text(path), wanted, stash.entries("".join(logs))):
            _make_folders(disk.split(path)[0], writer)
            writer.put(path, FILE_MODE, os.fsencode(log))
            newest = log.removesuffix("\n").rpartition("\n")[2].split(" ")[1]
            writer.put(found.file_of(stash.REF), FILE_MODE, f"{newest}\n".encode())
        else:
            _remove(found, [stash.REF], writer)


def _rebuild(found: Repository, original: Checkpoint, writer: Writer) -> None:
    """What is there stays, but for the settings of a repository that took its place."""
    folder = found.common
    present = repository.refs_under(folder, "refs")
    for name, (mode, text) in rebuilding.settings_of(original).items():
        path = f"{folder}/{name}"
        is_missing = disk.mode_of(path) is None and name not in present and not name.startswith("logs/")
        if is_missing or (name in ("config", "info/exclude") and disk.text(path) != text):
            _make_folders(disk.split(path)[0], writer)
            writer.put(path, mode, os.fsencode(text))
    if disk.mode_of(f"{folder}/index") is None and (
        index := rebuilding.index_of(original, repository.read_refs(found))
    ):
        writer.put(f"{folder}/index", FILE_MODE, index)


def _make_folders(path: str, writer: Writer) -> None:
    for folder in [*reversed(list(disk.parents(path))), path]:
        if disk.mode_of(folder) is None:
            writer.put(folder, stat.S_IFDIR | 0o755, b"")


def _lock(
    found: Repository, names: Iterable[str], changes: dict[str, RefChange], writer: Writer, locks: ExitStack
) -> None:
    for name in names:
        _make_folders(disk.split(found.file_of(name))[0], writer)
        locks.enter_context(writer.git_lock(found.file_of(name)))
    now = repository.read_refs(found)
    for name, (old, _) in changes.items():
        if now.get(name) != old:
            raise Conflict(f"{readable(name)} has just moved, so nothing was undone. Look at the undo again.")
