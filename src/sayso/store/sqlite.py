"""Connections to a SQLite file, which one service has to itself."""

import sqlite3
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.pool import QueuePool

from sayso.core import limits


class Sqlite:
    begin_read = "BEGIN"
    begin_write = "BEGIN IMMEDIATE"

    def __init__(self, file: Path) -> None:
        self.name = str(file)
        # Parameters hold arguments and results, which must not reach an error message.
        self.engine = sa.create_engine(
            sa.URL.create("sqlite", database=str(file)), hide_parameters=True, max_overflow=-1
        )
        sa.event.listen(self.engine, "connect", _configure)
        self._anchor: sa.PoolProxiedConnection | None = None
        self._files: dict[Path, tuple[int, int] | None] = {}
        self._is_lost = False

    def hold(self) -> None:
        """Note which files are the store. SQLite deletes its log with its last connection, so one stays open."""
        self._anchor = self.engine.raw_connection()
        self._anchor.detach()
        self._anchor.cursor().execute("PRAGMA user_version").fetchall()
        file = Path(self.name)
        beside = [Path(f"{file.resolve()}{suffix}") for suffix in ("-wal", "-shm")]
        self._files = {path: _identity(path) for path in (file, *beside)}

    def is_lost(self) -> bool:
        """SQLite goes on with a file that was deleted, moved or replaced, which no other process can then find."""
        if any(_identity(path) != identity for path, identity in self._files.items()):
            self._is_lost = True
        return self._is_lost

    def close(self) -> None:
        anchor, self._anchor = self._anchor, None
        if anchor is not None and self.is_lost():
            self._let_transactions_end()
            # This saves what a deleted log held, and leaves no log to be applied to another database.
            with suppress(sqlite3.Error):
                anchor.cursor().execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
        self._files = {}
        self.engine.dispose()
        if anchor is not None:
            anchor.close()

    def _let_transactions_end(self) -> None:
        pool, deadline = self.engine.pool, time.monotonic() + limits.DATABASE_WAIT
        while isinstance(pool, QueuePool) and pool.checkedout() and time.monotonic() < deadline:
            time.sleep(0.01)

    def explain(self, error: object) -> str:
        return f"{error}. Check that the disk has room and that the file can be written."

    def prepare(self, connection: sa.Connection) -> None:
        """This writes to the file, so it waits until the file is known not to be a newer Sayso's."""
        connection.exec_driver_sql("PRAGMA journal_mode=WAL")

    def take_alone(self, connection: sa.Connection) -> None:
        """Every writer is alone already."""

    def allow_pauses(self, connection: sa.Connection) -> None:
        """SQLite ends no idle transaction."""

    def announce(self, connection: sa.Connection, topics: Iterable[str]) -> None:
        """There is no other node to tell."""

    def listen(self, wake: Callable[[list[str] | None], None], on_outage: Callable[[], None]) -> None:
        """There is no other node to hear."""


def _identity(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    # The database is empty only if someone has emptied it. Its log often is.
    return (status.st_dev, status.st_ino) if status.st_size or path.name.endswith("-wal") else None


def _configure(connection: Any, _record: Any) -> None:
    connection.isolation_level = None  # `Database` begins transactions itself
    # With less than FULL, a power cut could revive an approval that was already used.
    # On macOS that also takes the two `fullfsync` settings, as its fsync leaves data in the drive's cache.
    # Without secure_delete, erased content would stay in the file's free pages.
    for pragma in (
        f"busy_timeout={limits.DATABASE_WAIT * 1000}",
        "synchronous=FULL",
        "fullfsync=ON",
        "checkpoint_fullfsync=ON",
        "foreign_keys=ON",
        "secure_delete=ON",
    ):
        connection.execute(f"PRAGMA {pragma}")
