"""What a home remembers of its SQLite store, in a file that outlasts the loss of that store."""

import json
import os
from typing import NamedTuple

from sayso.config.home import Home

_BYTES = 1024


class StoreNote(NamedTuple):
    log_size: int = 0
    log_root: str = ""
    generation: int = 0
    """See `sayso.store.sqlite.generation_of`."""
    paused_by: str | None = None
    replaced_at: float = 0
    """When a new store last took the place of a lost one."""


def read(home: Home) -> StoreNote | None:
    try:
        note = StoreNote(**json.loads(home.store_note.read_bytes()))
    except (OSError, ValueError, TypeError):
        return None
    numbers = (note.log_size, note.generation, note.replaced_at)
    is_sound = all(isinstance(each, int | float) for each in numbers) and isinstance(
        note.paused_by, str | None
    )
    return note if is_sound else None


def write(home: Home, note: StoreNote, *, sync: bool) -> None:
    """Writes in place, padded to one size, since this follows every commit and a rename would wait for the disk."""
    with home.writing():
        descriptor = os.open(home.store_note, os.O_WRONLY | os.O_CREAT, 0o600)
        try:
            size = os.write(descriptor, json.dumps(note._asdict()).encode().ljust(_BYTES))
            if sync:
                os.ftruncate(descriptor, size)
                os.fsync(descriptor)
        finally:
            os.close(descriptor)
