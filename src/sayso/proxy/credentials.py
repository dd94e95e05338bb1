"""Keeps a server's credentials from the agent, should the server repeat them, as in an error."""

import json
import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import unquote

from sayso.core import jsontext
from sayso.core.errors import InvalidInput

_MASK = "***"
_SECRET_NAME = re.compile(
    r"(token|key|secret|passw|auth|credential|cookie)(?!.*[_-](file|path|dir|url|id)$)", re.IGNORECASE
)
_URL_PASSWORD = re.compile(r"://[^/\s:@]*:([^\s@]+)@")
_ASSIGNED = re.compile(r"([\w-]+)=([^\s&;]+)")
# Masking such a value would change answers that have nothing to do with it, and the agent might write those back.
_COULD_BE_A_WORD = re.compile(r".{0,7}|[A-Za-z]{8,15}", re.DOTALL)


def among(named: Iterable[tuple[str, str]]) -> list[str]:
    """From the names and values of variables and headers. The longest comes first."""
    found = set()
    for name, value in named:
        if _SECRET_NAME.search(name):
            found.add(value.rpartition(" ")[2])
        found |= {inner for key, inner in _ASSIGNED.findall(value) if _SECRET_NAME.search(key)}
        found |= {each for password in _URL_PASSWORD.findall(value) for each in (password, unquote(password))}
    return sorted((each for each in found if not _COULD_BE_A_WORD.fullmatch(each)), key=len, reverse=True)


def masked(line: bytes, secrets: list[str]) -> bytes:
    """Only inside strings, so that the line stays JSON."""
    spellings = (
        json.dumps(secret, ensure_ascii=is_ascii)[1:-1] for secret in secrets for is_ascii in (True, False)
    )
    if not any(each.encode() in line for text in spellings for each in (text, text.replace("/", "\\/"))):
        return line
    try:
        return jsontext.dump(_without(jsontext.parse_foreign(line), secrets)) + b"\n" * line.endswith(b"\n")
    except InvalidInput:
        return str(_without(line.decode(errors="replace"), secrets)).encode()


def _without(value: Any, secrets: list[str]) -> Any:
    if isinstance(value, dict):
        return {_without(key, secrets): _without(item, secrets) for key, item in value.items()}
    if isinstance(value, list):
        return [_without(item, secrets) for item in value]
    for secret in secrets if isinstance(value, str) else ():
        value = value.replace(secret, _MASK).replace(secret.replace("/", "\\/"), _MASK)
    return value
