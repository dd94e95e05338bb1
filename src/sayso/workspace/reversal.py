"""Works out what would reverse some changes, on top of how things are now."""

import hashlib
import json
import tempfile
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import TypeVar

from sayso.core.errors import LimitReached
from sayso.workspace import comparison, disk, limits, placeholders
from sayso.workspace.capture import capture
from sayso.workspace.checkpoints import is_kept
from sayso.workspace.comparison import Change
from sayso.workspace.overlaps import Beside, Sorter, Window
from sayso.workspace.records import LEFT_OUT, Checkpoint, Node, Shelf, is_file, is_folder
from sayso.workspace.ref_reversal import RefReversal, reverse_refs
from sayso.workspace.steps import Overlap, reverse_steps
from sayso.workspace.store import Store, object_id

Spans = Sequence[tuple[str, str | None]]
"""The checkpoints before and after each call, oldest first. None where a call's outcome was never reported."""

_Part = TypeVar("_Part")
_MOST_MERGED_BYTES = 10 * limits.MB


class Reversal:
    def __init__(self, shelf: Shelf, spans: Spans, others: Spans) -> None:
        self.files: dict[str, Change] = {}
        self.conflicts: dict[str, str] = {}
        self._shelf = shelf
        self._steps: dict[str, list[Change]] = {}
        self._stores: dict[str, Store] = {}
        self._merged: dict[str, bytes] = {}
        self._paths_now: dict[str, str] = {}
        befores = [shelf.load(before) for before, _ in spans]
        self.spans: list[tuple[Checkpoint, Checkpoint]] = []
        self._windows: list[Window] = []
        # Those of other machines are not here, and are of other files.
        here = [span for span in others if all(is_kept(shelf.home, each) for each in filter(None, span))]
        self.beside = Beside([(shelf.load(old), shelf.load(new) if new else None) for old, new in here])
        for index, (before, (_, after)) in enumerate(zip(befores, spans, strict=True)):
            ends = [shelf.load(after)] if after is not None else self._ends(before, befores[index + 1 :])
            self._add(Window(before, ends[-1], after is not None), ends)
        self._reverse_files()
        self._check_folders()
        self.refs: list[RefReversal] = reverse_refs(self._windows, self.beside, self.conflicts)

    def state(self) -> str:
        refs = [(each.repository, sorted(each.changes.items()), bool(each.original)) for each in self.refs]
        return hashlib.sha256(json.dumps([sorted(self.files.items()), refs]).encode()).hexdigest()

    def content(self, node: Node) -> bytes:
        if node.oid in self._merged:
            return self._merged[node.oid]
        if node.oid in self._stores:
            return self._stores[node.oid].get(node.oid)
        return (disk.read(self._paths_now[node.oid]) or (0, b""))[1]

    def is_kept_in(self, checkpoint: Checkpoint) -> bool:
        """Whether that holds all that the undo replaces. It is then read from there, as the files will change."""
        replaced = {path: now for path, (now, _) in self.files.items() if now}
        self._stores |= {now.oid: checkpoint.store for now in replaced.values()}
        return all(checkpoint.at(path) == now for path, now in replaced.items())

    def _ends(self, before: Checkpoint, later: list[Checkpoint]) -> list[Checkpoint]:
        """For a call with no outcome: the later checkpoints, up to one that covers all of its scope."""
        for index, each in enumerate(later):
            if _covers(each, before):
                return later[: index + 1]
        return [*later, self._shelf.load(capture(before.store, before.scope, before))]

    def _add(self, window: Window, ends: list[Checkpoint]) -> None:
        """Each path's change ends at the first of `ends` that covers it."""
        before, sorter = window.before, Sorter(self.beside, window, self._compared)
        changes: dict[str, Change] = {}
        for index, end in enumerate(ends):
            for path, change in self._compared(before, end).items():
                if path not in changes and not any(_knows(each, path) for each in ends[:index]):
                    changes[path] = change
                    for step in sorter.own_steps(path, change):
                        self._steps.setdefault(path, []).append(step)
        self.spans.append((before, ends[-1]))
        self._windows.append(window)

    def _compared(self, before: Checkpoint, after: Checkpoint) -> dict[str, Change]:
        changes = comparison.of_files(before, after)
        for change in changes.values():
            for node, checkpoint in zip(change, (before, after), strict=True):
                if node:
                    self._stores[node.oid] = checkpoint.store
        return changes

    def _reverse_files(self) -> None:
        spellings = Counter(map(_folded, self._steps))
        names = cache(disk.names)
        for path, steps in self._steps.items():
            self._shelf.deadline.left()
            # Where the file system ignores case, a file that was renamed so still answers to its old name.
            is_misspelled = any(
                spellings[_folded(each)] > 1 and disk.split(each)[1] not in names(disk.split(each)[0])
                for each in (path, *disk.parents(path))
            )
            now = None if is_misspelled else self._now(path)
            if is_held := placeholders.is_file(path, now):
                now = None
            try:
                if (wanted := reverse_steps(steps, now, self._reverse)) != now:
                    if is_held:  # To replace it would lift the sandbox's protection.
                        raise Overlap("a command's sandbox holds its place until that command ends")
                    self.files[path] = (now, wanted)
            except Overlap as overlap:
                self.conflicts[path] = str(overlap)

    def _now(self, path: str) -> Node | None:
        try:
            found = disk.read(path)
        except LimitReached:
            return LEFT_OUT
        if found is None:
            return None
        if (node := Node(found[0])) == LEFT_OUT or is_folder(node):
            return node
        self._paths_now[oid := object_id(found[1])] = path
        return node._replace(oid=oid)

    def _reverse(self, old: Node | None, new: Node | None, now: Node | None) -> Node | None:
        if now is None:
            raise Overlap("deleted since")
        if old is None and is_folder(new) and is_folder(now):
            return now
        if new is None:
            raise Overlap("created again since")
        if not (old and all(map(is_file, (old, new, now)))):
            raise Overlap("changed since")

        def refuse() -> int:
            raise Overlap("its permissions changed since")

        mode = _picked(old.mode, new.mode, now.mode, refuse)
        return Node(mode, _picked(old.oid, new.oid, now.oid, lambda: self._merge(now, new, old)))

    def _merge(self, *nodes: Node) -> str:
        texts = [self.content(node) for node in nodes]
        if any(b"\0" in text or len(text) > _MOST_MERGED_BYTES for text in texts):
            raise Overlap("changed since, and is binary or too large to merge")
        store = self._stores[nodes[-1].oid]
        with tempfile.TemporaryDirectory(prefix="tmp-", dir=store.folder) as folder:
            files = [Path(folder, name) for name in ("now", "base", "wanted")]
            for file, text in zip(files, texts, strict=True):
                file.write_bytes(text)
            with store.git("merge-file", "--stdout", "--quiet", *map(str, files)) as git:
                merged = git.attempt()
        if merged is None:
            raise Overlap("the same lines changed since")
        self._merged[oid := object_id(merged)] = merged
        return oid

    def _check_folders(self) -> None:
        """A folder that holds later work stays, and nothing can be put where no folder is."""
        for path, (now, wanted) in sorted(self.files.items(), reverse=True):
            if is_folder(now) and not is_folder(wanted):
                inside = (disk.join(path, name) for name in disk.names(path))
                if any(each not in self.files or self.files[each][1] for each in inside):
                    del self.files[path]
                    if wanted:
                        self.conflicts[path] = (
                            "is a folder that holds later work, or what no checkpoint covers"
                        )
        for path, (_, wanted) in list(self.files.items()):
            parent = disk.split(path)[0]
            if wanted and not (
                is_folder(self.files[parent][1]) if parent in self.files else disk.is_folder(parent)
            ):
                self.conflicts[path] = "its folder was deleted or replaced since"
                del self.files[path]


def _picked(old: _Part, new: _Part, now: _Part, merge: Callable[[], _Part]) -> _Part:
    return old if now in (old, new) else now if old == new else merge()


def _folded(path: str) -> str:
    return unicodedata.normalize("NFC", path).casefold()


def _knows(checkpoint: Checkpoint, path: str) -> bool:
    return checkpoint.scope.paths.get(path) != "parent" and checkpoint.at(path) != LEFT_OUT


def _covers(later: Checkpoint, before: Checkpoint) -> bool:
    return before.scope.refs_of in (None, later.scope.refs_of) and all(
        reach == "parent" or (_knows(later, path) and later.scope.paths.get(path) != "itself")
        for path, reach in before.scope.paths.items()
    )
