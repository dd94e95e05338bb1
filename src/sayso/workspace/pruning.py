"""Drops old checkpoints, and whatever only they needed."""

import math
import os
import re
import shutil
import stat
from collections import Counter
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from itertools import chain
from pathlib import Path
from typing import Any

from sayso.core.errors import SaysoError
from sayso.workspace import disk, limits
from sayso.workspace.limits import Deadline, WorkspaceError
from sayso.workspace.records import Checkpoint, is_folder
from sayso.workspace.store import Damaged, Store, taken_at, top_folder

_INDEX_BYTES = 40  # for each object in a pack


class _Needs:
    """The objects and the history's files that some checkpoints of one store need."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.objects: set[str] = set()
        self.files: set[str] = set()
        # Apart from `objects`, since a file can have the same bytes as a listing.
        self._visited: set[tuple[str, str]] = set()

    def add(self, name: str) -> tuple[set[str], set[str]]:
        """Returns what only this one adds."""
        store = self._store
        oid = str((store.taken / name).readlink())
        objects, files = {oid}, set[str]()
        if self._is_new("record", oid) and self._read(oid):
            record = Checkpoint(store, oid, name).record
            objects.add(record.left_out)
            objects.update(node.oid for node in record.found.values() if node)
            waiting = [node.oid for node in record.found.values() if node and node.oid and is_folder(node)]
            while waiting:
                if self._is_new("listing", listing := waiting.pop()):
                    entries = self._read(listing).values()
                    objects.update(oid for _, oid in entries)
                    waiting += [oid for mode, oid in entries if stat.S_ISDIR(mode)]
            if refs := record.refs:
                objects |= {refs.values, refs.history, refs.settings}
            if refs and self._is_new("history", refs.history):
                for folder, names in self._read(refs.history).items():
                    objects.add(names)
                    if self._is_new(folder, names):
                        files.update(f"{folder}/{each}" for each in self._read(names))
        objects, files = objects - self.objects - {""}, files - self.files
        self.objects |= objects
        self.files |= files
        return objects, files

    def _read(self, oid: str) -> Any:
        try:
            return self._store.get_json(oid)
        except Damaged:  # That must not keep the rest from being pruned.
            return {}

    def _is_new(self, kind: str, oid: str) -> bool:
        is_new = (kind, oid) not in self._visited
        self._visited.add((kind, oid))
        return is_new


def prune(home: Path, oldest: float, max_bytes: int) -> None:
    if not (top := top_folder(home)).exists():
        return
    failures = _drop_before(top, oldest)
    # What a checkpoint costs is an estimate, so each round aims lower.
    for share in (1, 0.9, 0.7, 0.4, 0):
        if sum((costs := _costs(top)).values()) <= max_bytes:
            break
        # What one store could not give up, the others need not.
        if failures := _drop_before(top, _oldest_that_fits(top, costs, share * max_bytes), is_thorough=True):
            break
    if failures:
        raise failures[0]


def _stores(top: Path) -> list[Path]:
    return [top / name for name in disk.names(str(top)) if re.fullmatch("[0-9a-f]{16}", name)]


def _costs(top: Path) -> dict[str, float]:
    """Each file's bytes on the disk. One that a project still shares costs nothing."""
    found = {}
    for parent, _, names in os.walk(top):
        for name in names:
            with suppress(FileNotFoundError):
                found[f"{parent}/{name}"] = os.lstat(f"{parent}/{name}")
    links = Counter(each.st_ino for each in found.values())
    return {
        path: each.st_blocks * 512 / each.st_nlink
        for path, each in found.items()
        if links[each.st_ino] == each.st_nlink
    }


def _object_sizes(store: Store) -> dict[str, int]:
    with store.git(
        "cat-file", "--batch-all-objects", "--batch-check=%(objectname) %(objectsize:disk)"
    ) as git:
        rows = map(str.split, git.finish().decode().splitlines())
    return {oid: int(size) for oid, size in rows if size.isdigit()}


def _oldest_that_fits(top: Path, file_costs: dict[str, float], budget: float) -> float:
    costs = []
    for folder in _stores(top):
        with suppress(WorkspaceError), ExitStack() as stack:  # The sweep will report it.
            store = Store(stack, folder, Deadline(limits.UNDO_SECONDS))
            sizes, needs = _object_sizes(store), _Needs(store)
            fixed = sum(file_costs.get(str(each), 0) for each in folder.iterdir())
            for name in sorted(disk.names(str(store.taken)), reverse=True):
                objects, files = needs.add(name)
                cost = fixed + sum(sizes.get(oid, 0) + _INDEX_BYTES for oid in objects)
                cost += sum(file_costs.get(f"{folder}/history/{each}", 0) for each in files)
                costs.append((taken_at(name), cost))
                fixed = 0
    for moment, cost in sorted(costs, reverse=True):
        if (budget := budget - cost) < 0:
            return math.nextafter(moment, math.inf)
    return 0


def _drop_before(top: Path, oldest: float, is_thorough: bool = False) -> list[SaysoError]:
    """Returns the failures, so that one store cannot keep the others from being pruned."""
    failures = []
    for folder in _stores(top):
        times = [taken_at(name) for name in disk.names(f"{folder}/taken")]
        unfinished = folder / "pruning"
        if not (is_thorough or not times or min(times) < oldest or unfinished.exists()):
            continue
        try:
            with ExitStack() as stack:
                store = Store(stack, folder, Deadline(limits.UNDO_SECONDS), is_exclusive=True)
                unfinished.touch()
                for name in disk.names(str(store.taken)):
                    if taken_at(name) < oldest:
                        (store.taken / name).unlink()
                _sweep(store)
                unfinished.unlink(missing_ok=True)
        except SaysoError as error:
            failures.append(error)
    return failures


def _sweep(store: Store) -> None:
    needs = _Needs(store)
    for name in disk.names(str(store.taken)):
        needs.add(name)
    # The cache goes first, so that it never names an object that is gone.
    cache = store.read_cache()
    cache["folders"] = {
        path: each for path, each in cache.get("folders", {}).items() if each[1] in needs.objects
    }
    if "history" in cache and not needs.objects.issuperset(cache["history"][1:]):
        del cache["history"]
    store.write_cache(cache)
    if not needs.objects:
        shutil.rmtree(store.folder)
        return
    objects, history = store.folder / "objects", store.folder / "history"
    # These go before a new pack is written, in case the disk is full.
    _delete(store.folder.glob("tmp-*"), store.folder.glob("fast_import_crash_*"), objects.glob("pack/tmp_*"))
    _delete(path for path in history.glob("*/*") if f"{path.parent.name}/{path.name}" not in needs.files)
    _delete(path for path in objects.glob("??/*") if path.parent.name + path.name not in needs.objects)
    _delete(path for path in objects.glob("??/*") if not path.stat().st_size)
    _delete(path for path in history.glob("*") if not any(path.iterdir()))
    wanted = "".join(f"{oid}\n" for oid in sorted(needs.objects & _object_sizes(store).keys()))
    (objects / "pack").mkdir(exist_ok=True)
    with store.git("pack-objects", "--quiet", "--window=0", str(objects / "pack" / "pack")) as git:
        new = git.finish(wanted.encode()).decode().split()
    _delete(
        objects.glob("??"),
        (path for path in objects.glob("pack/*") if path.stem.removeprefix("pack-") not in new),
    )


def _delete(*groups: Iterable[Path]) -> None:
    for path in list(chain(*groups)):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()
