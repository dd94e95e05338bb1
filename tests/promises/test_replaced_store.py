"""A home notices that its store has gone back in time, or is a new one."""

import os
import shutil
import signal
import sqlite3
from contextlib import closing

import pytest

from tests.promises.test_lost_store import (
    ALLOW,
    person_of_new_store,
    until_it_runs,
)
from tests.support.installation import is_alive
from tests.support.peers import eventually, held

pytestmark = pytest.mark.sqlite_only("is about SQLite's files")


def back_up(sayso, file):
    sayso.output("store", "backup", str(file))


def snapshot(sayso, file):
    with closing(sqlite3.connect(sayso.home.database)) as source, closing(sqlite3.connect(file)) as target:
        source.backup(target)


def copy_while_stopped(sayso, file):
    end(sayso, signal.SIGTERM)
    shutil.copyfile(sayso.home.database, file)


def end(sayso, how):
    if status := sayso.status():
        os.kill(status["pid"], how)
        eventually(lambda: not is_alive(status["pid"]))


def approved_request(sayso, server):
    client = sayso.relay(server, wait=0)
    request_id = client.hold("write", {"n": 1})
    sayso.approve(request_id)
    client.close()
    return request_id


def assert_restored(sayso, server, request_id, statuses=("unknown",)):
    client = sayso.relay(server, wait=0)
    client.call("sayso_resume", {"id": request_id})
    assert sayso.json("show", request_id)["status"] in statuses
    assert "paused all writes" in sayso.run("doctor", "--no-start").stdout
    assert server.calls("write") == [{"n": 1}]
    sayso.output("audit", "verify")
    return client


@pytest.mark.slow
@pytest.mark.parametrize("place", [os.replace, shutil.copyfile])
@pytest.mark.parametrize("ending", [None, signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize("copy", [back_up, snapshot, copy_while_stopped])
# Each two of the three still meet.
@pytest.mark.spare(
    when=lambda case: ((case["ending"] is None) == (case["copy"] is back_up)) == (case["place"] is os.replace)
)
def test_an_older_copy_in_the_stores_place_runs_nothing_again(sayso, server, copy, ending, place):
    request_id, file = approved_request(sayso, server), sayso.folder / "copy.db"
    copy(sayso, file)
    client = sayso.relay(server, wait=0)
    client.resume(request_id)
    sayso.await_status(request_id, "succeeded")
    client.close()
    old = sayso.status()["pid"]
    if ending:
        end(sayso, ending)
    place(file, sayso.home.database)
    eventually(lambda: not is_alive(old))

    # SQLite applies a killed service's journal to a plain copy, which may bring that up to date.
    has_journal = (copy, ending) == (copy_while_stopped, signal.SIGKILL)
    client = assert_restored(sayso, server, request_id, ["unknown", *["succeeded"] * has_journal])
    eventually(lambda: "older copy" in client.stderr())


@pytest.mark.slow
def test_a_backup_in_a_new_home_is_restored_once(sayso, server):
    request_id, file = approved_request(sayso, server), sayso.folder / "copy.db"
    back_up(sayso, file)
    client = sayso.relay(server, wait=0)
    client.resume(request_id)
    client.close()
    end(sayso, signal.SIGTERM)
    sayso.delete_home()
    sayso.home.prepare()
    file.replace(sayso.home.database)
    assert_restored(sayso, server, request_id).close()

    sayso.output("unpause", SAYSO_TOKEN=sayso.token)
    end(sayso, signal.SIGKILL)
    assert "paused" not in sayso.run("doctor", "--no-start").stdout


@pytest.mark.slow
@pytest.mark.parametrize("is_paused", [True, False])
def test_a_new_store_keeps_the_pause_and_says_that_there_was_another(sayso, server, is_paused):
    sayso.write_policy(ALLOW)
    client = sayso.relay(server, wait=0)
    until_it_runs(client, "write", {"n": 1})
    for command in ["pause"] if is_paused else ["pause", "unpause"]:
        sayso.output(command, SAYSO_TOKEN=sayso.token)
    sayso.home.database.unlink()

    eventually(lambda: "had another store" in client.stderr())
    if is_paused:
        eventually(lambda: held(client.call("write", {"n": 2})))
    else:
        until_it_runs(client, "write", {"n": 2})
    assert len(server.calls("write")) == (1 if is_paused else 2)
    person_of_new_store(sayso)
    assert len(sayso.log("store.replaced")) == 1
    report = sayso.run("doctor", "--no-start").stdout
    assert ("had another store" in report, "It verifies" in report) == (True, True)
    assert ("paused all writes" in report) == is_paused


@pytest.mark.slow
def test_a_relay_says_that_the_policy_went_with_the_home(sayso, server):
    client = sayso.relay(server)
    call_id = client.start_call("write")
    sayso.approve(eventually(lambda: list(sayso.admin.requests("pending")))[0]["id"])
    client.result(call_id)  # So the relay has had news from this home.
    assert "home" not in client.stderr()
    sayso.delete_home()
    eventually(lambda: "policy" in client.stderr())


@pytest.mark.slow
def test_a_restore_sets_aside_the_store_that_a_relay_has_made_meanwhile(sayso, server):
    client, file = sayso.relay(server, wait=0), sayso.folder / "copy.db"
    request_id = client.hold("write")
    back_up(sayso, file)
    assert "Move it out of" in sayso.run("store", "restore", str(file)).stderr
    old = eventually(sayso.status)["pid"]
    sayso.home.database.unlink()
    eventually(lambda: (sayso.status() or {"pid": old})["pid"] != old)

    sayso.output("store", "restore", str(file))
    assert sayso.json("show", request_id)["status"] == "pending"
    assert "had another store" not in sayso.run("doctor", "--no-start").stdout
    assert len(list(sayso.home.path.glob("sayso-replaced-*.db"))) == 1
