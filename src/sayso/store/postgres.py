"""Connections to PostgreSQL, and the wake-ups that pass through it from node to node."""

import os
import re
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import psycopg
import sqlalchemy as sa
from psycopg.conninfo import conninfo_to_dict

from sayso.core import limits
from sayso.core.errors import InvalidInput

_CHANNEL = "sayso"
_MIGRATION_LOCK = int.from_bytes(b"sayso")
_RETRY_SECONDS = 0.25
# The URL can override these.
_CONNECTION_DEFAULTS = {
    "application_name": "sayso",
    "connect_timeout": limits.DATABASE_WAIT,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": limits.DATABASE_STALL * 1000,
}
# A commit that a crash undid could revive a used approval. Every value but `off` waits for the disk.
# A node that stalls in its turn to write loses its session, and with that the turn.
_SESSION = """
SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off';
SET lock_timeout = '{wait}s';
SET idle_in_transaction_session_timeout = '{stall}s';
SET tcp_user_timeout = '{stall}s';
"""
_NOTIFY = sa.text(f"SELECT pg_notify('{_CHANNEL}', hint) FROM unnest(CAST(:hints AS text[])) AS hint")


class Postgres:
    begin_read = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
    # Once a writer has the `head` row, each statement must see what the writer before it committed.
    begin_write = "BEGIN ISOLATION LEVEL READ COMMITTED"

    def __init__(self, url: str) -> None:
        self._parameters: dict[str, Any] = {**_CONNECTION_DEFAULTS, **_parsed(url), "client_encoding": "utf8"}
        self._node = os.urandom(8).hex()
        self._closed = threading.Event()
        place = ":".join(self._parameters[key] for key in ("host", "port") if key in self._parameters)
        self.name = f"postgresql://{place}/{self._parameters.get('dbname', '')}"
        self.engine = sa.create_engine(
            "postgresql+psycopg://",
            creator=self._connect,
            hide_parameters=True,
            pool_size=limits.DATABASE_CONNECTIONS,
            max_overflow=0,
            pool_timeout=limits.DATABASE_WAIT,
            pool_pre_ping=True,
            use_native_hstore=False,
        )

    def _connect(self) -> psycopg.Connection[Any]:
        connection = psycopg.connect(autocommit=True, **self._parameters)  # `Database` begins transactions
        if connection.info.parameter_status("server_encoding") != "UTF8":
            connection.close()
            raise psycopg.OperationalError("its encoding is not UTF8")
        connection.execute(_SESSION.format(wait=limits.DATABASE_WAIT, stall=limits.DATABASE_STALL))
        return connection

    def hold(self) -> int:
        """There are no files to note."""
        return 0

    def is_lost(self) -> bool:
        """Whoever connects to this address finds the same store."""
        return False

    def close(self) -> None:
        self._closed.set()
        self.engine.dispose()

    def explain(self, error: object) -> str:
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        if password := self._parameters.get("password"):
            cause = cause.replace(password, "***")
        return f"{cause}. Check that PostgreSQL runs and that SAYSO_DATABASE_URL is right, then try again."

    def prepare(self, connection: sa.Connection) -> None:
        """PostgreSQL needs nothing before its first transaction."""

    def take_alone(self, connection: sa.Connection) -> None:
        connection.exec_driver_sql("SET LOCAL lock_timeout = 0")
        self.allow_pauses(connection)
        connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})")
        if sa.inspect(connection).has_table("head"):
            connection.exec_driver_sql("LOCK TABLE head IN EXCLUSIVE MODE")

    def allow_pauses(self, connection: sa.Connection) -> None:
        connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '5min'")

    def announce(self, connection: sa.Connection, topics: Iterable[str]) -> None:
        """PostgreSQL passes these on when the transaction commits, and only then."""
        if hints := [f"{self._node} {topic}" for topic in topics]:
            connection.execute(_NOTIFY, {"hints": hints})

    def listen(self, wake: Callable[[list[str] | None], None], on_outage: Callable[[], None]) -> None:
        threading.Thread(target=self._listen, args=(wake, on_outage), daemon=True).start()

    def _listen(self, wake: Callable[[list[str] | None], None], on_outage: Callable[[], None]) -> None:
        while not self._closed.is_set():
            with suppress(psycopg.Error), self._connect() as connection:
                connection.execute(f"LISTEN {_CHANNEL}")
                wake(None)  # Anything may have been missed.
                while not self._closed.is_set():
                    for hint in connection.notifies(timeout=1):
                        node, _, topic = hint.payload.partition(" ")
                        if node != self._node:
                            wake([topic])
                return
            on_outage()
            self._closed.wait(_RETRY_SECONDS)


def _parsed(url: str) -> dict[str, Any]:
    """No message quotes a malformed URL, in which the password could be anywhere."""
    with suppress(psycopg.Error, UnicodeError):
        given: dict[str, Any] = conninfo_to_dict(url)
        has_spilled = "@" in given.get("host", "") + given.get("dbname", "")
        if not has_spilled and re.fullmatch(r"[0-9,]*", given.get("port", "")):
            return given
    raise InvalidInput(
        "The PostgreSQL URL is malformed. Write postgresql://USER:PASSWORD@HOST:PORT/DATABASE, "
        "and percent-encode signs such as @, / and % in the password."
    )
