"""Keeps secret fields, and their values wherever they recur, out of a notice."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import quote, unquote

from sayso.core import display, jsontext
from sayso.core.call import is_name
from sayso.core.jsontext import Object
from sayso.policy import rules

MASK = "⟨secret⟩"

_OBVIOUS = re.compile(
    r"pass_?(word|wd|phrase)|secret|credential|authorization|cookie|token(?!s|iz)"
    r"|(api|private|access|signing|encryption|ssh)_?key|connection_?string"
    r"|(^|_)(pass|pwd|pin|otp|cvv|cvc|auth|jwt|dsn)($|_)"
)
_WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|[^A-Za-z]+")
_URL_PASSWORD = re.compile(r"://[^/\s:@]{0,200}:([^/\s@]{1,200})@")
# NAME=value, `Name: value` and "name": "value", inside a text.
_ASSIGNED = re.compile(
    r"""(?<![\w-])([\w-]{1,64})["']? ?[=:] ?(?:["']([^"'\n]{1,2000})["']|((?:Bearer |Basic )?[^\s"'&;,=:]{1,2000}))"""
)
_MOST_VALUES = 200
_SHORT = 4


def masked(parts: list[Object], schema: Object, globs: rules.Globs) -> list[Object] | None:
    """None if they hold too many secrets to search for."""
    marked = _marked_in(schema)

    def is_secret(name: str) -> bool:
        return (
            name in marked
            or rules.matches(globs, name)
            or bool(_OBVIOUS.search(_WORD_BREAK.sub("_", name).lower()))
        )

    found: set[str] = set()
    without_fields = _mask_fields(parts, is_secret, found)
    if len(found) > _MOST_VALUES:
        return None
    result: list[Object] = _mask_values(without_fields, _any_of(found)) if found else without_fields
    return result


def _mask_fields(value: Any, is_secret: Callable[[str], bool], found: set[str]) -> Any:
    if isinstance(value, list):
        if (
            len(value) == 2
            and all(isinstance(item, str) for item in value)
            and is_name(value[0])
            and is_secret(value[0])
        ):
            found.add(value[1] or MASK)
        return [_mask_fields(item, is_secret, found) for item in value]
    if isinstance(value, str):
        found.update(_URL_PASSWORD.findall(value))
        found.update(quoted or bare for name, quoted, bare in _ASSIGNED.findall(value) if is_secret(name))
    if not isinstance(value, dict):
        return value
    # Headers and variables often come as {"name": "API_KEY", "value": ...}.
    labels = [label for key, label in value.items() if key.lower().endswith(("name", "key"))]
    is_secret_pair = any(isinstance(label, str) and is_secret(label) for label in labels)
    result = {}
    for name, item in value.items():
        if is_secret(name) or (is_secret_pair and name.lower().endswith("value")):
            found.update(text for _, leaf in jsontext.walk(item) if (text := _text_of(leaf)))
            result[name] = MASK
        else:
            result[name] = _mask_fields(item, is_secret, found)
    return result


def _mask_values(value: Any, secrets: re.Pattern[str]) -> Any:
    if isinstance(value, list):
        return [_mask_values(item, secrets) for item in value]
    if isinstance(value, dict):
        return {secrets.sub(MASK, name): _mask_values(item, secrets) for name, item in value.items()}
    text = _text_of(value)
    return secrets.sub(MASK, text) if text != MASK and secrets.search(text) else value


def _text_of(leaf: Any) -> str:
    return "" if isinstance(leaf, dict | list | bool | None) else display.as_text(leaf)


def _any_of(values: set[str]) -> re.Pattern[str]:
    """Also as a URL or JSON would spell them. A very short value counts only as a word of its own."""
    bare = values | {re.sub(r"(?i)^(bearer|basic) +(?=\S)", "", value) for value in values}
    spellings = {each for value in bare for each in (value, quote(value, safe=""), json.dumps(value)[1:-1])}
    return re.compile(
        "|".join(
            re.escape(each) if len(each) >= _SHORT else rf"(?<!\w){re.escape(each)}(?!\w)"
            for each in sorted(spellings, key=len, reverse=True)
        )
    )


def _marked_in(schema: Object) -> set[str]:
    """The names of properties that the schema marks as secret anywhere."""
    parts = dict(jsontext.walk(schema))
    by_pointer = {
        "".join(f"/{str(step).replace('~', '~0').replace('/', '~1')}" for step in path): part
        for path, part in parts.items()
        if isinstance(part, dict)
    }
    return {
        str(path[-1])
        for path, part in parts.items()
        if path[-2:-1] == ("properties",)
        and any(
            each.get("writeOnly") is True or each.get("format") == "password"
            for each in _applying(part, by_pointer)
        )
    }


def _applying(schema: Any, by_pointer: Object) -> Iterator[Object]:
    """A property's schema and all that it refers to, short of the properties that have names of their own."""
    waiting, seen = [schema], set()
    while waiting:
        if id(part := waiting.pop()) in seen:
            continue
        seen.add(id(part))
        if isinstance(part, list):
            waiting += part
        elif isinstance(part, dict):
            yield part
            waiting += [inner for keyword, inner in part.items() if keyword != "properties"]
            if isinstance(reference := part.get("$ref"), str):
                waiting.append(by_pointer.get(unquote(reference.removeprefix("#"))))
