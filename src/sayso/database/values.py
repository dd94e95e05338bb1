"""Values between JSON and an engine. What JSON or its readers would round becomes text."""

import base64
import binascii
import math
import re
import time
from datetime import UTC, datetime
from typing import Any

from sayso.core import jsontext
from sayso.core.errors import InvalidInput

_MOMENT = re.compile(r"(\d{4}-\d\d-\d\d)(?:[ T]\d\d:\d\d:\d\d[\d.:+Z-]*)?|\b(\d{10})(?:\d{3}|\.\d+)?\b")
_PRESENT = 2 * 24 * 3600  # A date can be that of another zone.
_EXACT_IN_A_DOUBLE = 2**53


def of_parameter(value: Any) -> Any:
    """None, a bool, an int, a `Number` as it was written, text, bytes, a list, or JSON as a dict."""
    if isinstance(value, dict) and list(value) == ["base64"]:
        try:
            return base64.b64decode(value["base64"], validate=True)
        except (binascii.Error, TypeError, ValueError):
            raise InvalidInput('A parameter {"base64": ...} must hold bytes in base64.') from None
    return value


def json_text(value: Any) -> str:
    return jsontext.dump(value).decode()


def as_json(value: Any) -> Any:
    if isinstance(value, bytes):
        return {"base64": base64.b64encode(value).decode()}
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    return str(value) if isinstance(value, int) and abs(value) > _EXACT_IN_A_DOUBLE else value


def of_json_text(text: str) -> Any:
    """What strict JSON cannot hold, such as a key that occurs twice, stays text."""
    try:
        value = jsontext.parse(text.encode())
    except InvalidInput:
        return text
    return value if jsontext.depth(value) < 100 else text


def as_cell(value: Any) -> str | None:
    if isinstance(value, bytes):
        return f"\\x{value.hex()}"
    return None if value is None else str(value)


def without_the_present(cell: str, by_day: bool = True) -> str:
    """What is left of a value if the clock is taken out. `by_day` allows for the present plus an interval."""

    def rest(found: re.Match[str]) -> str:
        try:
            moment = int(found[2] or datetime.fromisoformat(found[1]).replace(tzinfo=UTC).timestamp())
        except ValueError:
            return found[0]
        return "" if abs(moment - time.time()) < _PRESENT else (by_day and found[1]) or found[0]

    return _MOMENT.sub(rest, cell)
