"""Connects to the service at SAYSO_URL, or else to that of SAYSO_HOME, which it starts if need be."""

from sayso.client import local
from sayso.client.connection import Connection, Unreachable
from sayso.config.environment import Environment
from sayso.core import limits
from sayso.core.hints import Any
from sayso.core.jsontext import Object


class Channel:
    """One connection, made again when it has broken. Not for use by two threads at once."""

    def __init__(self, environment: Environment) -> None:
        self._environment = environment
        self._connection: Connection | None = None

    def connect(self) -> Connection:
        if self._connection is None or not self._connection.is_open:
            if self._connection is not None:
                self._connection.close()
            url, home = self._environment.url, self._environment.home
            self._connection = Connection(url) if url else local.find_or_start(home).connection
        return self._connection

    def send(self, method: str, path: str, fields: Object | None, secret: str | None) -> Any:
        return self._send(method, path, fields, secret, limits.OUTAGE)

    def poll(self, method: str, path: str, fields: Object, secret: str) -> Any:
        return self._send(method, path, fields, secret, limits.POLL + limits.OUTAGE / 2)

    def _send(self, method: str, path: str, fields: Object | None, secret: str | None, timeout: float) -> Any:
        try:
            return self.connect().send(method, path, fields, secret, timeout)
        except Unreachable as error:
            raise (
                error if self._environment.url else local.explained(self._environment.home, error)
            ) from None
