"""Keeps what a repository needs beside its branches and objects, and puts back one that was deleted."""

import hashlib
import os
import stat
from contextlib import suppress
from pathlib import Path

from sayso.core.errors import LimitReached
from sayso.workspace import disk, limits, repository, stash
from sayso.workspace.git import Git
from sayso.workspace.limits import WorkspaceError
from sayso.workspace.records import Checkpoint, Identity
from sayso.workspace.repository import ELSEWHERE, Repository

Settings = dict[str, tuple[int, str]]
"""Small files of a git folder, each with its mode and its text."""

FILE_MODE = stat.S_IFREG | 0o644
_FILES = ("config", "shallow", "info/exclude", "info/sparse-checkout", "objects/info/alternates")


def read_settings(found: Repository) -> Settings:
    folder = found.common
    names = [*_FILES, f"logs/{stash.REF}"]
    names += [f"hooks/{name}" for name in disk.names(f"{folder}/hooks") if not name.endswith(".sample")]
    for tree in disk.names(f"{folder}/worktrees"):
        names += [f"worktrees/{tree}/{name}" for name in ("HEAD", "gitdir", "commondir")]
    settings = {}  # An empty file may be a sandbox's placeholder.
    for name in names:
        with suppress(LimitReached):
            mode, content = disk.read(f"{folder}/{name}") or (0, b"")
            if (stat.S_ISREG(mode) or stat.S_ISLNK(mode)) and 0 < len(content) <= limits.SMALL_FILE_BYTES:
                settings[name] = (mode, os.fsdecode(content))
    return settings


def other_refs(found: Repository, values: dict[str, str]) -> Settings:
    """Those whose moves no undo takes back, such as a remote's branches."""
    return {
        name: (FILE_MODE, f"{value}\n")
        for name, value in repository.refs_under(found.common, "refs").items()
        if name != stash.REF and values.get(name, ELSEWHERE) == ELSEWHERE
    }


def identity_of(found: Repository) -> Identity | None:
    """None if a part is missing without which git cannot work."""
    folder = found.common
    config = disk.text(f"{folder}/config")
    if not (
        config
        and disk.text(found.file_of("HEAD"))
        and disk.is_folder(f"{folder}/refs")
        and set(disk.names(f"{folder}/objects")) - {"info"}  # A sandbox keeps that one.
    ):
        return None
    origin = b""
    with suppress(OSError), disk.folder(f"{folder}/logs") as logs:
        opened = disk.open_file(logs, "HEAD")
        try:
            origin = os.read(opened, 1000).partition(b"\n")[0]
        finally:
            os.close(opened)
    return Identity(_digest(origin) if origin else "", _digest(os.fsencode(config)))


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def settings_of(checkpoint: Checkpoint) -> Settings:
    refs = checkpoint.record.refs
    return checkpoint.store.get_json(refs.settings) if refs and refs.settings else {}


def index_of(checkpoint: Checkpoint, values: dict[str, str]) -> bytes | None:
    """That of HEAD's commit. With no index, git would take every file for deleted."""
    head = values.get("HEAD", "")
    commit = values.get(head.removeprefix("ref: "), head)
    if not commit.isalnum():
        return None
    store = checkpoint.store
    draft = Path(store.folder, f"tmp-index-{os.urandom(8).hex()}")
    variables = {"GIT_OBJECT_DIRECTORY": str(store.folder / "history"), "GIT_INDEX_FILE": str(draft)}
    view = store.view("sha256" if len(commit) == 64 else "sha1")
    try:
        with Git(view, store.deadline, "read-tree", commit, **variables) as git:
            git.finish()
        return draft.read_bytes()
    except WorkspaceError:  # Its objects may be in another repository.
        return None
    finally:
        draft.unlink(missing_ok=True)
