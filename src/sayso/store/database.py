"""Connections and transactions. Driver errors become `Unavailable` here."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.exc import DBAPIError, IntegrityError, ProgrammingError

from sayso.core.errors import Unavailable
from sayso.store import migrations, tables
from sayso.store.transaction import Row, Snapshot, Transaction

_NEXT_REVISION = (
    tables.head.update()
    .values(revision=tables.head.c.revision + 1)
    .returning(tables.head.c.revision, tables.head.c.log_size)
)


class Database:
    def __init__(self, file: Path) -> None:
        self._name = str(file)
        # Parameters hold arguments and results, which must not reach an error message.
        self._engine = sa.create_engine(
            sa.URL.create("sqlite", database=str(file)), hide_parameters=True, max_overflow=-1
        )
        sa.event.listen(self._engine, "connect", _configure_sqlite)
        # SQLite makes a second writer sleep and retry; a lock hands over at once.
        self._writer = threading.Lock()

    def migrate(self) -> None:
        with self._connection("BEGIN IMMEDIATE") as connection:
            migrations.upgrade(connection)
            connection.commit()

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def read(self) -> Iterator[Snapshot]:
        with self._connection("BEGIN") as connection:
            yield Snapshot(connection)

    @contextmanager
    def write(self, clock: Callable[[], float]) -> Iterator[Transaction]:
        """Commits when the block ends, unless it raises. The time is read once the turn has come."""
        with self._writer, self._connection("BEGIN IMMEDIATE") as connection:
            revision, log_size = connection.execute(_NEXT_REVISION).one()
            transaction = Transaction(connection, clock(), revision, log_size)
            yield transaction
            transaction.flush_log()
            connection.commit()

    def lease(
        self, table: sa.Table, *conditions: sa.ColumnElement[bool], now: float, seconds: float, limit: int
    ) -> Sequence[Row]:
        """Take rows that are due, by putting their `due_at` off. No two nodes get one row, and none waits."""
        due = (
            sa.select(table.c.id)
            .where(table.c.due_at <= now, *conditions)
            .order_by(table.c.due_at)
            .limit(limit)
            .with_for_update(skip_locked=True)
        )
        with self._writer, self._connection("BEGIN IMMEDIATE") as connection:
            ids = connection.scalars(due).all()
            take = table.update().where(table.c.id.in_(ids)).values(due_at=now + seconds).returning(table)
            rows = connection.execute(take).all() if ids else []
            connection.commit()
            return rows

    @contextmanager
    def _connection(self, begin: str) -> Iterator[sa.Connection]:
        try:
            with self._engine.connect() as connection:
                connection.exec_driver_sql(begin)
                yield connection
        except (IntegrityError, ProgrammingError):
            raise
        except DBAPIError as error:
            raise Unavailable(
                f"Sayso cannot use its database {self._name}: {error.orig}. "
                "Check that the disk has room and that the file can be written."
            ) from None


def _configure_sqlite(connection: Any, _record: Any) -> None:
    connection.isolation_level = None  # `Database` begins transactions itself
    # With less than FULL, a power cut could revive an approval that was already used.
    for pragma in ("busy_timeout=5000", "journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON"):
        connection.execute(f"PRAGMA {pragma}")
