"""Rewrites TOML only where its value differs, and so keeps its comments and layout."""

import tomllib
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import Array, Comment, Table, Whitespace

from sayso.core.errors import InvalidInput


def rewrite(text: str, value: Any) -> str:
    try:
        document = tomlkit.parse(text)
        _update(document, tomllib.loads(text), value)
        return document.as_string()
    except (TOMLKitError, ValueError):
        raise InvalidInput("its layout is one that Sayso cannot edit") from None


def _update(table: Any, old: dict[str, Any], new: dict[str, Any]) -> None:
    # The blank lines and comments at a table's end lead up to the next one, so new keys go before them.
    body, ending = table.value.body if isinstance(table, Table) else [], []
    while body and isinstance(body[-1][1], Comment | Whitespace):
        ending.append(body.pop())
    _update_members(table, old, new)
    body.extend(reversed(ending))


def _update_members(table: Any, old: dict[str, Any], new: dict[str, Any]) -> None:
    for key in [key for key in old if key not in new]:
        comment = getattr(getattr(table[key], "trivia", None), "comment", "")
        del table[key]
        if comment and isinstance(table, Table):
            table.add(tomlkit.comment(comment.lstrip("# ")))
    for key, value in new.items():
        if key in old and old[key] == value:
            continue
        if isinstance(value, dict) and isinstance(old.get(key), dict):
            _update(table[key], old[key], value)
        elif isinstance(value, list) and isinstance(table.get(key), Array):
            _update_array(table[key], old[key], value)
        elif isinstance(value, dict) and not isinstance(table, tomlkit.TOMLDocument):
            inline = tomlkit.inline_table()
            inline.update(value)
            table[key] = inline
        else:
            table[key] = value


def _update_array(array: Array, old: list[Any], new: list[Any]) -> None:
    """Words come and go at the front, so the comments on the others stay beside them."""
    more = len(new) - len(old)
    for place in range(more):
        array.insert(place, new[place])
    for _ in range(-more):
        del array[0]
    for place, item in enumerate(new):
        if array[place] != item:
            array[place] = item
