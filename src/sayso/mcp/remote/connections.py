"""Kept-alive connections to one origin, which another thread can break off.

It uses the standard library, since httpx2 takes more than three times the processor time for a request.
"""

import http.client
import ipaddress
import socket
import ssl
import threading
import time
import urllib.request
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from sayso.client.connection import is_hung_up
from sayso.core import limits
from sayso.core.errors import InvalidInput
from sayso.mcp.remote import failures
from sayso.mcp.remote.address import Address, basic_credentials
from sayso.mcp.remote.failures import NETWORK_ERRORS, Unsent

# Many servers close an idle connection after 5 seconds, and a request that crosses that close is lost.
_IDLE_SECONDS = 4
_IDLE_CONNECTIONS = 32


class Proxy(NamedTuple):
    address: Address
    headers: dict[str, str]


def proxy_for(address: Address) -> Proxy | None:
    proxies = urllib.request.getproxies()
    url = proxies.get(address.scheme) or proxies.get("all")
    if not url or is_loopback(address.host) or urllib.request.proxy_bypass(f"{address.host}:{address.port}"):
        return None
    url = url if "://" in url else f"http://{url}"
    with suppress(InvalidInput):
        if (proxy := Address.of(url)).scheme == "http":
            basic = basic_credentials(urlsplit(url))
            return Proxy(proxy, {"proxy-authorization": basic} if basic else {})
    raise InvalidInput(f"Write {address.scheme.upper()}_PROXY as http://HOST:PORT.")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


@cache
def _tls_context() -> ssl.SSLContext:
    """Trusts the same authorities as a login does: the system's, or those in SSL_CERT_FILE."""
    import httpx2

    return httpx2.create_ssl_context()


class Connection(http.client.HTTPConnection):
    def __init__(self, address: Address, proxy: Proxy | None) -> None:
        first_hop = proxy.address if proxy else address
        super().__init__(first_hop.host, first_hop.port)
        self._address = address
        self._create_connection = self._open_socket
        if proxy and address.scheme == "https":
            self.set_tunnel(address.host, address.port, proxy.headers)
        # `sock` is unset while it connects, and while a response that ends the connection is read.
        self._socket: socket.socket | None = None
        self.is_aborted = False
        self.idle_since = 0.0

    def _open_socket(self, place: tuple[str, int], *_: Any) -> socket.socket:
        error = OSError()
        for family, kind, protocol, _name, where in socket.getaddrinfo(*place, type=socket.SOCK_STREAM):
            try:
                opened = self._watch(socket.socket(family, kind, protocol))
                opened.settimeout(self.timeout)
                opened.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
                opened.connect(where)
                return self._watch(opened)
            except OSError as failure:
                error = failure
                if self._socket:
                    self._socket.close()
        raise error

    def _watch(self, opened: socket.socket) -> socket.socket:
        self._socket = opened
        if self.is_aborted:
            raise ConnectionAbortedError
        return opened

    def connect(self) -> None:
        super().connect()
        if self._address.scheme == "https":
            with self.sock.dup() as twin:  # TLS takes the socket over before it shakes hands.
                self._watch(twin)
                self.sock = _tls_context().wrap_socket(self.sock, server_hostname=self._address.host)
            self._watch(self.sock)

    def set_read_timeout(self, seconds: float | None) -> None:
        if self._socket and self._socket.gettimeout() != seconds:
            with suppress(OSError):
                self._socket.settimeout(seconds)

    @property
    def is_fresh(self) -> bool:
        return time.monotonic() - self.idle_since <= _IDLE_SECONDS and not is_hung_up(self.sock)

    def abort(self) -> None:
        self.is_aborted = True
        if self._socket:
            with suppress(OSError):
                socket.socket.shutdown(self._socket, socket.SHUT_RDWR)  # beneath TLS, which is in use


class Job:
    """Work that uses one connection at a time, and that another thread can stop."""

    may_wait_for_login = False

    def __init__(self, read_timeout: float | None) -> None:
        self.read_timeout = read_timeout
        self.connection: Connection | None = None
        self.stopped = threading.Event()


class Pool:
    def __init__(self, address: Address, connect_seconds: float = limits.REMOTE_CONNECT) -> None:
        self._address, self._proxy = address, proxy_for(address)
        self._connect_seconds = connect_seconds
        self._lock = threading.Lock()
        self._idle: list[Connection] = []
        self._busy: set[Job] = set()
        self.is_closed = False

    def request(
        self, job: Job, method: str, target: str, headers: dict[str, str], body: bytes | None
    ) -> http.client.HTTPResponse:
        """Sends once. Unless this raises, the caller must `release` the response."""
        headers = {"host": self._address.origin.partition("://")[2], **headers}
        if self._proxy and self._address.scheme == "http":
            target, headers = self._address.origin + target, {**headers, **self._proxy.headers}
        connection = self._take(job)
        is_written = False
        try:
            # A server that refuses a large body hangs up on it, and may have said why.
            with suppress(ConnectionError, ssl.SSLError):
                connection.request(method, target, body, headers)
                is_written = True
            return connection.getresponse()
        except NETWORK_ERRORS as error:
            self.release(job, None)
            if is_written:
                raise failures.of_reading(error) from None
            raise Unsent("the connection broke before the server had the whole request") from None

    def _take(self, job: Job) -> Connection:
        with self._lock:
            if self.is_closed or job.stopped.is_set():
                raise Unsent("the connection to the server was closed")
            while self._idle and not self._idle[-1].is_fresh:
                self._idle.pop().close()
            connection = self._idle.pop() if self._idle else Connection(self._address, self._proxy)
            job.connection = connection
            self._busy.add(job)
        if connection.sock is None:
            try:
                connection.timeout = self._connect_seconds
                connection.connect()
            except NETWORK_ERRORS as error:
                self.release(job, None)
                raise failures.of_connecting(error) from None
        connection.set_read_timeout(job.read_timeout)
        return connection

    def release(self, job: Job, response: http.client.HTTPResponse | None) -> None:
        """The connection is kept only if the response was read to its end."""
        with self._lock:
            connection, job.connection = job.connection, None
            self._busy.discard(job)
            assert connection is not None
            is_whole = response is not None and response.isclosed() and not response.length
            is_open = connection.sock is not None and not connection.is_aborted
            if is_whole and is_open and len(self._idle) < _IDLE_CONNECTIONS:
                connection.idle_since = time.monotonic()
                self._idle.append(connection)
                return
        if response is not None:
            response.close()
        connection.close()

    def stop(self, job: Job) -> None:
        with self._lock:
            job.stopped.set()
            if job.connection:
                job.connection.abort()

    def close(self) -> None:
        with self._lock:
            self.is_closed = True
            busy = list(self._busy)
            while self._idle:
                self._idle.pop().close()
        for job in busy:
            self.stop(job)
