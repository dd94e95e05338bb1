"""Connections to a SQLite file, which one service has to itself."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import sqlalchemy as sa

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

    def close(self) -> None:
        self.engine.dispose()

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


def _configure(connection: Any, _record: Any) -> None:
    connection.isolation_level = None  # `Database` begins transactions itself
    # With less than FULL, a power cut could revive an approval that was already used.
    # Without secure_delete, erased content would stay in the file's free pages.
    for pragma in (
        f"busy_timeout={limits.DATABASE_WAIT * 1000}",
        "synchronous=FULL",
        "foreign_keys=ON",
        "secure_delete=ON",
    ):
        connection.execute(f"PRAGMA {pragma}")
