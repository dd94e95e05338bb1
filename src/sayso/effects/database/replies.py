"""Rows and counts in the answers of other parties' SQL servers."""

import ast
import re
from contextlib import suppress
from typing import Any

from sayso.core import display, jsontext
from sayso.core.errors import InvalidInput
from sayso.core.jsontext import Object
from sayso.effects.plans import NoPreview, Reply

_COUNT_KEY = re.compile(r"affected_?rows|rows_?affected|(row_?)?count|changes", re.IGNORECASE)
_COUNT_IN_WORDS = re.compile(
    r"(?:^(?:UPDATE|DELETE|INSERT 0)|affected rows:|rows affected:) ([0-9]{1,15})\b"
    r"|\b([0-9]{1,15}) rows? (?:affected|changed)",
    re.IGNORECASE | re.MULTILINE,
)


def counts_in(reply: Reply) -> list[int]:
    """Of a query that gives one row, with the columns n, n1, n2 and so on."""
    try:
        (row,) = rows_in(reply)
        by_name = {name.lower(): int(str(value)) for name, value in row.items()}
        return (
            list(by_name.values()) if len(row) == 1 else [by_name[f"n{at or ''}"] for at in range(len(row))]
        )
    except (ValueError, KeyError):
        raise NoPreview("The server's answer holds no count that Sayso can read.") from None


def rows_if_any(reply: Reply | None) -> list[Object]:
    with suppress(NoPreview):
        return rows_in(reply) if reply else []
    return []


def rows_in(reply: Reply) -> list[Object]:
    """Servers answer with JSON, or with Python's own notation, and wrap the rows in their own ways."""
    value = _data_in(reply.require().text)
    named = (part for path, part in jsontext.walk(value) if path[-1:] == ("rows",))
    rows = value if isinstance(value, list) else next(named, None)
    if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
        raise NoPreview("The server's answer holds no rows that Sayso can read.")
    return rows


def reported_count(text: str) -> int | None:
    """How many rows the server says that a write has changed, if it says so."""
    try:
        found = [
            int(value)
            for path, value in jsontext.walk(_data_in(text))
            if path and "rows" not in path and _COUNT_KEY.fullmatch(str(path[-1])) and str(value).isdecimal()
        ]
    except NoPreview:
        found = [int(each[1] or each[2]) for each in _COUNT_IN_WORDS.finditer(text)]
    return max(found, default=None)


def _data_in(text: str) -> Any:
    try:
        return jsontext.parse(text.encode())
    except InvalidInput:
        try:
            return jsontext.parse(jsontext.dump(_value_of(ast.parse(text.strip(), mode="eval").body)))
        except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError, InvalidInput):
            raise NoPreview(f"The server answered: {display.shortened(text, 300)}") from None


def _value_of(node: ast.expr) -> Any:
    """Python's notation as JSON. What JSON lacks, such as `Decimal('1.50')` or a date, becomes text."""
    match node:
        case ast.List(items) | ast.Tuple(items):
            return list(map(_value_of, items))
        case ast.Dict(keys, values):
            return {
                str(key and _value_of(key)): _value_of(each) for key, each in zip(keys, values, strict=True)
            }
        case ast.Constant(bytes(value)):
            return value.hex()
        case ast.Constant() | ast.UnaryOp(ast.USub(), ast.Constant()):
            return ast.literal_eval(node)
        case ast.Call(args=[ast.Constant(str(value))], keywords=[]):
            return value
    return ast.unparse(node)
