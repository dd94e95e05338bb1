"""Copies a whole store into an empty one, whichever database each is on."""

import hashlib
import time
from collections.abc import Iterator, Sequence
from typing import Any

import sqlalchemy as sa

from sayso.core.errors import Conflict
from sayso.store import sequencer, tables
from sayso.store.database import Database

_BATCH_ROWS = 200
# A sequence is no table, so the copy's serial numbers go on from the largest that it holds.
_CATCH_UP = sa.text(
    "UPDATE head SET revision = (SELECT max(n) FROM (SELECT revision AS n FROM head "
    "UNION SELECT max(number) FROM requests UNION SELECT max(turn) FROM requests "
    "UNION SELECT max(id) FROM events) AS used)"
)


def copy(source: Database, target: Database) -> int:
    """All of one moment of `source`, or nothing. Returns the number of log entries."""
    with source.exporting() as reader, target.importing() as writer:
        # Migrations put a few rows into a new store.
        for table in reversed(tables.metadata.sorted_tables):
            if writer.scalar(sa.select(sa.exists().select_from(table))):
                writer.execute(table.delete())
        for table in tables.metadata.sorted_tables:
            _copy_table(reader, writer, table)
        if _log_digest(reader) != _log_digest(writer):
            raise Conflict(f"The log did not arrive intact in {target.name}, so nothing was kept there.")
        writer.execute(_CATCH_UP)
        if target.is_shared:
            writer.execute(sa.text("SELECT setval('serials', revision + 1, false) FROM head"))
    with target.write(
        time.time
    ) as transaction:  # Other nodes may have stored events since the source was drained.
        return sequencer.next_index(transaction)


def _copy_table(reader: sa.Connection, writer: sa.Connection, table: sa.Table) -> None:
    # A row can refer to a later row of its own table, so those columns are filled in afterwards.
    links = [column for column in table.c if any(key.references(table) for key in column.foreign_keys)]
    plain = [column for column in table.c if column not in set(links)]
    for rows in _batches(reader, sa.select(*plain).order_by(*table.primary_key)):
        writer.execute(table.insert(), [row._asdict() for row in rows])
    for link in links:
        keys = [column.label(f"key_{column.name}") for column in table.primary_key]
        fill = table.update().where(*(each == sa.bindparam(f"key_{each.name}") for each in table.primary_key))
        for rows in _batches(reader, sa.select(*keys, link).where(link.is_not(None))):
            writer.execute(fill, [row._asdict() for row in rows])


def _batches(connection: sa.Connection, query: sa.Executable) -> Iterator[Sequence[sa.Row[Any]]]:
    with connection.execute(query, execution_options={"yield_per": _BATCH_ROWS}) as result:
        yield from result.partitions()


def _log_digest(connection: sa.Connection) -> bytes:
    digest = hashlib.sha256()
    for rows in _batches(connection, sa.select(tables.entries.c.line).order_by(tables.entries.c.position)):
        digest.update(b"".join(row.line + b"\n" for row in rows))
    return digest.digest()
