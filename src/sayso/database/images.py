"""Images of rows for the engines that give a row as Python values."""

import json
from collections.abc import Sequence
from itertools import chain
from typing import Any

from pydantic_core import to_json

from sayso.database.changes import Image
from sayso.database.values import as_cell

_PLAIN = frozenset({int, str, type(None)})
_encode = json.JSONEncoder(
    ensure_ascii=False, separators=(",", ":"), default=lambda blob: [blob.hex()]
).encode


def of(values: Sequence[Any]) -> Image:
    is_plain = _PLAIN.issuperset(map(type, values))  # The quicker encoder loses bytes and infinities.
    return to_json(values).decode() if is_plain else _encode(values)


def of_each(rows: Sequence[Sequence[Any]]) -> list[Image]:
    """In one call of the encoder where that gives the same. A text can hold what stands between two rows."""
    if rows and _PLAIN.issuperset(map(type, chain.from_iterable(rows))):
        found = to_json(rows).decode()[1:-1].replace("],[", "]\n[").split("\n")
        if len(found) == len(rows):
            return found
    return list(map(of, rows))


def values_of(image: Image) -> list[Any]:
    return [bytes.fromhex(value[0]) if isinstance(value, list) else value for value in json.loads(image)]


def cells(image: Image) -> list[str | None]:
    return list(map(as_cell, values_of(image)))
