"""What differs between two checkpoints, wherever both cover it."""

from collections.abc import Iterable, Mapping

from sayso.workspace import disk, placeholders, stash
from sayso.workspace.limits import readable
from sayso.workspace.records import LEFT_OUT, Checkpoint, Identity, Node, is_folder
from sayso.workspace.repository import ELSEWHERE

Change = tuple[Node | None, Node | None]
"""From and to. A folder's node holds only its mode here."""
RefChange = tuple[str | None, str | None]

_MOST_LEFT_OUT = 8


def of_files(before: Checkpoint, after: Checkpoint) -> dict[str, Change]:
    changes: dict[str, Change] = {}
    waiting = []
    for path in before.scope.paths | after.scope.paths:
        old, new = before.at(path), after.at(path)
        if "parent" not in (before.scope.paths.get(path), after.scope.paths.get(path)):
            waiting.append((path, old, new))
        elif None in (old, new) and is_folder(old or new):
            changes[path] = (_itself(old), _itself(new))
    while waiting:
        path, old, new = waiting.pop()
        if old == new or LEFT_OUT in (old, new):
            continue
        if placeholders.is_nothing(before, path, old) and placeholders.is_nothing(after, path, new):
            continue
        old, new = (None if placeholders.is_file(path, node) else node for node in (old, new))
        if _itself(old) != _itself(new):
            changes[path] = (_itself(old), _itself(new))
        were, are = _contents(before, old), _contents(after, new)
        if were is not None and are is not None:
            waiting += [(disk.join(path, name), were.get(name), are.get(name)) for name in were | are]
    return changes


def _itself(node: Node | None) -> Node | None:
    return Node(node.mode) if node and is_folder(node) else node


def _contents(checkpoint: Checkpoint, node: Node | None) -> dict[str, Node] | None:
    """None if they are not covered."""
    if node and is_folder(node):
        return checkpoint.listing(node.oid) if node.oid else None
    return {}


def ref_values(checkpoint: Checkpoint) -> dict[str, str]:
    refs = checkpoint.record.refs
    return checkpoint.store.get_json(refs.values) if refs else {}


def of_refs(before: Checkpoint, after: Checkpoint) -> dict[str, RefChange]:
    old, new = before.record.refs, after.record.refs
    if old and new and old.git_folder == new.git_folder:
        return {} if old.values == new.values else between(ref_values(before), ref_values(after))
    return between(ref_values(before), {}) if of_repository(before, after) else {}


def between(were: Mapping[str, str], are: Mapping[str, str]) -> dict[str, RefChange]:
    pairs = {name: (were.get(name), are.get(name)) for name in sorted({*were, *are})}
    return {name: pair for name, pair in pairs.items() if pair[0] != pair[1] and ELSEWHERE not in pair}


def of_repository(before: Checkpoint, after: Checkpoint) -> str | None:
    """Says "deleted" or "changed" if the workspace's git folder was destroyed, or another took its place."""
    old, new = before.record.refs, after.record.refs
    if not (old and old.identity and old.git_folder.endswith("/.git")):
        return None
    if before.scope.refs_of != after.scope.refs_of:
        return None
    if not (new and new.identity and new.git_folder == old.git_folder):
        return None if old.git_folder in after.left_out() and not new else "deleted"
    was, now = Identity(*old.identity), Identity(*new.identity)
    return "changed" if was.origin and was.origin != now.origin and was.config != now.config else None


def losses(spans: Iterable[tuple[Checkpoint, Checkpoint]]) -> list[tuple[str, str]]:
    """What is left out, and was seen to be "deleted", "moved" or "changed"."""
    found = {}
    for before, after in spans:
        if before.record.left_out == after.record.left_out:
            continue
        are = after.left_out()
        marks = {each.partition(" ")[0] for each in are.values()} - {""}
        for path, was in before.left_out().items():
            mark, is_watched, state = was.partition(" ")
            if not is_watched:
                continue
            if path in are:
                if state and are[path].partition(" ")[2] not in (state, ""):
                    found[path] = "changed"
            elif (node := after.at(path)) is None or ("/.git/" in path and after.scope.refs_of):
                found[path] = "moved" if mark in marks else "deleted"
            elif state and node != LEFT_OUT:
                found[path] = "changed"
    return [(readable(path), how) for path, how in sorted(found.items())]


def listed_files(changes: Mapping[str, Change]) -> list[tuple[str, str]]:
    return [
        (readable(path), "added" if old is None else "deleted" if new is None else "changed")
        for path, (old, new) in worth_listing(changes).items()
    ]


def worth_listing(changes: Mapping[str, Change]) -> dict[str, Change]:
    """Without the folders that come or go with their files."""
    implied = {disk.split(path)[0] for path in changes}
    return {path: change for path, change in sorted(changes.items()) if all(change) or path not in implied}


def listed_refs(changes: Iterable[tuple[str, RefChange]]) -> list[tuple[str, str | None, str | None]]:
    listed = []
    for name, (old, new) in changes:
        if stash.is_entry(name):
            name, old, new = (
                stash.title_of(old or new or ""),
                old and stash.commit_of(old),
                new and stash.commit_of(new),
            )
        listed.append((readable(name), old and readable(old), new and readable(new)))
    return listed


def left_out(spans: Iterable[tuple[Checkpoint, Checkpoint]]) -> list[str]:
    """A few paths, from the workspace's root. Those that were seen to change come first."""
    is_changed: dict[str, bool] = {}
    for before, after in spans:
        were, are = before.left_out(), after.left_out()
        root, old, new = before.scope.refs_of, before.record.refs, after.record.refs
        if is_lost := of_repository(before, after):
            are.pop(old.git_folder if old else "", None)
        for path in were | are:
            short = path.removeprefix(f"{root}/") if root else path
            is_changed[short] = is_changed.get(short, False) or were.get(path) != are.get(path)
        is_another = (old and old.git_folder) != (new and new.git_folder)
        if root and after.scope.refs_of and is_another and not is_lost:
            is_changed[".git"] = True
    paths = sorted(is_changed, key=lambda path: (not is_changed[path], path.count("/"), path))
    more = len(paths) - _MOST_LEFT_OUT
    shown = [path if len(path) <= 80 else f"…{path[-79:]}" for path in map(readable, paths[:_MOST_LEFT_OUT])]
    return shown + [f"and {more:,} more"] * (more > 0)
