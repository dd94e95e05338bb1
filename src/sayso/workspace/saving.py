"""Stores surveyed folders, reading only the files whose stamps have changed since the last checkpoint."""

import marshal
import stat
import time
from collections.abc import Iterator, Mapping

from sayso.workspace import disk, limits, stamps
from sayso.workspace.records import LEFT_OUT, Node
from sayso.workspace.stamps import MODE, SIZE, Stamp
from sayso.workspace.store import Store
from sayso.workspace.survey import Cached, Folder

_Known = dict[str, tuple[Stamp, tuple[int, str]]]
"""Files whose bytes are stored, each with its stamp and its node."""


class Saver:
    """Make it before the survey, since it must know when that began."""

    def __init__(self, store: Store, cache: Mapping[str, Cached]) -> None:
        self._store, self._old = store, cache
        self._started = time.time_ns()
        self.cache: dict[str, Cached] = {}
        self.unreadable: list[str] = []
        self._new_bytes = 0

    def weigh(self, folder: Folder) -> None:
        """Fails if too much must be read."""
        if folder.stamps is not None or folder.others.keys() != self._old[folder.path][2].keys():
            self._new_bytes += sum(stamp[SIZE] for stamp in self._files(folder)[1].values())
            if self._new_bytes > limits.MOST_NEW_BYTES:
                most = limits.MOST_NEW_BYTES // limits.MB
                raise limits.too_much(f"There are over {most:,} MB of new files, some in {folder.path}")
        for inner in filter(None, folder.others.values()):
            self.weigh(inner)

    def save(self, folder: Folder) -> tuple[int, str]:
        others = {name: self.save(inner) if inner else (0, "") for name, inner in folder.others.items()}
        is_same = folder.stamps is None and self._old[folder.path][2] == others
        cached = self.cache[folder.path] = self._old[folder.path] if is_same else self._save(folder, others)
        return folder.summary[0][MODE], cached[1]

    def node(self, found: tuple[int, bytes] | None) -> Node | None:
        if found is None:
            return None
        mode, content = found
        return Node(mode, self._store.put(content)) if mode and not stat.S_ISDIR(mode) else Node(mode)

    def _files(self, folder: Folder) -> tuple[_Known, dict[str, Stamp]]:
        """Those that are stored, and those that must be read."""
        last: _Known = marshal.loads(self._old[folder.path][3]) if folder.path in self._old else {}
        found = folder.stamps
        if found is None:
            found = {name: stamp for name, (stamp, _) in last.items()} | folder.summary[3]
        files = {name: stamp for name, stamp in found.items() if name not in folder.others}
        known = {name: each for name, each in last.items() if each[0] == files.get(name)}
        return known, {name: stamp for name, stamp in files.items() if name not in known}

    def _save(self, folder: Folder, others: dict[str, tuple[int, str]]) -> Cached:
        known, new = self._files(folder)
        listing = others | {name: node for name, (_, node) in known.items()}
        own, _, _, rest, _ = folder.summary
        is_trusted = not (folder.is_narrow or stamps.is_coarse(own)) and not any(
            stamps.is_recent(stamp, self._started) for stamp in (own, *rest.values())
        )
        for name, node in self._read(folder.path, new):
            if node:
                listing[name] = node
            if node and node != LEFT_OUT and not stamps.is_recent(new[name], self._started):
                known[name] = (new[name], (node.mode, node.oid))
            else:
                is_trusted = False
        old = self._old.get(folder.path)
        oid = self._store.put_json(listing, unless=old[1] if old else None)
        return folder.summary if is_trusted else None, oid, others, marshal.dumps(known)

    def _read(self, path: str, names: Mapping[str, Stamp]) -> Iterator[tuple[str, Node | None]]:
        if not names:
            return
        with disk.passage(path) as opened:
            for name in names:
                self._store.deadline.left()
                node = self.node(disk.read_inside(opened, name))
                if node and not node.oid:
                    node = LEFT_OUT
                    self.unreadable.append(disk.join(path, name))
                yield name, node
