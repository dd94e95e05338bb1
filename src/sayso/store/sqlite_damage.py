"""What is wrong with a SQLite file, and what to do about it. Nothing here writes to the database."""

import os
import shutil
import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path

from sayso.core import limits
from sayso.core.errors import Unavailable

HEADER_BYTES = 100
_MAGIC = b"SQLite format 3\0"
_CHECKED_AT_EVERY_START = 32 * limits.MIB
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_NO_ROOM = "Check that the disk has room, and that no quota or limit on the size of files is reached."
_NOT_WRITABLE = (
    "Let this account read and write that file, those beside it that end in -wal and -shm, and their folder."
)
_REMEDIES = {
    sqlite3.SQLITE_FULL: "Make sure that the disk has room.",
    sqlite3.SQLITE_IOERR: f"{_NO_ROOM} Otherwise the disk may be failing.",
    sqlite3.SQLITE_BUSY: "Another program is writing to it. End that program's transaction.",
    sqlite3.SQLITE_READONLY: _NOT_WRITABLE,
    sqlite3.SQLITE_PERM: _NOT_WRITABLE,
    sqlite3.SQLITE_CANTOPEN: f"{_NOT_WRITABLE} Check also that the disk has room.",
}


class Damaged(Unavailable):
    def __init__(self, file: Path, cause: str) -> None:
        super().__init__(
            f"Sayso cannot use its database {file}: it is damaged ({cause}), and is left untouched. "
            "Bring back a backup with `sayso store restore FILE`, which sets the damaged file aside. "
            f"With no backup, move {file.name} and every {file.name}-* out of that folder to begin a new store."
        )
        self.cause = cause


def is_damage(error: object) -> bool:
    return _code_of(error) in _DAMAGED


def explain(error: object) -> str:
    return f"{error}. {_REMEDIES.get(_code_of(error), 'Try again, and see `sayso doctor`.')}"


def _code_of(error: object) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def beside(file: Path, suffix: str) -> Path:
    """SQLite keeps its own files beside the target of a link."""
    return Path(f"{file.resolve()}{suffix}")


def has_journal(file: Path) -> bool:
    with suppress(OSError):
        return beside(file, "-wal").stat().st_size > 0
    return False


def keep_journal(file: Path) -> Path | None:
    """A copy of what SQLite is about to drop."""
    kept = file.with_name(f"sayso-damaged-{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}.wal")
    with suppress(OSError):
        if has_journal(file):
            return Path(shutil.copy(beside(file, "-wal"), kept))
    return None


def note(file: Path) -> None:
    """The next start then looks at all of the file, however large it is."""
    with suppress(OSError):
        Path(f"{file}-damaged").touch(mode=0o600)


def is_database(header: bytes) -> bool:
    return len(header) == HEADER_BYTES and header.startswith(_MAGIC)


def shortfall(header: bytes, size: int) -> str | None:
    """In words, if the file is shorter than its header says. A journal may hold the rest."""
    page = int.from_bytes(header[16:18])
    whole = int.from_bytes(header[28:32]) * (65536 if page == 1 else page)
    return f"it has been cut short, to {size:,} of {whole:,} bytes" if size < whole else None


def read_only(file: Path, with_journal: bool = True) -> sqlite3.Connection:
    """It never moves the journal into the file, nor deletes it."""
    address = f"{file.absolute().as_uri()}?mode=ro{'' if with_journal else '&immutable=1'}"
    return sqlite3.connect(address, uri=True, timeout=limits.DATABASE_WAIT, check_same_thread=False)


def examine(file: Path, had_entries: bool, with_journal: bool = True, whole: bool = False) -> None:
    """Raises `Damaged`, or `Unavailable` if it cannot be written. This process must not have the database open.

    A large file is read through only if that is asked for, or if damage has been noted. It would delay each start.
    """
    mark = Path(f"{file}-damaged")
    if file.exists():
        for part in (file, beside(file, "-wal"), beside(file, "-shm")):
            # SQLite would open it to read only, and make the other two with the same permissions.
            if part.exists() and not (part.is_file() and os.access(part, os.R_OK | os.W_OK)):
                raise Unavailable(
                    f"Sayso cannot use its database {file}: {part.name} cannot be written. {_NOT_WRITABLE}"
                )
        try:
            cause = _fault(file, had_entries, with_journal and has_journal(file), whole or mark.exists())
        except (sqlite3.Error, OSError) as error:
            if not is_damage(error):
                raise Unavailable(f"Sayso cannot use its database {file}: {explain(error)}") from None
            cause = str(error)
        if cause:
            note(file)
            raise Damaged(file, cause)
    with suppress(OSError):
        mark.unlink()


def refuse_if_known(file: Path) -> None:
    """For a reader beside the service. Its connection could be the last to close, which writes to the file."""
    if not file.stat().st_size:
        raise Damaged(file, "it is empty")
    if Path(f"{file}-damaged").exists():
        examine(file, had_entries=True)


def _fault(file: Path, had_entries: bool, with_journal: bool, is_thorough: bool) -> str | None:
    with file.open("rb") as opened:
        header, size = opened.read(HEADER_BYTES), opened.seek(0, os.SEEK_END)
    if not size:  # SQLite would take it for a new database, and delete its journal.
        return "it is empty" if had_entries or has_journal(file) else None
    if not is_database(header):
        return "it is not a SQLite database"
    short = shortfall(header, size)
    if short and not with_journal:
        return short
    try:
        with closing(read_only(file, with_journal)) as connection:
            names = {name for (name,) in connection.execute("SELECT name FROM sqlite_master")}
            if names and "alembic_version" not in names:
                return "it is another program's database"
            if is_thorough or short or size <= _CHECKED_AT_EVERY_START:
                check = "integrity_check" if is_thorough else "quick_check"
                if connection.execute(f"PRAGMA {check}(1)").fetchone() != ("ok",):
                    return short or "SQLite finds broken pages in it"
    except UnicodeError:  # The error quotes a broken definition.
        return "SQLite cannot read its schema"
    except sqlite3.Error as error:
        if short and is_damage(error):
            return short
        raise
    return None


def log_size(file: Path) -> int | None:
    """As far as the file and the sound part of its journal reach."""
    with suppress(sqlite3.Error, TypeError), closing(read_only(file)) as connection:
        return int(connection.execute("SELECT log_size FROM head").fetchone()[0])
    return None
