"""The sockets on which the service listens."""

import errno
import secrets
import socket
from contextlib import suppress

from sayso.config.home import Address, Home
from sayso.core.errors import Unavailable
from sayso.service.context import Service


def address_of(listener: socket.socket, host: str) -> Address:
    port = listener.getsockname()[1]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return Address(
        f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}", port, secrets.token_hex(16)
    )


def listen(home: Home, host: str, port: int | None) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    if port is None and (last := home.address()):
        # The same port as last time, so that links stay good.
        with suppress(OSError):
            return _tuned(socket.create_server((host, last.port), family=family, backlog=1024))
    try:
        return _tuned(socket.create_server((host, port or 0), family=family, backlog=1024))
    except OSError as error:
        raise Unavailable(f"Cannot listen on {host}, port {port or 'any'}: {error.strerror}.") from None


def twin_of(listener: socket.socket, service: Service) -> list[socket.socket]:
    """Passkeys need the name localhost, for which a browser tries [::1] first. No other program may answer there."""
    host, port = listener.getsockname()[:2]
    if host != "127.0.0.1":
        return []
    try:
        return [_tuned(socket.create_server(("::1", port), family=socket.AF_INET6))]
    except OSError as error:
        service.owns_localhost = error.errno != errno.EADDRINUSE
        return []


def _tuned(listener: socket.socket) -> socket.socket:
    # Connections inherit this. Without it, each answer's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    # Otherwise the kernel takes megabytes at a time, and a client that reads slowly seems to have stopped.
    if hasattr(socket, "TCP_NOTSENT_LOWAT"):
        with suppress(OSError):
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, 128 * 1024)
    return listener
