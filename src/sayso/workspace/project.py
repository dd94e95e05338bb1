"""What a project tracks and ignores. Git is shown its index and its lists of patterns, and nothing else of it."""

import os
import re
from bisect import bisect_left
from contextlib import suppress
from pathlib import Path

from sayso.core.lazy import cached_property
from sayso.workspace import disk, git, repository, stamps
from sayso.workspace.git import Git
from sayso.workspace.store import Store


class Project:
    def __init__(self, store: Store, top: str) -> None:
        self._store, self._top = store, top

    def tracks(self, path: str) -> bool:
        """Whether the index holds the path, or anything under it."""
        name, tracked = self._relative(path), self._tracked
        itself, under = bisect_left(tracked, name), bisect_left(tracked, name + b"/")
        return tracked[itself : itself + 1] == [name] or b"".join(tracked[under : under + 1]).startswith(
            name + b"/"
        )

    def ignores(self, path: str) -> bool:
        # After "./", a name cannot be read as pathspec magic.
        self._ignoring.send(b"./", self._relative(path), b"\0")
        _source, _line, pattern, _path = (self._ignoring.read_until(b"\0") for _ in range(4))
        return bool(pattern) and not pattern.startswith(b"!")

    @cached_property
    def index_stamp(self) -> stamps.Stamp | None:
        with suppress(OSError):
            return self._repository and stamps.of(Path(self._repository.git_folder, "index").stat())
        return None

    def _relative(self, path: str) -> bytes:
        return os.fsencode(path[len(self._top) :].lstrip("/"))

    @cached_property
    def _repository(self) -> repository.Repository | None:
        return repository.at(self._top)

    @cached_property
    def _ignoring(self) -> Git:
        patterns = f"{self._repository.common}/info/exclude" if self._repository else os.devnull
        settings = (
            "-C",
            self._top,
            "-c",
            f"core.excludesFile={patterns if disk.text(patterns) else os.devnull}",
        )
        command = ("check-ignore", "--no-index", "--stdin", "-z", "--verbose", "--non-matching")
        store = self._store
        return store.stack.enter_context(
            Git(store.folder, store.deadline, *settings, *command, GIT_WORK_TREE=self._top)
        )

    @cached_property
    def _tracked(self) -> list[bytes]:
        if not (found := self._repository):
            return []
        is_sha256 = re.search(r"(?im)^\s*objectformat\s*=\s*sha256", disk.text(f"{found.common}/config"))
        view = self._view("sha256" if is_sha256 else "sha1", found.git_folder)
        # With these settings git does not expand a sparse index, for which it would need the objects.
        settings = (
            "-c",
            "core.sparseCheckout=true",
            "-c",
            "core.sparseCheckoutCone=true",
            "-c",
            "index.sparse=true",
        )
        index = f"{found.git_folder}/index"
        with Git(
            view, self._store.deadline, *settings, "ls-files", "-z", "--sparse", GIT_INDEX_FILE=index
        ) as listing:
            return listing.finish().split(b"\0")[:-1]

    def _view(self, object_format: str, git_folder: str) -> Path:
        """A git folder in which the index can be read."""
        view = self._store.view(object_format)
        for name in disk.names(git_folder):
            if name.startswith("sharedindex.") and not (view / name).exists():  # the rest of a split index
                git.replace(view / name, (disk.read(f"{git_folder}/{name}") or (0, b""))[1])
        return view
