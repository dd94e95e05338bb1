"""A server's URL and headers, as a person wrote them. No error repeats a value, since any may be a secret."""

import os
import re
from base64 import b64encode
from collections.abc import Iterable, Mapping
from typing import NamedTuple
from urllib.parse import SplitResult, quote, unquote, urljoin, urlsplit

from sayso.core.errors import InvalidInput

_VARIABLE = re.compile(r"\$\{(?:([A-Za-z_]\w*)(:-)?\})?", re.ASCII)
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_HEADER_VALUE = re.compile(r"[\t -~]*")
_OUR_HEADERS = re.compile(
    r"accept(-encoding)?|connection|content-(length|type)|transfer-encoding|last-event-id"
    r"|mcp-(protocol-version|session-id|method|name|param-.*)"
)
_HOST = re.compile(r"[\w.:%-]+", re.ASCII)
_PORTS = {"http": 80, "https": 443}


class Address(NamedTuple):
    scheme: str
    host: str
    port: int
    target: str
    """The path and the query."""

    @classmethod
    def of(cls, url: str) -> "Address":
        try:
            parts = urlsplit(url)
            host = (parts.hostname or "").encode("idna").decode()
            target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
            if parts.scheme in _PORTS and _HOST.fullmatch(host):
                port = parts.port or _PORTS[parts.scheme]
                return cls(parts.scheme, host, port, quote(target, safe="%/?:@!$&'()*+,;=[]"))
        except ValueError:
            pass
        raise InvalidInput("Write the server's URL as https://HOST/PATH or http://HOST:PORT/PATH.")

    @property
    def origin(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.scheme}://{host}" + ("" if self.port == _PORTS[self.scheme] else f":{self.port}")

    @property
    def url(self) -> str:
        return self.origin + self.target

    def follow(self, reference: str) -> "Address | None":
        """None if it leads to another origin, which must not be sent this one's credentials."""
        try:
            other = Address.of(urljoin(self.url, reference))
        except (InvalidInput, ValueError):
            return None
        return other if other.origin == self.origin else None


def expanded(text: str, variables: Mapping[str, str] = os.environ) -> str:
    """`text` with each `${NAME}` replaced. One that is written `${NAME:-}` may have no value."""

    def value_of(found: re.Match[str]) -> str:
        if found[1] is None:
            raise InvalidInput("Write a variable in a URL or a header as ${NAME}.")
        if not (value := variables.get(found[1], "").strip()) and not found[2]:
            raise InvalidInput(f"The server's URL or a header needs {found[1]}. Set it in the environment.")
        return value

    return _VARIABLE.sub(value_of, text)


def header_of(line: str, variables: Mapping[str, str] = os.environ) -> tuple[str, str]:
    name, colon, value = line.partition(":")
    if not colon:
        raise InvalidInput("Write a header as 'Name: value'.")
    return name.strip(), expanded(value, variables)


def headers_of(lines: Iterable[str], variables: Mapping[str, str]) -> dict[str, str]:
    """Without those that `${NAME:-}` leaves empty. One that is written empty is sent so."""
    headers = ((line, *header_of(line, variables)) for line in lines)
    return {name: value for line, name, value in headers if value.strip() or "${" not in line}


def checked_headers(url: str, headers: Mapping[str, str]) -> dict[str, str]:
    """By names in lower case. A user and password in the URL become a header."""
    checked = {"authorization": basic} if (basic := basic_credentials(urlsplit(url))) else {}
    for name, value in headers.items():
        if not _HEADER_NAME.fullmatch(name):
            raise InvalidInput("A header's name holds a space or another character that no name can have.")
        if _OUR_HEADERS.fullmatch(name.lower()):
            raise InvalidInput(f"Sayso sets the header {name} itself. Leave it out.")
        if not _HEADER_VALUE.fullmatch(value.strip()):
            raise InvalidInput(f"The header {name} holds a line break or a character outside ASCII.")
        checked[name.lower()] = value.strip()
    return checked


def basic_credentials(parts: SplitResult) -> str | None:
    if not (parts.username or parts.password):
        return None
    pair = f"{unquote(parts.username or '')}:{unquote(parts.password or '')}"
    return f"Basic {b64encode(pair.encode()).decode()}"
