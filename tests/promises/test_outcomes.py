"""The record claims no effect that was not seen, and says who gave an outcome."""

import json

import psycopg
import pytest

from tests.support.browser import expect, signed_in
from tests.support.peers import NODE_BIN, eventually, request_of, status_of, text_of
from tests.support.previews import preview_of


def ended(sayso, client, request_id):
    preview_of(sayso, request_id)
    sayso.approve(request_id)
    client.resume(request_id)
    return eventually(lambda: (request := sayso.show(request_id))["ended_at"] and request)


@pytest.mark.slow
def test_a_change_is_looked_for_afterwards(sayso, database):
    client, _ = database
    for sql, effect in [
        ("INSERT INTO t VALUES (77, 1)", "seen"),
        ("UPDATE t SET price = price + 1 WHERE id < 3", "seen"),
        ("UPDATE t SET price = 10.0 WHERE id = 9", None),
        ("DELETE FROM t WHERE id = 1000", None),
        ("DELETE FROM t WHERE id = 4", "seen"),
        ("DROP TABLE t", "seen"),
    ]:
        request = ended(sayso, client, client.send_sql(sql))
        assert (request["status"], request["effect"]) == ("succeeded", effect), sql


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
def test_an_error_in_plain_text_and_a_silent_no_op_are_no_success(sayso, database, new_page):
    client, own = database
    own.execute("CREATE UNIQUE INDEX once ON t (id)")
    for kind in ("UPDATE", "DELETE"):
        own.execute(f"CREATE TRIGGER no_{kind} BEFORE {kind} ON t BEGIN SELECT RAISE(IGNORE); END")
    before = own.execute("SELECT * FROM t").fetchall()
    for sql, status in [
        ("UPDATE t SET price = 1 WHERE id = 1", "unknown"),
        ("DELETE FROM t WHERE id = 1", "unknown"),
        ("INSERT INTO missing VALUES (1)", "failed"),
        ("INSERT INTO t VALUES (1, 1)", "failed"),
    ]:
        request = ended(sayso, client, client.send_sql(sql))
        assert request["status"] == status, sql
    assert own.execute("SELECT * FROM t").fetchall() == before

    assert "Only expected: Adds at least 1 row" in sayso.output("show", request["id"])
    page = signed_in(new_page(sayso.admin.post("/sign-in-links", request=request["id"])["url"]))
    expect(page.locator("#verdict")).to_contain_text("answered with an error")
    expect(page.get_by_text("Adds at least 1 row")).to_be_hidden()


def test_a_file_is_looked_at_afterwards(sayso, files, filesystem):
    first, second = str(files / "a"), str(files / "b")
    edit = {"path": first, "edits": [{"oldText": "x", "newText": "y"}]}
    for name, arguments, effect in [
        ("write_file", {"path": first, "content": "x\r\n"}, "seen"),
        ("edit_file", {**edit, "dryRun": True}, None),
        ("edit_file", edit, "seen"),
        ("move_file", {"source": first, "destination": second}, "seen"),
    ]:
        request = ended(sayso, filesystem, filesystem.hold(name, arguments))
        assert (request["status"], request["effect"]) == ("succeeded", effect), name


@pytest.mark.nodejs
def test_a_transaction_must_come_whole_also_with_no_policy(sayso, postgres):
    dsn = postgres.new_database()
    with psycopg.connect(dsn, autocommit=True) as own:
        own.execute("CREATE TABLE t AS SELECT 1 AS a")
        client = sayso.relay([NODE_BIN / "dbhub", "--transport", "stdio", "--dsn", dsn], wait=0)
        for sql in ("BEGIN", "START TRANSACTION; UPDATE t SET a = 2"):
            answer = client.call("execute_sql", {"sql": sql})
            assert (status_of(answer), "whole transaction in one call" in text_of(answer)) == ("denied", True)
        whole = client.hold("execute_sql", {"sql": "BEGIN; UPDATE t SET a = 3; COMMIT"})
        sayso.approve(whole)
        assert status_of(client.resume(whole)) == "ran"
        assert own.execute("SELECT a FROM t").fetchall() == [(3,)]


def test_a_late_report_corrects_what_a_person_settled(sayso, server, new_page):
    client, other = sayso.relay(server, wait=0), sayso.relay(server, wait=0)
    slow = client.hold("write", {"do": "block", "request_id": 1})
    sayso.approve(slow)
    assert request_of(client.result(client.start_resume(slow)))["status"] in ("approved", "running")
    eventually(server.calls)
    sayso.admin.decide(slow, "withdraw")
    sayso.admin.decide(slow, "settle", ran=False)
    page = signed_in(new_page(sayso.admin.post("/sign-in-links", request=slow)["url"]))
    expect(page.locator(".timeline")).to_contain_text("ada found that it did not run")
    repeat = other.hold("write", {"do": "block", "request_id": 2})
    sayso.approve(repeat)

    server.release()
    assert "ran write" in text_of(sayso.await_status(slow, "succeeded")["result"])
    expect(page.locator("#verdict")).to_contain_text("has since reported that it succeeded")
    expect(page.locator(".timeline")).not_to_contain_text("The server answered")
    assert status_of(other.resume(repeat)) == "stale"
    assert len(server.calls()) == 1

    receipt = sayso.folder / "receipt.json"
    receipt.write_text(json.dumps(sayso.admin.get(f"/requests/{slow}/receipt")))
    told = sayso.output("audit", "verify", str(receipt))
    assert "ada settled it by hand: it did not run" in told
    assert "Its last status here is succeeded" in told
