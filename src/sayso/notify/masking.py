"""Keeps secret fields, and their values wherever they recur, out of a notice."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import quote, quote_plus, unquote

from sayso.core import display, jsontext, limits, redaction
from sayso.core.call import is_name
from sayso.core.errors import InvalidInput
from sayso.core.jsontext import Object
from sayso.policy import rules

MASK = "⟨secret⟩"

_MOST_VALUES = 200
_SHORT = 4
# A guess such as `pin=1` or `TOKEN=rm` must not hide every other 1 or rm. Three digits can be a card's code.
_TOO_COMMON = re.compile(r"(?s)(?!\d{3}).{,3}")
# Headers, variables and a form's fields often come as {"name": "API_KEY", "value": ...}.
_PAIRS = (
    (("name", "key", "header", "field"), "value"),
    (("name", "key", "header"), "values"),
    (("element",), "text"),
)
_DEEPEST_IN_TEXT = 2  # JSON in a string in JSON in a string
# In such a field, `NAME=a b` is one value, and not a variable before a command.
_HOLDS_A_VARIABLE = re.compile("(?i)^env|variable|^content")
_PROGRAMS = ("command", "cmd", "program", "executable")
_PROGRAM_CHARS = 100


def masked(parts: list[Object], schema: Object, globs: rules.Globs) -> list[Object] | None:
    """None if they hold too many secrets to search for."""
    marked = _marked_in(schema)

    search = _Search(lambda name: name in marked or rules.matches(globs, name))
    without_fields = search.masked(parts)
    if len(search.marked | search.guessed) > _MOST_VALUES:
        return None
    guesses = {each for each in _spellings(search.guessed) if not _TOO_COMMON.fullmatch(each)}
    result: list[Object] = _without(without_fields, sorted(_spellings(search.marked) | guesses, key=len))
    return result


class _Search:
    """Masks each secret where its name or its form gives it away, and collects it."""

    def __init__(self, is_marked: Callable[[str], bool]) -> None:
        self._is_marked = is_marked
        self._depth_in_text = 0
        self.marked: set[str] = set()
        """The values of fields that the policy or the schema names."""
        self.guessed: set[str] = set()

    def _is_secret(self, name: str, value: Any) -> bool:
        if self._is_marked(name):
            return True
        could_be_one = not (isinstance(value, bool | None) or value in ("", [], {}))
        return could_be_one and redaction.is_secret_name(
            name, _text_of(value), include_ambiguous=name.isupper()
        )

    def masked(self, value: Any, program: str = "") -> Any:
        if isinstance(value, dict):
            return self._object(value)
        if isinstance(value, list):
            return self._list(value, program)
        return self._text(value, redaction.in_text(value)) if isinstance(value, str) else value

    def _object(self, value: Object) -> Object:
        labels = [
            (label, ending)
            for key, label in value.items()
            for keys, ending in _PAIRS
            if key.lower().endswith(keys) and isinstance(label, str)
        ]
        label_of = {ending: label for label, ending in labels if self._is_secret(label, MASK)}
        program = next((value[key] for key in _PROGRAMS if isinstance(value.get(key), str)), "")
        result = {}
        for key, item in value.items():
            names = [key, *(label for ending, label in label_of.items() if key.lower().endswith(ending))]
            name = next((each for each in names if self._is_secret(each, item)), None)
            result[self.masked(key)] = (
                self._field(key, item, program[-_PROGRAM_CHARS:]) if name is None else self._whole(name, item)
            )
        return result

    def _field(self, name: str, value: Any, program: str) -> Any:
        if isinstance(value, str) and "\n" not in value and _HOLDS_A_VARIABLE.search(name):
            return self._text(value, redaction.in_words([value])[0])
        return self.masked(value, program)

    def _list(self, items: list[Any], program: str) -> list[Any]:
        """It may be a command's words, or names and values in turn."""
        words = [_text_of(item) for item in items]
        _, *spans = redaction.in_words([program, *words])
        result = []
        for place, item in enumerate(items):
            name = words[place - 1] if place % 2 else ""
            if is_name(name) and (len(items) == 2 or name[0].isupper()) and self._is_secret(name, item):
                result.append(self._whole(name, item))
            elif isinstance(item, str) or spans[place]:
                result.append(self._text(words[place], spans[place]))
            else:
                result.append(self.masked(item))
        return result

    def _whole(self, name: str, value: Any) -> Any:
        found = self.marked if self._is_marked(name) else self.guessed
        found.update(text for _, leaf in jsontext.walk(value) if (text := _text_of(leaf)))
        return MASK

    def _text(self, text: str, spans: list[redaction.Span]) -> str:
        self.guessed.update(text[start:end] for start, end in spans)
        if self._depth_in_text < _DEEPEST_IN_TEXT and (inner := _json_in(text)):
            self._depth_in_text += 1
            shown = self.masked(inner)  # It can have fields that the policy or the schema names.
            self._depth_in_text -= 1
            if shown != inner:
                return json.dumps(shown, ensure_ascii=False, separators=(",", ":"))
        return redaction.replaced(text, spans, MASK)


