"""HTTP requests to a server, with its credentials. One is repeated only after a status that says it did not run."""

import http.client
from collections.abc import Iterator
from typing import Self

from sayso.core import limits
from sayso.core.version import VERSION
from sayso.remote import failures
from sayso.remote.address import Address
from sayso.remote.connections import Errand, Pool
from sayso.remote.failures import NETWORK_ERRORS

EVENTS = "text/event-stream"
POSTING = {"content-type": "application/json", "accept": f"application/json, {EVENTS}"}
LISTENING = {"accept": EVENTS}

_CHUNK = 64 * 1024
_REDIRECTS = 3
_TAIL_SECONDS = 0.5


class Response:
    def __init__(self, pool: Pool, errand: Errand, raw: http.client.HTTPResponse) -> None:
        self._pool, self._errand, self._raw = pool, errand, raw
        self.status, self.headers = raw.status, raw.headers
        self.is_success = 200 <= raw.status < 300
        self.is_stream = self.is_success and raw.headers.get("content-type", "").lower().startswith(EVENTS)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._pool.release(self._errand, self._raw)

    def chunks(self) -> Iterator[bytes]:
        try:
            while chunk := self._raw.read1(_CHUNK):
                yield chunk
            if self._raw.length:
                raise http.client.IncompleteRead(b"")
            self._raw.close()
        except NETWORK_ERRORS as error:
            if self._errand.connection:
                self._errand.connection.abort()
            raise failures.of_reading(error) from None

    def body(self) -> bytes:
        parts, size = [], 0
        for chunk in self.chunks():
            parts.append(chunk)
            if (size := size + len(chunk)) > limits.MESSAGE_BYTES:
                raise failures.Oversized
        return b"".join(parts)

    def tail(self) -> bytes:
        """What little is left, if it comes at once. Reading it lets the connection be used again."""
        if self._errand.connection:
            self._errand.connection.allow_silence(_TAIL_SECONDS)
        read = b""
        try:
            for _, chunk in zip(range(16), self.chunks(), strict=False):
                read += chunk
        except failures.Lost:
            pass
        return read


class Endpoint:
    def __init__(self, address: Address, headers: dict[str, str]) -> None:
        self.address = address
        self.pool = Pool(address)
        self._headers = {"user-agent": f"sayso/{VERSION}", **headers}

    def open(
        self,
        errand: Errand,
        method: str,
        headers: dict[str, str],
        body: bytes | None = None,
        address: Address | None = None,
    ) -> Response:
        address, redirects = address or self.address, 0
        while True:
            raw = self.pool.request(errand, method, address.target, {**self._headers, **headers}, body)
            response = Response(self.pool, errand, raw)
            if response.status not in (307, 308) or redirects == _REDIRECTS:
                return response
            with response:
                response.tail()
            if (moved := address.follow(response.headers.get("location", ""))) is None:
                raise failures.Refused(response.status)
            address, redirects = moved, redirects + 1

    def take_leave(self, headers: dict[str, str], seconds: float) -> None:
        """DELETE, once all else has been broken off. A server forgets the session in time if this fails."""
        pool, errand = Pool(self.address, seconds), Errand(seconds)
        try:
            raw = pool.request(errand, "DELETE", self.address.target, {**self._headers, **headers}, None)
            pool.release(errand, raw)
        except failures.Failure:
            pass
        pool.close()
