"""Transactions, on SQLite or PostgreSQL. Driver errors become `Unavailable` here."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import sqlalchemy as sa
from sqlalchemy.exc import DBAPIError, IntegrityError, ProgrammingError
from sqlalchemy.exc import TimeoutError as PoolTimeout

from sayso.audit import merkle
from sayso.config.home import Home
from sayso.core import limits
from sayso.core.errors import Conflict, InvalidInput, Unavailable
from sayso.store import migrations, tables
from sayso.store.sqlite import Sqlite
from sayso.store.transaction import Row, Snapshot, Transaction

if TYPE_CHECKING:
    from sayso.store.postgres import Postgres

_VERSION = sa.select(sa.table("alembic_version", sa.column("version_num")))
_NEXT_REVISION = (
    tables.head.update()
    .values(revision=tables.head.c.revision + 1)
    .returning(*tables.head.c["revision", "log_size", "peaks"], _VERSION.scalar_subquery())
)
_NO_PRIVILEGE = "42501"


class Database:
    def __init__(self, place: Path | str) -> None:
        """A SQLite file, or the URL of a PostgreSQL database."""
        self._backend = Sqlite(place) if isinstance(place, Path) else _postgres(place)
        self.name = self._backend.name
        self.is_shared = not isinstance(place, Path)
        """Whether other nodes may be using it."""
        # Writers queue here: SQLite would make them sleep and retry, and on PostgreSQL they would fill the pool.
        self._writer = threading.Lock()
        self.generation = 0
        """Of the SQLite file, once it is followed."""
        self._on_outage: Callable[[], None] = lambda: None

    @classmethod
    def of(cls, home: Home) -> "Database":
        if home.uses_postgres and home.database_url is None:
            raise InvalidInput(
                f"The store of {home.path} is on PostgreSQL, so set SAYSO_DATABASE_URL. "
                f"To use SQLite in this home again, delete {home.postgres_note}."
            )
        return cls(home.database_url or home.database)

    def version(self) -> str | None:
        with self._connection(self._backend.begin_read) as connection:
            return migrations.version_of(connection)

    def check_version(self, snapshot: Snapshot) -> None:
        _check_version(snapshot.value(_VERSION))

    def migrate(self) -> None:
        is_current = self.version() == migrations.REVISIONS[-1]
        with self._connection(None) as connection:
            self._backend.prepare(connection)
        if not is_current:
            with self._alone() as connection:
                migrations.upgrade(connection)

    def follow(self, wake: Callable[[list[str] | None], None], on_outage: Callable[[], None]) -> None:
        """Pass on the topics of other nodes' transactions, and tell whenever the database fails."""
        self._on_outage = on_outage
        self.generation = self._backend.hold()
        self._backend.listen(wake, on_outage)

    def is_lost(self) -> bool:
        """Whether the files that `follow` found have left their place. Once they have, nothing here works again."""
        return self._backend.is_lost()

    def check_in_place(self) -> None:
        if self.is_lost():
            raise Unavailable(f"{self.name} was deleted, moved or replaced, so its service has stopped.")

    def close(self) -> None:
        self._backend.close()

    @contextmanager
    def read(self) -> Iterator[Snapshot]:
        with self._connection(self._backend.begin_read) as connection:
            yield Snapshot(connection)

    @contextmanager
    def write(self, clock: Callable[[], float]) -> Iterator[Transaction]:
        """Commits when the block ends, unless it raises. The time is read once the turn has come."""
        with self._turn_to_write() as connection:
            revision, log_size, peaks, version = connection.execute(_NEXT_REVISION).one()
            _check_version(version)
            transaction = Transaction(
                connection, clock(), revision, merkle.Frontier(log_size, merkle.split(peaks or b""))
            )
            yield transaction
            transaction.flush_log()
            self._backend.announce(connection, transaction.topics)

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
        with self._turn_to_write() as connection:
            ids = connection.scalars(due).all()
            take = table.update().where(table.c.id.in_(ids)).values(due_at=now + seconds).returning(table)
            return connection.execute(take).all() if ids else []

    @contextmanager
    def exporting(self) -> Iterator[sa.Connection]:
        """One moment of the store, for as long as a copy takes."""
        with self._connection(self._backend.begin_read) as connection:
            self._backend.allow_pauses(connection)
            if migrations.version_of(connection) != migrations.REVISIONS[-1]:
                raise Conflict(
                    f"{self.name} holds no store, or that of an older Sayso. "
                    "Use that Sayso, or let `sayso serve` bring the store up to date first."
                )
            yield connection

    @contextmanager
    def importing(self) -> Iterator[sa.Connection]:
        """An empty store, for this transaction alone."""
        with self._alone() as connection:
            if migrations.version_of(connection) and connection.scalar(sa.select(tables.head.c.log_size)):
                remedy = "Use a new database." if self.is_shared else "Move that file away first."
                raise Conflict(f"{self.name} holds a store already, and is left untouched. {remedy}")
            migrations.upgrade(connection)
            yield connection

    @contextmanager
    def _alone(self) -> Iterator[sa.Connection]:
        with self._connection(self._backend.begin_write) as connection:
            self._backend.take_alone(connection)
            yield connection

    @contextmanager
    def _turn_to_write(self) -> Iterator[sa.Connection]:
        if not self._writer.acquire(timeout=limits.DATABASE_STALL if self.is_shared else -1):
            raise self._unavailable("it is busy")
        try:
            with self._connection(self._backend.begin_write) as connection:
                yield connection
                self.check_in_place()
        finally:
            self._writer.release()
        self.check_in_place()  # Nothing may be done on the strength of a commit that nobody can find.

    @contextmanager
    def _connection(self, begin: str | None) -> Iterator[sa.Connection]:
        """Reads are committed too, since a rollback makes psycopg forget its prepared statements."""
        self.check_in_place()
        try:
            with self._backend.engine.connect() as connection:
                if begin:
                    connection.exec_driver_sql(begin)
                yield connection
                connection.commit()
        except PoolTimeout:
            raise self._unavailable("it is busy") from None
        except DBAPIError as error:
            is_a_bug = isinstance(error, IntegrityError | ProgrammingError)
            if is_a_bug and getattr(error.orig, "sqlstate", None) != _NO_PRIVILEGE:
                raise
            raise self._unavailable(error.orig) from None

    def _unavailable(self, cause: object) -> Unavailable:
        self._on_outage()
        return Unavailable(f"Sayso cannot use its database {self.name}: {self._backend.explain(cause)}")


def _check_version(version: str) -> None:
    if version != migrations.REVISIONS[-1]:
        raise Unavailable("A newer Sayso has upgraded the database. Upgrade this node too.")


def _postgres(url: str) -> "Postgres":
    try:
        from sayso.store.postgres import Postgres
    except ImportError:
        raise InvalidInput("PostgreSQL needs its driver. Install Sayso with the extra `postgres`.") from None
    return Postgres(url)