def _json_in(text: str) -> Any:
    with suppress(InvalidInput):
        if text.lstrip().startswith(("{", "[")):
            value = jsontext.parse_foreign(text.encode(errors="replace"))
            return value if jsontext.depth(value) <= limits.ARGUMENTS_DEPTH else None
    return None


def _without(value: Any, secrets: list[str]) -> Any:
    if isinstance(value, list):
        return [_without(item, secrets) for item in value]
    if isinstance(value, dict):
        return {_without(name, secrets): _without(item, secrets) for name, item in value.items()}
    text = _text_of(value)
    parts = [redaction.replaced(part, _places(part, secrets), MASK) for part in text.split(MASK)]
    return value if MASK.join(parts) == text else MASK.join(parts)


def _places(text: str, secrets: list[str]) -> Iterator[redaction.Span]:
    """`secrets` are sorted by length. A very short one counts only as a word of its own."""
    for secret in secrets:
        if len(secret) > len(text):
            return
        start = text.find(secret)
        while start >= 0:
            end = start + len(secret)
            if len(secret) >= _SHORT or not (
                text[start - 1 : start].isalnum() or text[end : end + 1].isalnum()
            ):
                yield start, end
            start = text.find(secret, end)


def _text_of(leaf: Any) -> str:
    return "" if isinstance(leaf, dict | list | bool | None) else display.as_text(leaf)


def _spellings(values: set[str]) -> set[str]:
    """Also without a header's scheme or a cookie's name, and as a URL or JSON would spell them."""
    bare = values | {re.sub(r"(?i)^(bearer|basic|token) +|^\w+=(?=[^=]{8})", "", value) for value in values}
    spellings = {
        each
        for value in bare
        for each in (
            *(value, unquote(value), json.dumps(value)[1:-1], json.dumps(value, ensure_ascii=False)[1:-1]),
            *(encode(value, safe="", errors="replace") for encode in (quote, quote_plus)),
        )
    }
    return set(filter(str.strip, spellings))


def _marked_in(schema: Object) -> set[str]:
    """The names of properties that the schema marks as secret anywhere."""
    parts: dict[int, Any] = {}
    used_by: dict[int, list[Any]] = {}
    properties = []
    for path, part in jsontext.walk(schema):
        if isinstance(part, dict | list):
            parts[id(part)] = part
            for inner in _applying(part, schema):
                used_by.setdefault(id(inner), []).append(part)
            if path[-2:-1] == ("properties",):
                properties.append((str(path[-1]), id(part)))
    # From the marks outwards, so that a part that many properties share is looked at once.
    waiting = [part for part in parts.values() if isinstance(part, dict) and _is_mark(part)]
    secret = set()
    while waiting:
        if id(part := waiting.pop()) not in secret:
            secret.add(id(part))
            waiting += used_by.get(id(part), ())
    return {name for name, part in properties if part in secret}


def _is_mark(part: Object) -> bool:
    return part.get("writeOnly") is True or part.get("format") == "password"


def _applying(part: Object | list[Any], root: Object) -> list[Any]:
    """What a part of a schema holds or refers to, short of the properties that have names of their own."""
    if isinstance(part, list):
        found = part
    else:
        found = [inner for keyword, inner in part.items() if keyword != "properties"]
        if isinstance(reference := part.get("$ref"), str):
            found.append(_pointed_at(unquote(reference.removeprefix("#")), root))
    return [each for each in found if isinstance(each, dict | list)]


def _pointed_at(pointer: str, part: Any) -> Any:
    start, *steps = pointer.split("/")
    try:
        for step in steps:
            part = part[int(step) if isinstance(part, list) else step.replace("~1", "/").replace("~0", "~")]
    except (LookupError, TypeError, ValueError):
        return None
    return None if start else part
