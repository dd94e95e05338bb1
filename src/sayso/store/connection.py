"""A connection from the pool, taken only when the first statement needs it."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Protocol

import sqlalchemy as sa

from sayso.core import limits
from sayso.store.sql import Dialect, Parameters, Row, Write, bound

_VALUES = re.compile(r"(?<=VALUES )\([^)]*\)")
_ROWS_AT_ONCE = 500


class Backend(Protocol):
    @property
    def engine(self) -> sa.Engine: ...

    dialect: Dialect
    driver: Any

    def run(self, connection: Any, text: str, values: list[Any]) -> list[Row]:
        """One statement, on the driver's own connection."""

    def joined(self, statements: list[tuple[str, list[Any]]]) -> list[tuple[str, list[Any]]]:
        """Writes, in as few statements as the database allows."""

    def is_broken(self, connection: Any) -> bool: ...


class Connection:
    def __init__(self, backend: Backend, begin: str | None) -> None:
        self._backend, self._begin = backend, begin
        self._pooled: sa.PoolProxiedConnection | None = None
        self._is_in_transaction = False

    def rows(self, sql: str, parameters: Parameters) -> list[Row]:
        return self.run(*bound(self._backend.dialect, sql, parameters))

    def write(self, writes: Sequence[Write]) -> None:
        for text, values in self._backend.joined([bound(self._backend.dialect, *each) for each in writes]):
            self.run(text, values)

    def write_many(self, sql: str, rows: Sequence[Parameters]) -> None:
        """`sql` is an INSERT whose parameters are all in its VALUES."""
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            batch = [bound(self._backend.dialect, sql, row) for row in rows[start : start + _ROWS_AT_ONCE]]
            text = _VALUES.sub(", ".join([r"\g<0>"] * len(batch)), batch[0][0])
            self.run(text, [value for _, values in batch for value in values])

    def commit(self) -> None:
        if self._is_in_transaction:
            self.run("COMMIT", [])
            self._is_in_transaction = False

    def close(self) -> None:
        if self._pooled is None:
            return
        if self._is_in_transaction:
            with suppress(self._backend.driver.Error):
                self._pooled.rollback()
        if self._backend.is_broken(self._pooled.driver_connection):
            self._pooled.invalidate()
        self._pooled.close()
        self._pooled, self._is_in_transaction = None, False

    def run(self, text: str, values: list[Any]) -> list[Row]:
        if self._pooled is not None:
            return self._backend.run(self._pooled.driver_connection, text, values)
        if self._begin is None:
            return self._open(text, values)
        self._open(self._begin, [])
        self._is_in_transaction = True
        return self.run(text, values)

    def _open(self, text: str, values: list[Any]) -> list[Row]:
        """The database may have restarted while a connection lay in the pool. The first statement finds that out."""
        attempts_left = limits.DATABASE_CONNECTIONS
        while True:
            self._pooled = self._backend.engine.raw_connection()
            try:
                return self.run(text, values)
            except self._backend.driver.Error:
                is_broken = self._backend.is_broken(self._pooled.driver_connection)
                self.close()
                if not (attempts_left and is_broken):
                    raise
                attempts_left -= 1
