"""Runs the service of one home: its lock, its port, its timers and its end."""

import logging
import os
import secrets
import socket
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress

import filelock
import uvicorn

from sayso.config.home import Address, Home
from sayso.core import limits
from sayso.core.errors import Conflict, InvalidInput, Unavailable
from sayso.service import attention, delivering, presence, timers
from sayso.service.context import Service
from sayso.service.reloading import PolicyFollower
from sayso.service.wakeups import PEOPLE
from sayso.web.app import create_app
from sayso.web.origins import LOOPBACK_NAMES

_SWEEP_SECONDS = 0.4
_HANDOVER_SECONDS = 3

_log = logging.getLogger("sayso")


def serve(
    home: Home,
    *,
    host: str = "127.0.0.1",
    port: int | None = None,
    public_url: str | None = None,
    on_demand: bool = False,
    on_ready: Callable[[str], None],
    clock: Callable[[], float] = time.time,
) -> None:
    """Serve until stopped. A service started `on_demand` also leaves once nobody has used it for long."""
    if host not in LOOPBACK_NAMES and public_url is None:
        raise InvalidInput(
            f"To listen on {host}, give the address that people and agents use with --public-url."
        )
    home.prepare()
    os.umask(0o077)
    lock = filelock.FileLock(home.service_lock)
    with home.writing():
        try:
            lock.acquire(timeout=_HANDOVER_SECONDS)
        except filelock.Timeout:
            raise Conflict(
                f"A service already runs for {home.path}. End it first with `sayso stop`."
            ) from None
    with closing(_listen(home, host, port)) as listener:
        port = listener.getsockname()[1]
        local_host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        local_url = f"http://[{local_host}]:{port}" if ":" in local_host else f"http://{local_host}:{port}"
        address = Address(local_url, port, secrets.token_hex(16))
        with closing(Service(home, public_url or local_url, clock)) as service:
            service.follow_policy = PolicyFollower(service).catch_up
            presence.doubt(service)
            delivering.start(service)
            server = _Server(service, address, on_demand)
            if public_url is None:
                attention.open_browser_when_unwatched(service)
            home.publish(address)
            on_ready(service.url)
            with suppress(KeyboardInterrupt):
                server.run([listener])


def _listen(home: Home, host: str, port: int | None) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    if port is None and (last := home.address()):
        # The same port as last time, so that links stay good.
        with suppress(OSError):
            return _without_delay(socket.create_server((host, last.port), family=family, backlog=1024))
    try:
        return _without_delay(socket.create_server((host, port or 0), family=family, backlog=1024))
    except OSError as error:
        raise Unavailable(f"Cannot listen on {host}, port {port or 'any'}: {error.strerror}.") from None


def _without_delay(listener: socket.socket) -> socket.socket:
    # Connections inherit this. Without it, each answer's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


class _Server(uvicorn.Server):
    def __init__(self, service: Service, address: Address, on_demand: bool) -> None:
        app = create_app(service)
        app.state.address, app.state.on_demand, app.state.stop = address, on_demand, self._stop
        super().__init__(
            uvicorn.Config(
                app,
                lifespan="off",
                ws="none",
                log_level="warning",
                access_log=False,
                server_header=False,
                proxy_headers=False,
                timeout_keep_alive=120,
                timeout_graceful_shutdown=5,
            )
        )
        self._service = service
        self._on_demand = on_demand
        threading.Thread(target=self._keep_time, daemon=True).start()

    def _stop(self) -> None:
        self.should_exit = True

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._service.wakeups.close()
        await super().shutdown(sockets)

    def _keep_time(self) -> None:
        service = self._service
        used_at = checked_at = service.clock()
        last_failure = None
        while not self.should_exit:
            time.sleep(_SWEEP_SECONDS)
            try:
                timers.sweep(service)
                service.follow_policy()
                if self._on_demand and service.clock() > checked_at + limits.MINUTE:
                    checked_at = service.clock()
                    if service.wakeups.has_listener(PEOPLE) or timers.is_in_use(service):
                        used_at = checked_at
                    elif checked_at > used_at + limits.IDLE_EXIT:
                        self._stop()
                last_failure = None
            except Exception as error:  # The timers must outlive any one failure.
                if str(error) != last_failure:
                    _log.error("The timers failed: %s", error, exc_info=not isinstance(error, Unavailable))
                last_failure = str(error)
