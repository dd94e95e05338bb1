"""The rows that a write keeps for its undo, as the text that the service stores."""

import base64
import json
import zlib
from collections.abc import Sequence
from typing import NamedTuple

from sayso.core import limits
from sayso.database.changes import Pair, TableChange
from sayso.database.tables import Path, Table

_FORMAT = 1


class Kept(NamedTuple):
    path: Path
    columns: list[str]
    is_named: bool
    pairs: list[Pair]


def columns_of(table: Table) -> list[str]:
    return [f"{column.name} {column.type}" for column in table.columns]


def pack(changes: Sequence[TableChange]) -> str | None:
    """None if they are too large."""
    tables = [
        Kept(each.table.path, columns_of(each.table), each.is_named, each.pairs or []) for each in changes
    ]
    text = base64.b64encode(zlib.compress(json.dumps([_FORMAT, tables]).encode(), 1)).decode()
    return text if len(text) <= limits.KEPT_BYTES else None


def unpack(text: str) -> list[Kept]:
    _, tables = json.loads(zlib.decompress(base64.b64decode(text)))
    return [
        Kept(tuple(path), columns, is_named, [(before, after) for before, after in pairs])
        for path, columns, is_named, pairs in tables
    ]


def will_fit(changes: Sequence[TableChange]) -> bool:
    """Before the write, when only the old rows are known. A row that is updated is kept twice."""
    sizes = [(each.old, 2 if each.updated else 1) for each in changes]
    if sum(sum(map(len, rows)) * times for rows, times in sizes) < limits.KEPT_BYTES // 8:
        return True
    packed = sum(len(zlib.compress(json.dumps(rows).encode(), 1)) * times for rows, times in sizes)
    return packed * 4 / 3 <= limits.KEPT_BYTES
