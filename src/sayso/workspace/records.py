"""What a checkpoint holds, and how it is found by its id."""

import re
import stat
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Literal, NamedTuple

from sayso.core.errors import InvalidInput, NotFound
from sayso.workspace import disk
from sayso.workspace.limits import Deadline
from sayso.workspace.store import Store, taken_at, top_folder

Reach = Literal["workspace", "tree", "itself", "parent"]
"""How much of a path is covered: all but what the rules leave out, all, none of its contents, or that it exists."""


class Node(NamedTuple):
    mode: int
    oid: str = ""
    """A file's bytes, a link's target, or a folder's listing if its contents are covered."""


LEFT_OUT = Node(0)
"""Something may be there, so it is never taken for created or deleted."""


def is_folder(node: Node | None) -> bool:
    return node is not None and stat.S_ISDIR(node.mode)


def is_file(node: Node | None) -> bool:
    return node is not None and stat.S_ISREG(node.mode)


class Scope(NamedTuple):
    paths: dict[str, Reach]
    refs_of: str | None = None
    """The folder whose repository's refs are covered."""

    @property
    def is_workspace(self) -> bool:
        return "workspace" in self.paths.values()


class Identity(NamedTuple):
    """Digests that tell a repository from another in its place."""

    origin: str
    """Of the first line in HEAD's log, if it has one."""
    config: str


class Refs(NamedTuple):
    git_folder: str
    values: str
    """The object that holds each ref's value."""
    history: str
    """The object that lists the repository's object files."""
    settings: str = ""
    """The object that holds what else it takes to rebuild the repository."""
    identity: Sequence[str] | None = None
    """None if the repository is damaged."""


class Record(NamedTuple):
    scope: Scope
    found: dict[str, Node | None]
    refs: Refs | None
    left_out: str
    """The object that lists such paths, each with a mark by which it is known after a move.

    After a space comes a state that moves when it is changed, wherever its loss is worth telling.
    """


class Checkpoint:
    def __init__(self, store: Store, oid: str, name: str) -> None:
        self.store, self.taken_at = store, taken_at(name)
        scope, found, refs, left_out = store.get_json(oid)
        self.scope = Scope(*scope)
        nodes = {path: node and Node(*node) for path, node in found.items()}
        self.record = Record(self.scope, nodes, refs and Refs(*refs), left_out)
        self._listings: dict[str, dict[str, Node]] = {}

    def listing(self, oid: str) -> dict[str, Node]:
        if oid not in self._listings:
            self._listings[oid] = {name: Node(*node) for name, node in self.store.get_json(oid).items()}
        return self._listings[oid]

    def left_out(self) -> dict[str, str]:
        return dict(self.store.get_json(self.record.left_out))

    def at(self, path: str) -> Node | None:
        """None if nothing was there. What lies outside the scope is left out."""
        if path in self.record.found:
            return self.record.found[path]
        top = next((each for each in disk.parents(path) if self.is_deep(each)), None)
        if top is None:
            return LEFT_OUT
        node = self.record.found[top]
        for name in filter(None, path[len(top) :].split("/")):
            if node is None or not is_folder(node):
                return LEFT_OUT if node == LEFT_OUT else None
            node = self.listing(node.oid).get(name)
        return node

    def is_deep(self, path: str) -> bool:
        return self.scope.paths.get(path) in ("workspace", "tree")


def name_path(home: Path, checkpoint_id: str) -> Path:
    if not (isinstance(checkpoint_id, str) and re.fullmatch("[0-9a-f]{16}-[0-9a-f]{20}", checkpoint_id)):
        raise InvalidInput("That is not the id of a checkpoint. Use one that Sayso gave.")
    key, name = checkpoint_id.split("-")
    return top_folder(home) / key / "taken" / name


class Shelf(ExitStack):
    """The stores that one operation uses. None of them is pruned before it ends."""

    def __init__(self, home: Path, seconds: float) -> None:
        super().__init__()
        self.home, self.deadline = home, Deadline(seconds)
        self._stores: dict[str, Store] = {}

    def store(self, key: str) -> Store:
        if key not in self._stores:
            self._stores[key] = Store(self, top_folder(self.home) / key, self.deadline)
        return self._stores[key]

    def load(self, checkpoint_id: str) -> Checkpoint:
        path = name_path(self.home, checkpoint_id)
        if path.is_symlink():
            store = self.store(path.parent.parent.name)
            if path.is_symlink():  # It may have been pruned before the lock was held.
                return Checkpoint(store, str(path.readlink()), path.name)
        raise NotFound(
            "That checkpoint is no longer kept: it was pruned, or it was taken on another machine. "
            "Those changes can only be undone by hand."
        )
