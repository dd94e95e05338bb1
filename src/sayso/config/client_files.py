"""Reads the JSON and TOML files of MCP clients, for the installer and the hooks."""

# ruff: noqa: PTH114, PTH116, PTH122, PTH123 - a hook has no time to import pathlib

import os
import stat
from contextlib import suppress

import jiter

from sayso.core import limits
from sayso.core.errors import InvalidInput
from sayso.core.hints import Any
from sayso.core.jsontext import Object

File = str | os.PathLike[str]

_LARGEST = 256 * limits.MIB


class Unreadable(InvalidInput):
    def __init__(self, path: File, cause: object) -> None:
        super().__init__(f"{path} is left as it is: {cause}. Fix that, and run this again.")


def load(path: File) -> Object:
    """Empty if there is no such file."""
    return parse(path, read(path))


def read(path: File) -> bytes | None:
    """None if there is no such file."""
    try:
        found = os.stat(path)
        if not stat.S_ISREG(found.st_mode) or found.st_size > _LARGEST:
            raise Unreadable(path, "it is no ordinary file, or is too large")
        with open(path, "rb") as file:
            return file.read()
    except (FileNotFoundError, NotADirectoryError):
        if os.path.islink(path):
            raise Unreadable(path, "it is a link to a file that does not exist") from None
        return None
    except OSError as error:
        raise Unreadable(path, f"it cannot be read ({error.strerror})") from None


def decode(path: File, content: bytes | None) -> str:
    try:
        text = (content or b"").decode().removeprefix("\ufeff")
    except UnicodeDecodeError:
        raise Unreadable(path, "it is not UTF-8") from None
    return text.replace("\r\n", "\n") if has_crlf(content) else text


def has_crlf(content: bytes | None) -> bool:
    """Whether every line ends as on Windows."""
    return content is not None and 0 < content.count(b"\r\n") == content.count(b"\n")


def parse(path: File, content: bytes | None) -> Object:
    text = decode(path, content)
    try:
        value = _parse_toml(text) if os.path.splitext(path)[1] == ".toml" else _parse_json(text)
    except InvalidInput as error:
        raise Unreadable(path, error) from None
    if not isinstance(value, dict):
        raise Unreadable(path, "it holds no object")
    return value


def _parse_json(text: str) -> Any:
    if not text:
        return {}
    # A hook may read megabytes of plain JSON at each call, and jiter is many times faster at that.
    with suppress(ValueError):
        return jiter.from_json(text.encode(), allow_inf_nan=False, catch_duplicate_keys=True)
    from sayso.config import jsonc

    return jsonc.parse(text)


def _parse_toml(text: str) -> Object:
    import tomllib

    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"it is not valid TOML: {error}") from None
