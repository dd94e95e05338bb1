"""Parses JSON with comments and trailing commas, as editors write it."""

import json
import re
from typing import Any

from sayso.core.errors import InvalidInput

# A string or a comment that never ends is skipped whole. Searching on inside it would take quadratic time.
_STRING = r'"[^"\\]*+(?>\\.[^"\\]*+)*+"?'
COMMENT = re.compile(rf"{_STRING}|(//[^\r\n]*|/\*[\s\S]*?\*/)|/\*[\s\S]*")
_TRAILING_COMMA = re.compile(rf"{_STRING}|(,)(?=\s*[]}}])")


def parse(text: str) -> Any:
    strict = without_trailing_commas(without_comments(text))
    try:
        return json.loads(strict, object_pairs_hook=_unique, parse_constant=_refuse) if strict.strip() else {}
    except json.JSONDecodeError as error:
        line = text.count("\n", 0, error.pos) + 1
        raise InvalidInput(f"it is not valid JSON at line {line}: {error.msg.removesuffix(' at')}") from None
    except (RecursionError, ValueError):
        raise InvalidInput("it is nested too deeply, or holds a number that is too long") from None


def without_comments(text: str) -> str:
    return _blanked(COMMENT, text)


def without_trailing_commas(text: str) -> str:
    return _blanked(_TRAILING_COMMA, text)


def _blanked(pattern: re.Pattern[str], text: str) -> str:
    """Puts spaces in place of each match, so that every position stays as it was."""
    return pattern.sub(lambda found: " " * len(found[1]) if found[1] else found[0], text)


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for key, value in pairs:
        if key in members:
            raise InvalidInput(f"the key {key[:60]!r} occurs twice in one object")
        members[key] = value
    return members


def _refuse(word: str) -> None:
    raise InvalidInput(f"it holds {word}, which JSON does not have")
