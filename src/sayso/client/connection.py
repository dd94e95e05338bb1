"""JSON over one kept-alive HTTP connection. It uses the standard library, so that a relay starts quickly."""

import http.client
import select
import socket
from typing import Any
from urllib.parse import urlencode, urlsplit

from sayso.core import errors, jsontext, limits
from sayso.core.jsontext import Object

_TIMEOUT = limits.OUTAGE
_SMALL_BYTES = 65536


class Unreachable(errors.Unavailable):
    """No answer came at all, as opposed to a service that says that it cannot."""


def is_hung_up(idle: socket.socket) -> bool:
    """An idle socket with something to read has been closed by the other side."""
    if not hasattr(select, "poll"):  # Windows, whose `select` takes a socket of any number
        return bool(select.select([idle], [], [], 0)[0])
    poll = select.poll()  # Elsewhere `select` fails on descriptors from 1,024.
    poll.register(idle, select.POLLIN)
    return bool(poll.poll(0))


class Connection:
    def __init__(self, url: str) -> None:
        parts = urlsplit(url)
        kind = http.client.HTTPSConnection if parts.scheme == "https" else http.client.HTTPConnection
        try:
            self._http = kind(parts.hostname or "", parts.port, timeout=_TIMEOUT)
        except (ValueError, http.client.InvalidURL) as error:
            raise errors.InvalidInput(f"SAYSO_URL is not a usable address: {error}.") from None
        self._prefix = f"{parts.path}/api/v1"
        self.url = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"

    @property
    def is_open(self) -> bool:
        return self._http.sock is not None and not is_hung_up(self._http.sock)

    def close(self) -> None:
        self._http.close()

    def send(
        self,
        method: str,
        path: str,
        fields: Object | None,
        secret: str | None,
        timeout: float = _TIMEOUT,
        headers: dict[str, str] | None = None,
    ) -> Any:
        """`fields` go into the query string of a GET, and into the body of anything else."""
        headers = {**(headers or {}), **({"Authorization": f"Bearer {secret}"} if secret else {})}
        body = None
        if method != "GET":
            headers["Content-Type"] = "application/json"
            body = jsontext.dump(fields or {})
        elif fields:
            path += "?" + urlencode({name: value for name, value in fields.items() if value is not None})
        try:
            self._http.timeout = timeout
            if self._http.sock is not None:
                self._http.sock.settimeout(timeout)
            self._request(method, self._prefix + path, body, headers)
            response = self._http.getresponse()
            text = response.read()
        except (OSError, http.client.HTTPException) as error:
            self.close()
            cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
            raise Unreachable(f"The Sayso service at {self.url} does not answer: {cause}.") from None
        return self._answer(response.status, text)

    def _request(self, method: str, target: str, body: bytes | None, headers: dict[str, str]) -> None:
        """In one piece. `http.client` sends the body by itself, which would wake the service twice."""
        pieces: list[bytes] = []
        self._http.send = pieces.append  # type: ignore[method-assign,assignment]
        try:
            self._http.request(method, target, body, headers)
        finally:
            del self._http.send
        for piece in pieces if len(body or b"") > _SMALL_BYTES else [b"".join(pieces)]:
            self._http.send(piece)

    def _answer(self, status: int, text: bytes) -> Any:
        try:
            answer = jsontext.parse_foreign(text)
        except errors.InvalidInput:
            answer = None
        if status == 200 and isinstance(answer, dict):
            return answer
        error = jsontext.object_at(answer, "error")
        if kind := errors.BY_CODE.get(str(error.get("code"))):
            raise kind(str(error.get("message")))
        raise errors.Unavailable(f"{self.url} answered with HTTP {status}, and not as Sayso does.")
