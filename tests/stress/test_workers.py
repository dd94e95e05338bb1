"""`sayso serve --workers`: several processes on one port and one PostgreSQL."""

import asyncio
import http.client
import json
import re
import signal
import sys
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import httpx2
import psutil
import pytest
from mcp import Client, types
from mcp.client.streamable_http import streamable_http_client

from sayso.config.home import Home
from sayso.core import limits
from sayso.core.errors import InvalidInput, Unavailable
from sayso.server import supervisor
from sayso.server.worker import Orders
from tests.support.installation import Installation, is_alive
from tests.support.nursery import QuickInstallation
from tests.support.peers import PATIENCE, eventually, text_of
from tests.support.sdk_clients import plain

ASKING = [sys.executable, str(Path(__file__).parent.parent / "support" / "conformance_server.py")]
POLICY = "rules: [{name: questions, server: asking, then: allow}]\n"


class Crew:
    def __init__(self, sayso):
        self.sayso, self.errors = sayso, sayso.folder / "crew.stderr"
        with self.errors.open("wb") as errors:
            self.parent = sayso.spawn([sayso.program, "serve", "--workers", "2"], stderr=errors)
        eventually(lambda: "Sayso serves" in self.errors.read_text() or self.parent.poll(), 4 * PATIENCE)
        self.host = urlsplit(sayso.status()["url"]).netloc

    def workers(self):
        return [each for each in psutil.Process(self.parent.pid).children() if is_alive(each.pid)]

    @contextmanager
    def connection_to(self, worker):
        """Only the worker that is not frozen can accept it."""
        others = [each for each in self.workers() if each != worker]
        with closing(http.client.HTTPConnection(self.host, timeout=2 * PATIENCE)) as connection:
            try:
                for other in others:
                    other.suspend()
                    eventually(lambda other=other: other.status() == psutil.STATUS_STOPPED)
                assert send(connection, "/healthz").read()
            finally:
                for other in others:
                    other.resume()
            yield connection


def send(connection, path, token=None, body=None, session=None):
    headers = {"Accept": "application/json, text/event-stream", "Authorization": f"Bearer {token}"}
    headers |= {"Mcp-Session-Id": session} if session else {}
    connection.request("POST" if body else "GET", path, body and json.dumps(body).encode(), headers)
    return connection.getresponse()


def message(method, **params):
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


def begin(connection, server, key):
    hello = message("initialize", protocolVersion="2025-11-25", capabilities={"elicitation": {}})
    response = send(connection, f"/mcp/{server}", key, hello)
    assert b"serverInfo" in response.read()
    return response.getheader("Mcp-Session-Id")


@pytest.fixture(scope="module")
def installation(tmp_path_factory, postgres):
    with postgres.scratch_databases() as new_database:
        sayso = QuickInstallation(tmp_path_factory.mktemp("workers"), database_url=new_database(True))
        sayso.write_policy(POLICY)
        yield sayso
        sayso.close()
        assert sayso.crashes() == []


@pytest.fixture(scope="module")
def crew(installation):
    """In the end, `sayso stop` must end them all."""
    yield (crew := Crew(installation))
    workers = crew.workers()
    assert "Stopped" in installation.run("stop").stderr
    assert crew.parent.wait(2 * PATIENCE) == 0
    assert not any(is_alive(each.pid) for each in workers)


def test_workers_are_refused_on_sqlite(tmp_path):
    with pytest.raises(InvalidInput, match="--workers needs PostgreSQL"):
        supervisor.serve(Home(tmp_path), 2, "127.0.0.1", None, None, False, print)


def test_a_mistake_at_a_workers_start_is_said_once_and_ends_the_service(monkeypatch):
    complaint = "import os, sys; os.read(int(sys.argv[1]), 4096); os.write(int(sys.argv[1]), b'No room.\\n')"
    monkeypatch.setattr(supervisor, "_WORKER", complaint)
    monkeypatch.setattr(supervisor.signal, "signal", lambda *_: None)
    crew = supervisor._Crew([Orders(0, 0, "", "", "", [], True, False, [], 2, [])] * 2, {})
    with pytest.raises(Unavailable, match=r"^No room\.$"):
        crew.start()
    crew.stop([])


def test_a_silent_worker_is_killed(monkeypatch):
    monkeypatch.setattr(supervisor, "_WORKER", "import time; time.sleep(60)")
    monkeypatch.setattr(supervisor.signal, "signal", lambda *_: None)
    monkeypatch.setattr(limits, "WORKER_SILENCE", 0.3)
    with pytest.raises(Unavailable, match=r"silent for 0\.3 seconds"):
        supervisor._Crew([Orders(0, 0, "", "", "", [], True, False, [], 2, [])], {}).start()


