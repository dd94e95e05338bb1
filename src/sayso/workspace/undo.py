"""Undoes what happened between checkpoints, and spares what was done since."""

from pathlib import Path
from typing import NamedTuple

from sayso.core.errors import Conflict
from sayso.workspace import comparison, diffs, disk, limits
from sayso.workspace.capture import capture
from sayso.workspace.limits import readable
from sayso.workspace.records import Scope, Shelf, is_folder
from sayso.workspace.ref_reversal import move_refs
from sayso.workspace.reversal import Reversal, Spans
from sayso.workspace.store import locked, top_folder
from sayso.workspace.writer import Writer

_CHANGED = "The files have changed since this undo was shown, so nothing was undone. Look at it again."


class Plan(NamedTuple):
    files: list[tuple[str, str]]
    refs: list[tuple[str, str | None, str | None]]
    diff: list[str]
    conflicts: list[str]
    left_out: list[str]
    state: str
    """A digest of what it would change, from and to."""
    repositories: list[str]
    """The git folders that it brings back, with their refs."""
    losses: list[tuple[str, str]]
    spared: list[str]
    """What other calls changed at the same time."""
    disputed: list[str]
    """What it takes back, though a longer call may have changed it."""


def plan(home: Path, spans: Spans, others: Spans = ()) -> Plan:
    """Changes nothing in the project. `others` are of calls whose work must stay."""
    with limits.explained("The undo could not be planned"), Shelf(home, limits.UNDO_SECONDS) as shelf:
        reversal = Reversal(shelf, spans, others)
        moved = [change for each in reversal.refs if not each.original for change in each.changes.items()]
        touched = {*reversal.files, *(name for name, _ in moved)}
        return Plan(
            comparison.listed_files(reversal.files),
            comparison.listed_refs(moved),
            diffs.lines(reversal.files, reversal.content),
            _conflicts(reversal),
            comparison.left_out(reversal.spans),
            reversal.state(),
            [readable(each.repository.git_folder) for each in reversal.refs if each.original],
            comparison.losses(reversal.spans),
            sorted(map(readable, reversal.beside.spared)),
            sorted(map(readable, reversal.beside.disputed & touched)),
        )


def apply(home: Path, spans: Spans, state: str, others: Spans = ()) -> list[tuple[str, str]]:
    """Does all that the plan with this `state` showed, or nothing. Returns the spans of the undo itself."""
    if not spans:
        return []
    with limits.explained("Nothing was undone"), Shelf(home, limits.UNDO_SECONDS) as shelf:
        store = shelf.load(spans[-1][0]).store
        shelf.enter_context(locked(top_folder(home), shelf.deadline, is_exclusive=True))  # one undo at a time
        reversal = Reversal(shelf, spans, others)
        if conflicts := _conflicts(reversal):
            more = f"; and {len(conflicts) - 5:,} more" * (len(conflicts) > 5)
            raise Conflict(
                f"Later work is in the way, so nothing was undone ({'; '.join(conflicts[:5])}{more}). "
                "Undo that first, or make the change by hand."
            )
        if reversal.state() != state:
            raise Conflict(_CHANGED)
        scopes = [Scope(dict.fromkeys(reversal.files, "itself"))] * bool(reversal.files)
        scopes += [Scope({}, each.root) for each in reversal.refs]
        befores = [capture(store, scope) for scope in scopes]
        if reversal.files and not reversal.is_kept_in(shelf.load(befores[0])):
            raise Conflict(_CHANGED)
        with Writer() as writer:
            _write_files(reversal, writer)
            for each in reversal.refs:
                move_refs(each, writer)
            return [(before, capture(store, scope)) for before, scope in zip(befores, scopes, strict=True)]


def _conflicts(reversal: Reversal) -> list[str]:
    return [f"{readable(name)}: {why}" for name, why in sorted(reversal.conflicts.items())]


def _write_files(reversal: Reversal, writer: Writer) -> None:
    changes = sorted(reversal.files.items())
    # All that goes, goes first: where case is ignored, it may hold the name of something that comes.
    gone = {
        path for path, (now, wanted) in changes if now and (not wanted or is_folder(now) != is_folder(wanted))
    }
    if any(disk.join(path, name) not in gone for path in gone for name in disk.names(path)):
        raise Conflict(_CHANGED)
    for path in sorted(gone):
        if disk.split(path)[0] not in gone:
            writer.remove(path)
    for path, (now, wanted) in changes:
        if wanted and is_folder(now) and is_folder(wanted):
            writer.change_folder_mode(path, wanted.mode)
        elif wanted:
            if now is None and disk.mode_of(path) is not None:
                raise Conflict(_CHANGED)
            writer.put(path, wanted.mode, b"" if is_folder(wanted) else reversal.content(wanted))
