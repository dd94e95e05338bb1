"""Runs prepared statements through psycopg's wrapper of libpq. Its cursors take four times the CPU for each."""

import itertools
import re
from functools import cached_property
from typing import Any

import psycopg
from psycopg.adapt import PyFormat, Transformer
from psycopg.pq import ExecStatus
from psycopg.pq.abc import PGresult

from sayso.store.sql import Row

_MOST_PREPARED = 300
_MOST_VALUES = 100  # A statement with more inserts many rows, and seldom as many again.


class Session(psycopg.Connection[Any]):
    """Connect with `prepare_threshold=None`, or psycopg deallocates every statement at a rollback."""

    @cached_property
    def _names(self) -> dict[object, bytes]:
        return {}

    @cached_property
    def _adapter(self) -> psycopg.abc.Transformer:
        return Transformer(self)

    def run(self, text: str, values: list[Any]) -> list[Row]:
        adapter, connection = self._adapter, self.pgconn
        parameters: Any = adapter.dump_sequence(values, [PyFormat.AUTO] * len(values))
        name = self._names.get(key := (text, adapter.types))
        if name is None and len(values) <= _MOST_VALUES and len(self._names) < _MOST_PREPARED:
            name = b"s%d" % len(self._names)
            self._checked(connection.prepare(name, _numbered(text), adapter.types))
            self._names[key] = name
        if name:
            result = connection.exec_prepared(name, parameters, adapter.formats)
        else:
            result = connection.exec_params(_numbered(text), parameters, adapter.types, adapter.formats)
        if not self._checked(result).ntuples:
            return []
        adapter.set_pgresult(result)
        rows = adapter.load_rows(0, result.ntuples, tuple)
        adapter.set_pgresult(None)
        return rows

    def _checked(self, result: PGresult) -> PGresult:
        if result.status not in (ExecStatus.COMMAND_OK, ExecStatus.TUPLES_OK):
            error = psycopg.errors.error_from_result(result)
            raise error if error.sqlstate else psycopg.OperationalError(str(error))
        return result


def _numbered(text: str) -> bytes:
    numbers = itertools.count(1)
    return re.sub("%s", lambda _: f"${next(numbers)}", text).encode()