def test_a_worker_that_keeps_dying_is_replaced_ever_more_slowly(monkeypatch):
    monkeypatch.setattr(supervisor.time, "monotonic", lambda: now)
    seat, pauses, now = supervisor._Seat(None, {}), [], 1
    for _ in range(9):
        seat.note_end()
        pauses.append(seat.due_at - now)
    assert pauses == [0.25, 0.5, 1, 2, 4, 8, 16, 30, 30]
    now = 100
    seat.note_end()
    assert seat.due_at == 100.25


@pytest.mark.slow
@pytest.mark.postgres
class TestOnPostgres:
    def test_every_worker_speaks_for_the_whole(self, crew):
        sayso, (first, second) = crew.sayso, crew.workers()
        key = sayso.new_token("counted", "agent")
        assert crew.errors.read_text().count("Sayso serves") == 1
        assert len([each for each in sayso.log() if each["event"].startswith("policy.")]) == 1

        def asked(connection):
            text = send(connection, "/metrics", sayso.token).read().decode()
            return float(re.search(r'sayso_verdicts_total\{verdict="ask"\} (\S+)', text)[1])

        with crew.connection_to(first) as one, crew.connection_to(second) as other:
            before = asked(one)
            for connection in (one, other, other):
                assert b"pending" in send(connection, "/api/v1/approvals", key, {"summary": "Go"}).read()
                status = json.load(send(connection, "/api/v1/status"))
                assert (status["pid"], status["workers"]) == (crew.parent.pid, 2)
            assert asked(one) == asked(other) == before + 3

    def test_the_answer_to_a_servers_question_reaches_its_session_through_any_worker(self, crew):
        sayso = crew.sayso
        sayso.offer("asking", command=ASKING)
        key = sayso.new_token("asked", "agent")
        for own, foreign in (crew.workers(), crew.workers()[::-1]):
            with (
                crew.connection_to(own) as beginning,
                crew.connection_to(foreign) as calling,
                crew.connection_to(foreign) as answering,
            ):
                session = begin(beginning, "asking", key)
                # This call is far longer than what a worker reads before it hands the connection over.
                call = message("tools/call", name="test_elicitation", arguments={"message": "x" * 2_000_000})
                stream = send(calling, "/mcp/asking", key, call, session)
                question = json.loads(next(line for line in stream if b"elicitation/create" in line)[5:])
                answer = {"jsonrpc": "2.0", "id": question["id"], "result": {"action": "decline"}}
                assert send(answering, "/mcp/asking", key, answer, session).status == 202
                assert b"decline" in stream.read()
                with crew.connection_to(foreign) as stranger:
                    assert send(stranger, "/mcp/asking", "wrong", message("ping"), session).status == 401

    def test_the_official_client_answers_a_servers_question(self, crew):
        url, key = crew.sayso.offer("asking", command=ASKING), crew.sayso.new_token("official", "agent")

        async def decline(*_):
            return types.ElicitResult(action="decline")

        async def agent():
            # Each request has a new connection, which either worker may accept.
            http = httpx2.AsyncClient(
                headers={"Authorization": f"Bearer {key}"},
                timeout=PATIENCE,
                limits=httpx2.Limits(max_keepalive_connections=0),
            )
            transport = streamable_http_client(url, http_client=http)
            async with http, Client(transport, mode="legacy", elicitation_callback=decline) as client:
                return [await client.call_tool("test_elicitation", {"message": str(n)}) for n in range(8)]

        assert all("decline" in text_of(plain(result)) for result in asyncio.run(agent()))

    def test_a_dead_workers_session_goes_on_with_its_successor(self, crew):
        server, key = crew.sayso.simulator(), crew.sayso.new_token("bereft", "agent")
        crew.sayso.offer("sim", command=server.command)
        doomed, survivor = crew.workers()
        with crew.connection_to(doomed) as first, crew.connection_to(survivor) as second:
            session = begin(first, "sim", key)
            doomed.kill()
            eventually(lambda: not is_alive(doomed.pid))
            assert (
                b"ran read"
                in send(second, "/mcp/sim", key, message("tools/call", name="read"), session).read()
            )
        (successor,) = set(crew.workers()) - {survivor}
        assert [psutil.Process(pid).ppid() for pid in server.pids()[1:]] == [successor.pid]
        assert "A worker was ended by signal 9" in crew.errors.read_text()


@pytest.mark.slow
@pytest.mark.postgres
def test_no_worker_outlives_a_killed_parent(tmp_path, postgres):
    with (
        postgres.scratch_databases() as new_database,
        closing(Installation(tmp_path, database_url=new_database(True))) as sayso,
    ):
        crew = Crew(sayso)
        workers = crew.workers()
        assert len(workers) == 2
        crew.parent.send_signal(signal.SIGKILL)
        eventually(lambda: not any(is_alive(each.pid) for each in workers))
        assert sayso.crashes() == []
