"""Checks arguments that have no schema against the names and types that a condition expects.

In CEL `"500" == 500` is false, and no error. A server may convert the one to the other, or take `BCC` for
`bcc`.
"""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from sayso.core import display, jsontext, limits
from sayso.core.jsontext import Object, Path
from sayso.policy import schema
from sayso.policy.conditions import kind_of
from sayso.policy.steps import weight

_TEXT = r"""[rR]?(?:"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')"""
_LITERAL = rf"{_TEXT}|-?\d[\w.]*|(?:true|false|null)\b"
_FIELD = rf"[A-Za-z_]\w*(?:\.\w+\b(?!\s*\()|\[\s*(?:{_TEXT}|\d+)\s*\])*"
_TOKEN = re.compile(rf"//.*|(?P<literal>{_LITERAL})|[=!]=|in\b|(?P<field>{_FIELD})|[^\s(]")
_STEP = re.compile(rf"{_TEXT}|\w+")
_OTHER_VARIABLES = ("agent", "server", "tool", "sql", "preview", "now", "requester")
_REMEMBERED = 1024


class _Expected(NamedTuple):
    names: set[str]
    kinds: dict[tuple[str, ...], set[str]]
    """The expected types by field path, which starts with the variable. "*" stands for each item of a list."""


class Arguments:
    """Those of one call, for all conditions. `spend` is told of the steps that are about to be taken."""

    def __init__(self, arguments: Object, spend: Callable[[int], None]) -> None:
        self._arguments, self._spend = arguments, spend
        self._samples: dict[frozenset[int], list[tuple[Path, Any]]] = {}

    def mismatch(self, source: str) -> str | None:
        """The first argument whose spelling or type differs from what the condition expects, in words."""
        expected = _expected(source)
        positions = frozenset(
            int(name) for name in expected.names if name.isascii() and name.isdigit() and len(name) < 10
        )
        if positions not in self._samples:
            self._samples[positions] = self._sample(positions)
        self._spend(len(self._samples[positions]) * (2 + len(expected.kinds)))
        return _mismatch(expected, self._samples[positions])

    def _sample(self, positions: frozenset[int]) -> list[tuple[Path, Any]]:
        """The first value of each type at each place. A list's items share a place, but for those at `positions`."""
        self._spend(2 * weight(self._arguments, limits.CALL_STEPS))
        first: dict[tuple[Path, type], tuple[Path, Any]] = {}
        for path, value in jsontext.walk(self._arguments):
            place = tuple([step if type(step) is str or step in positions else -1 for step in path])
            first.setdefault((place, type(value)), (path, value))
        return list(first.values())


def _mismatch(expected: _Expected, values: list[tuple[Path, Any]]) -> str | None:
    names, kinds = expected
    folded = {name.casefold() for name in names}
    for path, value in values:
        key = path[-1] if path else None
        if isinstance(key, str) and key not in names and schema.folded(key) in folded:
            return f"{_named(path)} is not spelled as in the condition"
        wanted = {kind for field, each in kinds.items() if _refers_to(field, path, names) for kind in each}
        kind = kind_of(value)
        if wanted - {"null"} and kind not in wanted:
            return f"{_named(path)} is {kind}, and the condition expects {' or '.join(sorted(wanted))}"
    return None


def _named(path: Path) -> str:
    return display.shortened(jsontext.path_text(("args", *path)), 80)


def _refers_to(field: tuple[str, ...], path: Path, names: set[str]) -> bool:
    variable, *steps = field
    if variable != "args":
        # The variable of a macro such as `exists`. It can be an item of any list that the condition names.
        start = len(path) - len(steps)
        if start < 2 or not isinstance(path[start - 1], int) or path[start - 2] not in names:
            return False
        path = path[start:]
    return len(steps) == len(path) and all(
        step == str(actual) or (step == "*" and isinstance(actual, int))
        for step, actual in zip(steps, path, strict=True)
    )


@lru_cache(_REMEMBERED)
def _expected(source: str) -> _Expected:
    tokens = [token for token in _TOKEN.finditer(source) if not token[0].startswith("//")]
    expected = _Expected(set(), {})
    for index, token in enumerate(tokens):
        if token["field"] and not source.startswith("(", token.end()):
            expected.names.update(_steps(token[0])[1:])
        elif token[0] == "in" and index and tokens[index - 1]["literal"]:
            expected.names.update(_steps(tokens[index - 1][0]))
        if token[0] in ("==", "!=", "in") and 0 < index < len(tokens) - 1:
            for field, kind in _compared(tokens[index - 1], token[0], tokens[index + 1 : index + 3]):
                if field[0] not in _OTHER_VARIABLES:
                    expected.kinds.setdefault(field, set()).add(kind)
    return expected


def _compared(
    left: re.Match[str], sign: str, following: list[re.Match[str]]
) -> Iterator[tuple[tuple[str, ...], str]]:
    right, last = following[0], following[-1]
    # As in `3 == args.to.size()` and `3 == size(args.to)`.
    is_a_call = last[0] == "." or right.string.startswith("(", right.end())
    if sign != "in":
        if left["field"] and (right["literal"] or right[0] == "["):
            yield _steps(left[0]), _literal_kind(right[0])
        elif left["literal"] and right["field"] and not is_a_call:
            yield _steps(right[0]), _literal_kind(left[0])
    elif left["field"] and right[0] == "[" and last["literal"]:
        yield _steps(left[0]), _literal_kind(last[0])
    elif left["literal"] and right["field"] and not is_a_call:
        yield _steps(right[0]), "a list"
        yield _steps(right[0]), "an object"
        yield (*_steps(right[0]), "*"), _literal_kind(left[0])


def _steps(field: str) -> tuple[str, ...]:
    return tuple(step.strip("\"'") for step in _STEP.findall(field))


def _literal_kind(literal: str) -> str:
    words = {"true": "true or false", "false": "true or false", "null": "null", "[": "a list"}
    return words.get(literal, "text" if literal[-1] in "\"'" else "a number")
