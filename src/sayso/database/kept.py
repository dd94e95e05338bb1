"""The rows that a write keeps for its undo, as the text that the service stores."""

import base64
import json
import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from sayso.core import jsontext, limits
from sayso.database.changes import Pair, TableChange, batches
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
    packed = _compressed(_text_of(changes))
    return None if packed is None else base64.b64encode(packed).decode()


def _text_of(changes: Sequence[TableChange]) -> Iterator[bytes]:
    """The JSON of `[_FORMAT, [Kept, ...]]`, a little at a time."""
    yield b"[%d,[" % _FORMAT
    for number, each in enumerate(changes):
        heading = jsontext.dump([each.table.path, columns_of(each.table), each.is_named])
        yield b"," * (number > 0) + heading[:-1] + b",["
        yield from _items(each.pairs or ())
        yield b"]]"
    yield b"]]"


def _items(items: Sequence[object]) -> Iterator[bytes]:
    for number, batch in enumerate(batches(items, 1000)):
        yield b"," * (number > 0) + jsontext.dump(batch)[1:-1]


def _compressed(parts: Iterable[bytes]) -> bytearray | None:
    """None as soon as its base64 would not fit."""
    compressor, packed, most = zlib.compressobj(1), bytearray(), limits.KEPT_BYTES // 4 * 3
    for part in parts:
        packed += compressor.compress(part)
        if len(packed) > most:
            return None
    packed += compressor.flush()
    return packed if len(packed) <= most else None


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
    return (
        _compressed(part for rows, times in sizes for _ in range(times) for part in _items(rows)) is not None
    )
