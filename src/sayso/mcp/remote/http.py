"""HTTP, through aiohttp. A request counts as never sent only if no connection was made for it."""

import asyncio
import ipaddress
import ssl
import sys
import urllib.request
from contextlib import suppress
from functools import cache, lru_cache
from typing import NamedTuple, Protocol, Self
from urllib.parse import urlsplit

import aiohttp
from yarl import URL

from sayso.core import limits
from sayso.core.errors import InvalidInput
from sayso.mcp.remote import failures
from sayso.mcp.remote.address import Address, basic_credentials
from sayso.mcp.remote.failures import Broken, Lost, Silent, Unsent

EVENTS = "text/event-stream"

# Many servers close an idle connection after 5 seconds, and a request that crosses that close is lost.
_IDLE_SECONDS = 4
_HEADER_BYTES = _BUFFER_BYTES = 64 * 1024
_DRAIN_SECONDS = 0.5
_NOT_CONNECTED = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.ClientHttpProxyError)
_BROKEN = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError, ValueError)


class Room(Protocol):
    """Memory for the messages that are on their way in."""

    async def hold(self, reader: object, size: int) -> None:
        """`reader` has `size` bytes of an unfinished message. Returns once it may read more."""

    def release(self, reader: object) -> None: ...


class Proxy(NamedTuple):
    origin: str
    headers: dict[str, str]


def proxy_for(address: Address) -> Proxy | None:
    """Left to itself, aiohttp would look this up for each request, and send what it finds in `.netrc`."""
    if _is_loopback(address.host):
        return None
    proxies = urllib.request.getproxies()
    url = proxies.get(address.scheme) or proxies.get("all")
    if not url or urllib.request.proxy_bypass(f"{address.host}:{address.port}"):
        return None
    url = url if "://" in url else f"http://{url}"
    with suppress(InvalidInput):
        if (proxy := Address.of(url)).scheme == "http":
            basic = basic_credentials(urlsplit(url))
            return Proxy(proxy.origin, {"proxy-authorization": basic} if basic else {})
    raise InvalidInput(f"Write {address.scheme.upper()}_PROXY as http://HOST:PORT.")


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


@cache
def _tls_context() -> ssl.SSLContext:
    """Trusts the same authorities as a login does: the system's, or those in SSL_CERT_FILE."""
    if sys.platform == "linux" and ssl.get_default_verify_paths().cafile:
        return ssl.create_default_context()  # The other would read that file again for each connection.
    import httpx2

    return httpx2.create_ssl_context()


@lru_cache(256)
def _url_of(address: Address) -> URL:
    return URL(address.url, encoded=True)


class Response:
    def __init__(self, raw: aiohttp.ClientResponse, silence: float | None, room: Room | None) -> None:
        self._raw, self._room = raw, room
        self.silence = silence
        """How long a read may take."""
        self.status, self.headers = raw.status, raw.headers
        self.is_success = 200 <= raw.status < 300
        self.is_stream = self.is_success and raw.headers.get("content-type", "").lower().startswith(EVENTS)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """The connection is kept only if the response was read to its end."""
        self._raw.release()
        if self._room:
            self._room.release(self)

    async def read(self, unfinished: int) -> bytes:
        """The next bytes, or none at the end. The caller has `unfinished` bytes of a message already."""
        if self._raw.content.at_eof():
            return b""
        if self._room:
            await self._room.hold(self, unfinished)
        return await self._next()

    async def _next(self) -> bytes:
        content = self._raw.content
        try:
            if chunk := content.read_nowait():
                return chunk
            async with asyncio.timeout(self.silence):
                return await content.readany()
        except _BROKEN as error:
            raise _of_reading(error) from None

    async def body(self) -> bytes:
        parts: list[bytes] = []
        size = 0
        while chunk := await self.read(size):
            parts.append(chunk)
            if (size := size + len(chunk)) > limits.MESSAGE_BYTES:
                raise failures.Oversized
        return b"".join(parts)

    async def drain(self) -> bytes:
        """Reads the rest of the body if it is short and comes at once, so that the connection can be reused."""
        read = b""
        with suppress(Lost, TimeoutError):
            async with asyncio.timeout(_DRAIN_SECONDS):
                while len(read) < limits.MIB and (chunk := await self._next()):
                    read += chunk
        return read


class Http:
    """The connections of one event loop. They hold no cookie or credential, so relays can share them."""

    def __init__(self) -> None:
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE_SECONDS),
            timeout=aiohttp.ClientTimeout(connect=limits.REMOTE_CONNECT),
            headers={"accept-encoding": "identity"},
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            read_bufsize=_BUFFER_BYTES,
            max_field_size=_HEADER_BYTES,
        )

    async def request(
        self,
        method: str,
        address: Address,
        proxy: Proxy | None,
        headers: dict[str, str],
        body: bytes | None,
        silence: float | None,
        room: Room | None = None,
    ) -> Response:
        """aiohttp never repeats a POST. The caller closes the response."""
        is_tunnelled = address.scheme == "https"
        try:
            async with asyncio.timeout(silence):
                raw = await self._session.request(
                    method,
                    _url_of(address),
                    headers={**headers, **proxy.headers} if proxy and not is_tunnelled else headers,
                    data=None if body is None else aiohttp.BytesPayload(body),
                    allow_redirects=False,
                    proxy=proxy and proxy.origin,
                    proxy_headers=proxy.headers if proxy else None,
                    ssl=_tls_context() if is_tunnelled else True,
                )
        except _NOT_CONNECTED as error:
            raise _of_connecting(error) from None
        except _BROKEN as error:
            raise _of_reading(error) from None
        return Response(raw, silence, room)

    async def aclose(self) -> None:
        await self._session.close()


def _of_reading(error: Exception) -> Lost:
    if isinstance(error, TimeoutError):
        return Silent()
    return Broken("the connection to the server broke before it answered")


def _of_connecting(error: Exception) -> Unsent:
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        advice = "Check its URL, or name its authority's certificate in SSL_CERT_FILE."
        return Unsent("the server's certificate is not trusted", advice)
    if isinstance(error, aiohttp.ClientSSLError):
        cause = "TLS failed"
    elif isinstance(error, TimeoutError):
        cause = "timed out"
    elif isinstance(error, aiohttp.ClientConnectorDNSError):
        cause = "its name is not known"
    elif isinstance(error, aiohttp.ClientProxyConnectionError):
        cause = "the proxy does not answer"
    else:
        cause = "the proxy refused" if isinstance(error, aiohttp.ClientHttpProxyError) else "no connection"
    return Unsent(f"the server cannot be reached ({cause})", "Check that it is up, and try again.")
