"""Keeps a project's commits through `git gc`, by hard links to its object files, which git never rewrites."""

import os
import re
import stat
from contextlib import suppress

from sayso.workspace import disk
from sayso.workspace.limits import Deadline, WorkspaceError
from sayso.workspace.store import Store

_FOLDER = re.compile("[0-9a-f]{2}|pack")
_FILE = re.compile(r"[0-9a-f]{38}|[0-9a-f]{62}|[a-z]+-[0-9a-f]+\.(pack|idx|promisor)")


def keep(store: Store, common: str) -> str:
    """Returns the object that lists the files."""
    for _ in range(3):
        with suppress(FileNotFoundError):  # Git is packing them just now.
            folders = filter(_FOLDER.fullmatch, disk.names(f"{common}/objects"))
            # Packs come last, since git packs an object before it removes its file.
            return store.put_json({name: _keep_folder(store, common, name) for name in sorted(folders)})
    raise WorkspaceError(f"The objects in {common} keep changing. Try again when git has finished.")


def _keep_folder(store: Store, common: str, folder: str) -> str:
    theirs, ours = f"{common}/objects/{folder}", store.folder / "history" / folder
    names = set(filter(_FILE.fullmatch, disk.names(theirs)))
    if new := names.difference(disk.names(str(ours))):
        ours.mkdir(parents=True, exist_ok=True)
        with disk.folder(theirs) as source, disk.folder(str(ours)) as target:
            for name in new:
                if stat.S_ISREG(os.lstat(name, dir_fd=source).st_mode):
                    _share(source, target, name, store.deadline)
                else:
                    names.remove(name)
    return store.put_json(sorted(names))


def restore(store: Store, oid: str, common: str) -> None:
    """Gives back the files that have gone. The next `git gc` drops whatever in them is not needed."""
    for folder, names in store.get_json(oid).items():
        theirs = f"{common}/objects/{folder}"
        if not (gone := set(store.get_json(names)).difference(disk.names(theirs))):
            continue
        for path in (f"{common}/objects", theirs):
            above, last = disk.split(path)
            with disk.folder(above) as parent, suppress(FileExistsError):
                os.mkdir(last, dir_fd=parent)
        with disk.folder(str(store.folder / "history" / folder)) as source, disk.folder(theirs) as target:
            # Git finds a pack by its index, so that comes last.
            for name in sorted(gone, key=lambda name: name.endswith(".idx")):
                _share(source, target, name, store.deadline)


def _share(source: int, target: int, name: str, deadline: Deadline) -> None:
    deadline.left()
    try:
        os.link(name, name, src_dir_fd=source, dst_dir_fd=target, follow_symlinks=False)
    except FileExistsError:
        pass
    except OSError:
        _copy(source, target, name, deadline)


def _copy(source: int, target: int, name: str, deadline: Deadline) -> None:
    draft = f"tmp_obj_{os.urandom(8).hex()}"
    try:
        with (
            os.fdopen(disk.open_file(source, name), "rb") as old,
            os.fdopen(
                os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o444, dir_fd=target), "wb"
            ) as new,
        ):
            while chunk := old.read(2**20):
                deadline.left()
                new.write(chunk)
        os.rename(draft, name, src_dir_fd=target, dst_dir_fd=target)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft, dir_fd=target)
