"""Always allow, with `approve` and in `watch`."""

import sqlite3
from contextlib import closing

import pytest

from tests.support.peers import eventually, outcome


@pytest.mark.slow
def test_approve_always_with_no_terminal(sayso, server):
    client = sayso.relay(server, wait=0)
    request_id = client.hold("write", {"path": "/srv/site/a"})
    printed = sayso.output("approve", request_id, "--always", SAYSO_TOKEN=sayso.token)
    assert """when: 'under(args.path, "/srv/site")'""" in printed
    assert [outcome(client, "write", {"path": path}) for path in ("/srv/site/b", "/b")] == ["ran", "pending"]


@pytest.mark.slow
def test_watch_shows_the_rule_and_asks(sayso, server):
    client = sayso.relay(server, wait=0)
    client.hold("write", {"path": "/srv/site/a", "note": "\x1b[2J"})
    request_id = client.hold("write", {"path": "/srv/site/b"})
    watch = sayso.terminal("watch")
    for key, answer in [("s", "al[w]ays"), ("w", "1 other waiting request"), ("", "al[w]ays")]:
        watch.expect("> |N] ")
        watch.sendline(key)
        watch.expect_exact(answer)
    assert sayso.show(request_id)["status"] == "pending"
    watch.expect_exact("> ")
    watch.sendline("w")
    watch.expect_exact("[y/N] ")
    assert "\x1b[2J" not in watch.before
    watch.sendline("y")
    watch.expect_exact("The rule is in the policy.")
    assert outcome(client, "write", {"path": "/srv/site/c"}) == "ran"


@pytest.mark.slow
def test_only_reads_asks_at_a_terminal_and_can_be_taken_back(sayso, server):
    client = sayso.relay(server, wait=0)
    terminal = sayso.terminal("approve", client.hold("write", {"n": 1}), "--only-reads")
    terminal.expect("passes as a read.*N]: ")
    terminal.sendline("y")
    terminal.expect_exact("Approved")
    assert outcome(client, "write", {"n": 2}) == "ran"
    assert len(sayso.admin.get("/requests")["requests"]) == 1
    sayso.output("tools", "hold", "simulator", SAYSO_TOKEN=sayso.token)
    eventually(lambda: outcome(client, "write", {"n": 3}) == "pending")


@pytest.mark.slow
def test_a_write_of_sayso_db(sayso, tmp_path):
    with closing(sqlite3.connect(file := tmp_path / "shop.db")) as shop:
        shop.executescript("CREATE TABLE t (id integer PRIMARY KEY, a); INSERT INTO t VALUES (1, 0), (2, 0)")
        client = sayso.database(f"sqlite:///{file}")
        request_id = client.hold("execute_sql", {"sql": "UPDATE t SET a = 1 WHERE id = 1"})
        sayso.output("approve", request_id, "--always", SAYSO_TOKEN=sayso.token)
        client.resume(request_id)
        for sql in ("UPDATE t SET a = 2 WHERE id = 2", "UPDATE t SET a = 3"):
            client.call("execute_sql", {"sql": sql})
        assert shop.execute("SELECT a FROM t").fetchall() == [(1,), (2,)]
