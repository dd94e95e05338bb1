"""Reads the JSON and TOML files of MCP clients, for the installer and the hooks."""

import stat
from pathlib import Path

from sayso.config import jsonc
from sayso.core import limits
from sayso.core.errors import InvalidInput
from sayso.core.jsontext import Object

_LARGEST = 256 * limits.MIB


class Unreadable(InvalidInput):
    def __init__(self, path: Path, cause: object) -> None:
        super().__init__(f"{path} is left as it is: {cause}. Fix that, and run this again.")


def load(path: Path) -> Object:
    """Empty if there is no such file."""
    return parse(path, read(path))


def read(path: Path) -> bytes | None:
    """None if there is no such file."""
    try:
        found = path.stat()
        if not stat.S_ISREG(found.st_mode) or found.st_size > _LARGEST:
            raise Unreadable(path, "it is no ordinary file, or is too large")
        return path.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        if path.is_symlink():
            raise Unreadable(path, "it is a link to a file that does not exist") from None
        return None
    except OSError as error:
        raise Unreadable(path, f"it cannot be read ({error.strerror})") from None


def decode(path: Path, content: bytes | None) -> str:
    try:
        text = (content or b"").decode("utf-8-sig")
    except UnicodeDecodeError:
        raise Unreadable(path, "it is not UTF-8") from None
    return text.replace("\r\n", "\n") if has_crlf(content) else text


def has_crlf(content: bytes | None) -> bool:
    """Whether every line ends as on Windows."""
    return content is not None and 0 < content.count(b"\r\n") == content.count(b"\n")


def parse(path: Path, content: bytes | None) -> Object:
    text = decode(path, content)
    try:
        value = _parse_toml(text) if path.suffix == ".toml" else jsonc.parse(text)
    except InvalidInput as error:
        raise Unreadable(path, error) from None
    if not isinstance(value, dict):
        raise Unreadable(path, "it holds no object")
    return value


def _parse_toml(text: str) -> Object:
    import tomllib

    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"it is not valid TOML: {error}") from None
