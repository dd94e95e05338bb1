"""HTTP requests to a server, with its credentials. One is repeated only after a status that says it did not run."""

import http.client
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Self

from sayso.core import limits
from sayso.core.version import VERSION
from sayso.mcp import credentials
from sayso.mcp.remote import failures
from sayso.mcp.remote.address import Address
from sayso.mcp.remote.connections import Job, Pool
from sayso.mcp.remote.failures import NETWORK_ERRORS
from sayso.mcp.remote.login import Login

EVENTS = "text/event-stream"
POSTING = {"content-type": "application/json", "accept": f"application/json, {EVENTS}"}
LISTENING = {"accept": EVENTS}

_CHUNK = 64 * 1024
_REDIRECTS = 4
_DRAIN_SECONDS = 0.5
_DRAIN_CHUNKS = 16


class Response:
    def __init__(self, pool: Pool, job: Job, raw: http.client.HTTPResponse) -> None:
        self._pool, self._job, self._raw = pool, job, raw
        self.status, self.headers = raw.status, raw.headers
        self.is_success = 200 <= raw.status < 300
        self.is_stream = self.is_success and raw.headers.get("content-type", "").lower().startswith(EVENTS)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._pool.release(self._job, self._raw)

    def chunks(self) -> Iterator[bytes]:
        try:
            while chunk := self._raw.read1(_CHUNK):
                yield chunk
            if self._raw.length:
                raise http.client.IncompleteRead(b"")
            self._raw.close()
        except NETWORK_ERRORS as error:
            if self._job.connection:
                self._job.connection.abort()
            raise failures.of_reading(error) from None

    def body(self) -> bytes:
        parts, size = [], 0
        for chunk in self.chunks():
            parts.append(chunk)
            if (size := size + len(chunk)) > limits.MESSAGE_BYTES:
                raise failures.Oversized
        return b"".join(parts)

    def drain(self) -> bytes:
        """Reads the rest of the body if it is short and comes at once, so that the connection can be reused."""
        if self._job.connection:
            self._job.connection.set_read_timeout(_DRAIN_SECONDS)
        read = b""
        with suppress(failures.Lost):
            for chunk in islice(self.chunks(), _DRAIN_CHUNKS):
                read += chunk
        return read


class Endpoint:
    def __init__(
        self,
        address: Address,
        headers: dict[str, str],
        login: Login | None,
        relocate: Callable[[], str] | None = None,
    ) -> None:
        """`relocate` gives a new URL, for a server whose addresses expire."""
        self._relocate, self._secrets = relocate, credentials.among([*headers.items(), ("", address.target)])
        self.address = address
        self.pool = Pool(address)
        self._headers = {"user-agent": f"sayso/{VERSION}", **headers}
        self._login = None if "authorization" in headers else login

    def open(
        self,
        job: Job,
        method: str,
        headers: dict[str, str],
        body: bytes | None = None,
        address: Address | None = None,
    ) -> Response:
        login, relocate = self._login, self._relocate
        token = login.token() if login else None
        may_renew, may_ask = True, job.may_wait_for_login
        while True:
            response = _follow(
                self.pool, job, method, self._with(headers, token), body, address or self.address
            )
            is_gone = (
                response.status == 404
                and "mcp-session-id" not in headers
                and headers.get("mcp-method") != "server/discover"
            )
            if is_gone and relocate and address is None:
                response.close()
                self.address, relocate = self.address.follow(relocate()) or self.address, None
                continue
            if login is None or response.status not in (401, 403):
                return response
            challenge = response.headers.get("www-authenticate", "")
            if response.status == 403 and "insufficient_scope" not in challenge:
                return response
            with response:
                response.drain()
            rejected, token = token, None
            if may_renew and response.status == 401:
                may_renew, token = False, login.renewed(rejected)
            if token is None and may_ask:
                may_ask, token = False, login.log_in_on_demand(rejected, challenge)
            if token is None:
                raise failures.Refused(response.status, login.advice(challenge))

    def masked(self, line: bytes) -> bytes:
        """A server may quote its credential, as in an error, and no agent or log may learn it."""
        token = self._login and self._login.last_token
        return credentials.masked(line, [token, *self._secrets] if token else self._secrets)

    def _with(self, headers: dict[str, str], token: str | None) -> dict[str, str]:
        return {**self._headers, **headers, **({"authorization": f"Bearer {token}"} if token else {})}

    def end_session(self, headers: dict[str, str], seconds: float) -> None:
        """Sends DELETE on a new connection, since the pool is closed. If that fails, the session expires later."""
        pool = Pool(self.address, seconds)
        headers = self._with(headers, self._login.last_token if self._login else None)
        with suppress(failures.Failure):
            _follow(pool, Job(seconds), "DELETE", headers, None, self.address).close()
        pool.close()


def _follow(
    pool: Pool, job: Job, method: str, headers: dict[str, str], body: bytes | None, address: Address
) -> Response:
    for _ in range(_REDIRECTS):
        response = Response(pool, job, pool.request(job, method, address.target, headers, body))
        if response.status not in (307, 308):
            return response
        with response:
            response.drain()
        if (moved := address.follow(response.headers.get("location", ""))) is None:
            break
        address = moved
    raise failures.Refused(response.status)
