"""A large value that is still on its way to PostgreSQL is not taken for silence, by its node or by any other."""

import threading
import time
from contextlib import closing

import pytest

from sayso.core import limits
from sayso.store.postgres import Postgres
from sayso.store.postgres_session import SENDING
from tests.support.peers import eventually
from tests.support.stuck_pooler import StuckPooler

pytestmark = [pytest.mark.postgres, pytest.mark.slow]

VALUE = b"x" * 8 * limits.MIB
DELAY = 1.5


class SlowTunnel(StuckPooler):
    """It takes all of the value at once, and then holds back its end."""

    def __init__(self, url):
        self.is_holding, self.meanwhile = threading.Event(), lambda: time.sleep(DELAY)
        super().__init__(url)

    def _passing(self, link, data):
        if b"!" * 4 in data and not self.is_holding.is_set():
            self.is_holding.set()
            self.meanwhile()
        return data


@pytest.fixture
def tunnel(postgres):
    with postgres.scratch_databases() as new_database:
        url = new_database()
        with closing(SlowTunnel(url)) as tunnel:
            tunnel.direct = url
            yield tunnel


def session_of(backend):
    return closing(backend._connect())


@pytest.mark.parametrize("way", ["pipeline", "cursor"])
def test_its_own_node_waits(tunnel, monkeypatch, way):
    sql, values = "SELECT length(%s)", [VALUE + b"!" * 8]
    with closing(Postgres(tunnel.url)) as backend, session_of(backend) as session:
        monkeypatch.setattr(limits, "DATABASE_SILENCE", 0.2)
        rows = session.run([(sql, values)]) if way == "pipeline" else session.execute(sql, values).fetchall()
    assert rows == [(len(VALUE) + 8,)] and tunnel.is_holding.is_set()


def test_others_wait_while_it_holds_a_lock(tunnel, monkeypatch):
    lock, seen = "SELECT pg_advisory_xact_lock(1)", []
    state = (
        f"SELECT state FROM pg_stat_activity JOIN pg_locks USING (pid) WHERE classid = {SENDING} AND pid = %s"
    )
    with (
        closing(Postgres(tunnel.url)) as backend,
        closing(Postgres(tunnel.direct)) as other,
        session_of(backend) as session,
        session_of(other) as waiter,
        session_of(other) as watcher,
    ):
        pid = session.info.backend_pid

        def look_for_abandoned_sessions():
            eventually(lambda: watcher.run([("SELECT 1 FROM pg_locks WHERE NOT granted", [])]))
            seen.extend(eventually(lambda: watcher.run([(state, [pid])])))
            with monkeypatch.context() as patch:
                patch.setattr(limits, "DATABASE_STALL", 0)
                other._silence._answered_at = -float("inf")
                other._silence._ask()

        tunnel.meanwhile = look_for_abandoned_sessions
        session.run([("BEGIN", []), ("SET idle_in_transaction_session_timeout = 0", []), (lock, [])])
        waiter.execute("SET lock_timeout = 0")
        waiter.pgconn.send_query(lock.encode())
        assert session.run([("SELECT length(%s)", [VALUE + b"!" * 8])]) == [(len(VALUE) + 8,)]
    assert seen == [("active",)]  # The server's own time-out would end one that is idle.
