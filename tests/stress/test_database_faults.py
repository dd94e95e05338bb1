"""A write of `sayso db` is whole or absent, and is reported truly, wherever its connection or process ends."""

import itertools
import os
import select
import socket
import sys
import threading
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.support.databases import Refused, only
from tests.support.peers import RawClient, eventually, request_of, status_of
from tests.support.previews import preview_of

WRITE = "DELETE FROM customers WHERE id = 1"
STEPS = ["run", "prepare", "commit", *map(str, range(1, 1 + int(os.environ.get("KILL_STEPS", "0"))))]


class Cutter:
    """Stands before a database, and cuts the connection at one of the client's messages: before it or after it."""

    def __init__(self, url):
        parts = urlsplit(url)
        self._upstream, self._listener = (parts.hostname, parts.port), socket.create_server(("127.0.0.1", 0))
        self.url = url.replace(f":{parts.port}/", f":{self._listener.getsockname()[1]}/")
        self.should_cut = lambda message: None
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._carry, args=(self._listener.accept()[0],), daemon=True).start()

    def _carry(self, client):
        with client, socket.create_connection(self._upstream) as server, suppress(OSError):
            while True:
                for source in select.select([client, server], [], [])[0]:
                    if not (data := source.recv(1 << 20)):
                        return
                    when = self.should_cut(data) if source is client else None
                    if when != "before":
                        (server if source is client else client).sendall(data)
                    if when == "after":
                        server.recv(1)
                    if when:
                        return


@only("postgres", "mysql")
@pytest.mark.parametrize("when", ["before", "after"])
def test_a_connection_that_is_cut_at_any_step(db, when):
    before, outcomes = db.shop().dump(), []
    with closing(Cutter(db.url)) as cutter:
        served = db.served(cutter.url)
        card = served.preview(WRITE)
        for step in itertools.count():
            served.read("SELECT 1")
            messages = itertools.count()
            cutter.should_cut = lambda _, step=step, messages=messages: next(messages) == step and when
            try:
                assert served.write(card, WRITE) is None
                outcomes.append("committed")
            except Refused as refusal:
                outcomes.append("unknown" if str(refusal).startswith("unknown") else "failed")
            cutter.should_cut, was_cut = lambda _: None, next(messages) > step
            has_changed = db.dump() != before
            assert outcomes[-1] in ("unknown", "committed" if has_changed else "failed"), step
            if has_changed:
                assert db.count("items") == 0
                served.undo()
                assert db.dump() == before
            if not was_cut:
                break
    assert outcomes.count("failed") > 10 and outcomes[-1] == "committed"
    assert outcomes.count("unknown") == (db.engine == "mysql")


@only("postgres")
def test_a_transaction_id_that_a_crash_has_lost_is_not_taken_for_ours(db, postgres):
    db.shop().run("CHECKPOINT")
    served = db.served()

    def crash(prepared):
        served.prepared = prepared
        with postgres.crashed():
            pass
        with closing(type(db)(db.engine, db.url)) as other:
            for _ in range(20):
                other.run("INSERT INTO customers (id) SELECT max(id) + 1 FROM customers")

    served.prepare = crash
    with pytest.raises(Refused, match="nothing was committed"):
        served.write(served.preview(WRITE), WRITE)
    with closing(type(db)(db.engine, db.url)) as other:
        assert other.count("items") == 5


@pytest.mark.slow
@pytest.mark.parametrize("step", STEPS)
def test_a_process_that_is_killed_at_any_step(sayso, db, step):
    before = db.shop().dump()
    command = [
        sys.executable,
        Path(__file__).parents[1] / "support/dying_db.py",
        step,
        "db",
        "--wait",
        "0",
        db.url,
    ]
    sayso.warm_up()
    dying = RawClient(command, sayso.environment, sayso.folder / "dying.stderr", sayso.folder)
    try:
        dying.initialize()
        request_id = dying.hold("execute_sql", {"sql": WRITE})
        preview_of(sayso, request_id)
        sayso.approve(request_id)
        dying.start_resume(request_id)
        eventually(
            lambda: dying.process.poll() is not None or sayso.show(request_id)["status"] == "succeeded"
        )
    finally:
        dying.kill()
    has_changed, client = db.dump() != before, sayso.database(db.url, wait=30)
    answer = client.call("sayso_resume", {"id": request_id})
    status = "succeeded" if status_of(answer) == "ran" else request_of(answer)["status"]
    assert status in ("succeeded" if has_changed else "failed", *["unknown"] * (db.engine != "postgres"))
    assert step.isdigit() or (has_changed, status == "unknown") == (
        step == "commit",
        step != "run" and db.engine != "postgres",
    )
    if has_changed:
        if status == "unknown":
            sayso.admin.decide(request_id, "settle", ran=True)
        assert sayso.run("undo", request_id, "--yes", SAYSO_TOKEN=sayso.token).returncode == 0
    assert db.dump() == before
