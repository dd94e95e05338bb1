"""A service whose files are deleted, moved or replaced allows nothing more, and makes way."""

import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from sayso import Denied, guard
from sayso.config.home import Home
from sayso.core.errors import Unavailable
from sayso.service.context import Service
from sayso.store.connection import Connection
from tests.support.installation import is_alive
from tests.support.peers import PATIENCE, eventually, held, request_of, text_of

pytestmark = pytest.mark.sqlite_only("is about SQLite's files")

ALLOW = "rules: [{name: writes, tool: write, then: allow}]"


def replace_database(home):
    other = Home(home.path.with_name("other"))
    other.prepare()
    Service(other, "http://127.0.0.1:1").close()
    other.database.replace(home.database)


LOSSES = {
    "home deleted": lambda home: shutil.rmtree(home.path.rename(home.path.with_name("deleted"))),
    "home moved": lambda home: home.path.rename(home.path.with_name("moved")),
    "database deleted": lambda home: home.database.unlink(),
    "database replaced": replace_database,
    "log deleted": lambda home: home.path.joinpath("sayso.db-wal").unlink(),
}
every_loss = pytest.mark.parametrize("lose", LOSSES.values(), ids=LOSSES)


def person_of_new_store(sayso):
    for name in ("token", "admin"):
        vars(sayso).pop(name, None)
    return sayso.token


def until_it_runs(client, name, arguments):
    eventually(lambda: not held(client.call(name, arguments)))


@pytest.mark.slow
@every_loss
def test_a_relay_goes_on_with_a_new_service_that_a_pause_reaches(sayso, server, lose):
    sayso.write_policy(ALLOW)
    client = sayso.relay(server, wait=0)
    until_it_runs(client, "write", {"n": 1})
    old = sayso.status()["pid"]

    lose(sayso.home)
    sayso.output("pause", SAYSO_TOKEN=person_of_new_store(sayso))
    eventually(lambda: not is_alive(old))
    sayso.write_policy(ALLOW)
    request_id = eventually(lambda: held(client.call("write", {"n": 2})).get("id"))
    until_it_runs(client, "read", {"n": 3})
    assert server.calls("write") == [{"n": 1}]

    sayso.output("unpause", SAYSO_TOKEN=sayso.token)
    client.resume(request_id)
    assert server.calls("write") == [{"n": 1}, {"n": 2}]
    sayso.await_status(request_id, "succeeded")
    eventually(lambda: sayso.log("read.passed"))
    assert {"read", "write"} <= {tool["name"] for tool in sayso.json("tools")}


@pytest.mark.slow
def test_a_write_just_after_the_home_is_deleted_is_not_allowed_by_the_old_rules(sayso, server):
    sayso.write_policy(ALLOW)
    client = sayso.relay(server, wait=0)
    until_it_runs(client, "write", {"n": 1})
    sayso.delete_home()
    eventually(lambda: request_of(client.call("write", {"n": 2}))["status"] == "pending")
    assert server.calls() == [{"n": 1}]


@every_loss
def test_a_transaction_that_was_under_way_permits_nothing(tmp_path, lose):
    home = Home(tmp_path / "home")
    home.prepare()
    with closing(Service(home, "http://127.0.0.1:1")) as service:
        with pytest.raises(Unavailable, match="deleted, moved or replaced"), service.change():
            lose(home)
        with pytest.raises(Unavailable), service.read():
            pass


def test_a_commit_that_the_loss_overtakes_permits_nothing(tmp_path, monkeypatch):
    home = Home(tmp_path)
    service = Service(home, "http://127.0.0.1:1")
    commit = Connection.commit
    monkeypatch.setattr(Connection, "commit", lambda self: home.database.unlink() or commit(self))
    with closing(service), pytest.raises(Unavailable, match="deleted"), service.change() as transaction:
        transaction.log("writes.paused", "ada")


@pytest.mark.slow
def test_calls_that_wait_are_told_that_their_request_is_gone(sayso, server, monkeypatch):
    for name in ("SAYSO_HOME", "BROWSER"):
        monkeypatch.setenv(name, sayso.environment[name])
    client, ran = sayso.relay(server, wait=600), []
    call = client.start_call("write")

    @guard(wait=2 * PATIENCE)
    def refund():
        ran.append(1)

    with ThreadPoolExecutor() as pool:
        guarded = pool.submit(refund)
        sayso.await_pending(2)
        sayso.home.database.unlink()
        assert "deleted or replaced" in text_of(client.result(call))
        with pytest.raises(Denied, match="deleted or replaced"):
            guarded.result()
    assert (server.calls(), ran) == ([], [])


def test_what_a_moved_home_had_logged_is_whole(sayso, server):
    client = sayso.relay(server, wait=0)
    request_id = client.hold("write")
    client.close()
    old = sayso.status()["pid"]
    moved = sayso.home.path.rename(sayso.folder / "moved")
    eventually(lambda: not is_alive(old))

    assert not sayso.home.path.exists()
    with closing(sqlite3.connect(moved / "sayso.db")) as database:
        assert database.execute("SELECT id FROM requests").fetchall() == [(request_id,)]


@pytest.mark.slow
def test_a_service_started_by_hand_says_why_it_leaves(sayso):
    service = sayso.serve_by_hand()
    sayso.home.database.unlink()
    assert service.wait(PATIENCE) == 1
    assert b"was deleted, moved or replaced" in service.stderr.read()


@pytest.mark.slow
@pytest.mark.parametrize("entrance", ["gateway"], indirect=True)
def test_a_gateways_client_finds_a_new_service_on_the_same_port(sayso, server):
    sayso.write_policy(ALLOW)
    client = sayso.relay(server, wait=0)
    until_it_runs(client, "write", {"n": 1})
    old = sayso.status()

    LOSSES["log deleted"](sayso.home)
    new = eventually(sayso.status)
    assert (new["url"], new["pid"] != old["pid"]) == (old["url"], True)
    eventually(lambda: not is_alive(old["pid"]))
    until_it_runs(client, "write", {"n": 2})
    assert len(sayso.log("request.created")) == len(server.calls()) == 2


def test_sqlite_syncs_to_the_disk_itself(tmp_path):
    with closing(Service(Home(tmp_path), "http://127.0.0.1:1")) as service, service.read() as snapshot:
        pragmas = ("synchronous", "fullfsync", "checkpoint_fullfsync")
        assert [snapshot.value(f"PRAGMA {name}") for name in pragmas] == [2, 1, 1]
