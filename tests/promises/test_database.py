"""`sayso db` from a client to a real engine: what is committed, what is undone, and who is asked."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from sayso.core import limits
from sayso.core.errors import Conflict, InvalidInput
from tests.support.databases import PASSWORD, only
from tests.support.peers import eventually, request_of, status_of, text_of
from tests.support.previews import preview_of

DELETE = {"sql": "DELETE FROM customers WHERE id = 1"}
ROW_RULES = """
rules:
  - {name: one-row, when: preview.rows <= 1, then: allow}
  - {name: many-rows, when: preview.rows > 100, then: ask, approvers: {dba: 2}}
"""
one_store = pytest.mark.sqlite_only("It is about the agent's database, and the others try both stores.")


def sql(client, text, *parameters):
    result = client.call(
        "execute_sql", {"sql": text, "parameters": parameters} if parameters else {"sql": text}
    )
    is_under_way = status_of(result) in ("approved", "running")
    return client.resume(request_of(result)["id"]) if is_under_way else result


def held(sayso, client, text):
    request_id = client.hold("execute_sql", {"sql": text})
    return request_id, preview_of(sayso, request_id)


def committed(sayso, client, text):
    request_id, _ = held(sayso, client, text)
    sayso.approve(request_id)
    assert not (result := client.resume(request_id)).get("isError"), result
    return sayso.await_status(request_id, "succeeded")["id"]


def export_of(sayso):
    sayso.output("audit", "export", str(folder := sayso.folder / "export"))
    return "".join(file.read_text() for file in folder.iterdir())


def undo(sayso, request_id):
    return sayso.run("undo", request_id, "--yes", SAYSO_TOKEN=sayso.token)


@pytest.mark.slow
@one_store
@pytest.mark.both_entrances
@pytest.mark.quick_gateway
def test_the_agent_explores_deletes_and_a_person_takes_it_back(sayso, db):
    before = db.shop(300, 1700).dump()
    client = sayso.database(db.url)
    assert "orders" in text_of(client.call("list_tables"))
    described = client.call("describe_table", {"table": "orders"})["structuredContent"]
    assert (described["primary_key"], described["referenced_by"][0]["table"]) == (["id"], "items")
    mark = "$1" if db.engine == "postgres" else "?"
    assert sql(client, f"SELECT name FROM customers WHERE id = {mark}", 1)["structuredContent"]["rows"] == [
        {"name": "Ann"}
    ]
    assert "nmae" in text_of(sql(client, "UPDATE customers SET nmae = 1")) and sayso.pending() == []

    request_id, preview = held(sayso, client, DELETE["sql"])
    assert preview["summary"] == "Deletes 1 row of customers, 300 rows of orders and 1,700 rows of items."
    assert "It can be undone for 7 days." in sayso.output("show", request_id) and db.dump() == before
    sayso.approve(request_id)
    assert client.resume(request_id)["structuredContent"]["changed"][2]["deleted"] == 1700
    assert sayso.await_status(request_id, "succeeded")["effect"] == "seen" and db.count("items") == 0

    done = undo(sayso, request_id)
    assert (done.returncode, db.dump()) == (0, before), done.stderr
    again = undo(sayso, request_id)
    assert (again.returncode, "undone it already" in again.stderr, db.dump()) == (1, True, before)

    exported = export_of(sayso) + json.dumps(sayso.admin.get(f"/requests/{request_id}/receipt"))
    assert "item 1699" not in exported
    stored = b"".join(
        file.read_bytes()
        for file in sayso.home.path.iterdir()
        if file.is_file() and file.name != "config.yaml"
    )
    assert PASSWORD not in exported + json.dumps(sayso.show(request_id)) and PASSWORD.encode() not in stored


@pytest.mark.slow
@only("sqlite")
def test_rules_get_the_whole_count_and_a_larger_effect_needs_its_own_quorum(sayso, db):
    db.shop(300, 1700)
    sayso.write_policy(ROW_RULES)
    client = sayso.database(db.url)
    request_id, _ = held(sayso, client, DELETE["sql"])
    assert sayso.show(request_id)["approvers"] == {"dba": 2}

    request_id, _ = held(sayso, client, "UPDATE items SET note = 'x' WHERE id < 2 OR note = 'late'")
    db.run("UPDATE items SET note = 'late' WHERE id > 1000")
    sayso.approve(request_id)
    answer = client.resume(request_id)
    again = sayso.show(sayso.await_status(request_id, "stale")["asked_again_as"])
    assert (status_of(answer), again["id"] in text_of(answer), db.count("items WHERE note = 'x'")) == (
        "stale",
        True,
        0,
    )
    assert (again["preview"]["summary"], again["approvers"]) == ("Updates 701 rows of items.", {"dba": 2})
    for name in ("bo", "cy"):
        sayso.person(name, "dba").decide(again["id"], "approve")
    assert status_of(client.resume(again["id"])) == "ran" and db.count("items WHERE note = 'x'") == 701


@one_store
@only("postgres")
def test_a_read_that_writes_is_held_and_a_catalogue_read_passes(sayso, db):
    db.shop().run("""CREATE FUNCTION archive(orders) RETURNS int LANGUAGE sql
        AS $$ UPDATE items SET note = 'x'; SELECT 1 $$;
        CREATE VIEW archiving AS SELECT o.archive FROM orders o""")
    client = sayso.database(db.url)
    for text in (
        "SELECT o.archive FROM orders o",
        "SELECT * FROM archiving",
        "SELECT pg_terminate_backend(0)",
    ):
        assert status_of(sql(client, text)) == "pending"
    assert db.count("items WHERE note = 'x'") == 0
    assert (
        status_of(
            sql(
                client,
                "SELECT sind(30), pg_stat_get_numscans(oid) FROM pg_class WHERE relname OPERATOR(pg_catalog.~) 'x'",
            )
        )
        == "ran"
    )


@pytest.mark.slow
@one_store
@only("sqlite")
def test_a_vote_that_saw_no_effect_lets_no_row_change(sayso, db):
    db.shop()
    client = sayso.database(db.url)
    request_id, preview = held(sayso, client, "WITH items AS (SELECT 1) DELETE FROM main.items")
    assert preview["summary"] == "What it changes cannot be counted beforehand."
    sayso.approve(request_id)
    assert status_of(client.resume(request_id)) == "stale" and db.count("items") == 5


@pytest.mark.slow
@one_store
@only("sqlite")
def test_an_edit_is_previewed_and_guarded_too(sayso, db):
    db.shop()
    client = sayso.database(db.url)
    request_id, _ = held(sayso, client, "DELETE FROM items WHERE id < 3")
    assert sayso.approve(request_id, arguments={"sql": "DELETE FROM customers"})["status"] == "pending"
    assert sayso.show(request_id)["preview"]["rows"] == 11
    tried = sayso.admin.decide(request_id, "try-edit", arguments={"sql": "DELETE FROM items WHERE id = 4"})
    sayso.approve(
        request_id, arguments={"sql": "DELETE FROM items WHERE id = 4"}, preview=tried["preview"]["digest"]
    )
    assert status_of(client.resume(request_id)) == "ran" and (db.count("items"), db.count("customers")) == (
        4,
        3,
    )


@pytest.mark.slow
@only("sqlite")
def test_a_rehearsal_measures_voids_votes_and_is_logged(sayso, db):
    db.shop().run("CREATE TRIGGER t AFTER UPDATE ON customers BEGIN DELETE FROM items; END")
    sayso.write_policy("rules: [{name: two, when: '!sql.is_read', then: ask, approvers: {dba: 2}}]")
    client, bo = sayso.database(db.url), sayso.person("bo", "dba")
    request_id, preview = held(sayso, client, "UPDATE customers SET name = 'x'")
    assert preview["rows"] == 3
    bo.decide(request_id, "approve")
    bo.decide(request_id, "rehearse")
    assert (preview_of(sayso, request_id)["rows"], sayso.show(request_id)["votes"], db.count("items")) == (
        8,
        [],
        5,
    )

    sayso.write_policy("servers: {db: {rehearse: true}}")
    assert held(sayso, client, "UPDATE customers SET name = 'y'")[1]["rows"] == 8
    assert not held(sayso, client, "DROP TABLE items")[1]["is_measured"]
    assert [entry["actor"] for entry in sayso.log("preview.rehearsed")] == ["bo", "sayso"]
    sayso.admin.post("/pause")
    assert held(sayso, client, "UPDATE customers SET name = 'z'")[1]["rows"] == 3


@pytest.mark.slow
@one_store
@only("sqlite")
def test_masks_hold_for_the_agent_the_card_and_the_log_and_no_rule_lifts_them(sayso, db):
    db.shop()
    sayso.write_policy(
        "servers: {db: {mask: [customers.ssn]}}\nrules: [{name: all, when: '\"update\" in sql.kinds', then: allow}]"
    )
    client = sayso.database(db.url)
    assert sql(client, "SELECT * FROM customers")["structuredContent"]["rows"][0]["ssn"] == "[masked]"
    assert status_of(sql(client, "UPDATE customers SET name = 'x' WHERE id = 3")) == "ran"
    for text in ("SELECT id FROM customers WHERE ssn LIKE '1%'", "UPDATE customers SET name = ssn"):
        assert "masked column" in sayso.show(request_of(sql(client, text))["id"])["reason"]
    assert undo(sayso, committed(sayso, client, "DELETE FROM customers RETURNING ssn")).returncode == 0
    seen = export_of(sayso) + json.dumps(
        [client.messages, *map(sayso.show, (each["id"] for each in sayso.pending()))]
    )
    assert "22-3333" not in seen and db.count("customers WHERE ssn = '111-22-3333'") == 1


@pytest.mark.slow
@only("sqlite")
def test_an_undo_meets_the_rules_stops_at_later_work_and_ends_with_its_rows(sayso, db):
    db.shop()
    sayso.start_with_shifted_clock()
    client = sayso.database(db.url)
    first, second, third = (
        committed(sayso, client, f"UPDATE items SET note = 'x' WHERE id = {n}") for n in range(3)
    )
    assert "Only a person" in text_of(client.call("undo", {"request": first}))

    db.run("UPDATE items SET note = 'mine' WHERE id = 0")
    done = undo(sayso, first)
    assert (done.returncode, "note: mine" in done.stdout, db.count("items WHERE note = 'mine'")) == (
        1,
        True,
        1,
    )

    sayso.write_policy(
        "rules: [{name: two, tool: execute_sql, when: '\"items\" in sql.written_tables', "
        "then: ask, approvers: {dba: 2}}]"
    )
    done = undo(sayso, second)
    (waiting,) = sayso.pending()
    assert (done.returncode, waiting["approvers"], waiting["undoes"]) == (1, {"dba": 2}, second)
    with pytest.raises(InvalidInput, match="cannot be edited"):
        sayso.person("bo", "dba").decide(waiting["id"], "approve", arguments={"request": third})
    for name in ("cy", "di"):
        sayso.person(name, "dba").decide(waiting["id"], "approve")
    sayso.await_status(waiting["id"], "succeeded")
    assert db.rows("SELECT note FROM items WHERE id IN (1, 2)") == [("item 1",), ("x",)]

    sayso.output("audit", "erase", first, SAYSO_TOKEN=sayso.token)
    assert sayso.show(first)["undo"]["until"] is None and sayso.show(third)["undo"]["until"]
    sayso.pass_time(limits.UNDO_WINDOW + 60)
    with pytest.raises(Conflict, match="No rows of it are kept"):
        sayso.admin.decide(third, "undo")


@pytest.mark.slow
@only("sqlite")
@pytest.mark.both_entrances
def test_an_undo_needs_no_client(sayso, db):
    before = db.shop().dump()
    client = sayso.database(db.url)
    request_id = committed(sayso, client, DELETE["sql"])
    client.close()
    done = undo(sayso, request_id)
    assert (done.returncode, db.dump()) == (0, before), done.stderr


@one_store
@only("postgres")
def test_an_undo_with_no_relay_and_no_password_says_what_to_do(sayso, db):
    db.shop()
    client = sayso.database(db.url)
    request_id = committed(sayso, client, DELETE["sql"])
    client.close()
    done = undo(sayso, request_id)
    assert (done.returncode, "Start the agent's client" in done.stderr, sayso.pending()) == (1, True, [])


@one_store
@only("postgres")
def test_a_rejection_and_a_withdrawal_stop_what_still_runs(sayso, db):
    db.shop(1, 1000).run("""CREATE FUNCTION nap() RETURNS trigger LANGUAGE plpgsql
        AS $$ BEGIN PERFORM pg_sleep(50); RETURN NULL; END $$;
        CREATE TRIGGER slow AFTER UPDATE ON customers EXECUTE FUNCTION nap()""")
    client = sayso.database(db.url)

    def running(text):
        return db.count(
            f"pg_stat_activity WHERE state = 'active' AND application_name = 'sayso db' AND query LIKE '%{text}%'"
        )

    slow = "SELECT sum(a.id + b.id + c.id + d.id) FROM items a, items b, items c, items d"
    endless = f"DELETE FROM orders WHERE id < ({slow})"
    request_id = client.hold("execute_sql", {"sql": endless})
    eventually(lambda: running("ROW(%sum(a.id"))
    sayso.reject(request_id)
    eventually(lambda: not running("sum(a.id"), limits.LOOK_TIME - 3)

    request_id, _ = held(sayso, client, "UPDATE customers SET name = 'x'")
    sayso.approve(request_id)
    call = client.start_resume(request_id)
    eventually(lambda: running("UPDATE customers"))
    assert sayso.admin.decide(request_id, "withdraw")["status"] == "withdrawn"
    eventually(lambda: not running("UPDATE customers"), 10)
    client.result(call)
    assert status_of(client.resume(request_id)) == "withdrawn" and db.count("customers WHERE name = 'x'") == 0


@one_store
@only("postgres")
def test_a_rule_can_name_a_schema_and_covers_partitions(sayso, db):
    db.run("""CREATE SCHEMA billing; CREATE TABLE billing.invoices (id int) PARTITION BY LIST (id);
        CREATE TABLE old PARTITION OF billing.invoices DEFAULT; CREATE TABLE invoices (id int)""")
    sayso.write_policy("rules: [{name: billing, when: '\"billing.invoices\" in sql.tables', then: deny}]")
    client = sayso.database(db.url)
    outcomes = [
        status_of(sql(client, f"SELECT * FROM {name}")) for name in ("billing.invoices", "old", "invoices")
    ]
    assert outcomes == ["denied", "denied", "ran"]


@one_store
@only("sqlite")
def test_the_time_is_checked_again_at_the_claim(sayso, db):
    db.shop()
    sayso.start_with_shifted_clock()

    closing = (datetime.now(UTC) + timedelta(minutes=10)).isoformat()
    sayso.write_policy(
        f'rules: [{{name: window, when: \'"drop" in sql.kinds && now > timestamp("{closing}")\', then: deny}}]'
    )
    client = sayso.database(db.url)
    request_id, _ = held(sayso, client, "DROP TABLE items")
    sayso.approve(request_id)
    sayso.pass_time(20 * 60)
    assert status_of(client.resume(request_id)) == "denied" and db.count("items") == 5


@one_store
@only("postgres", "mysql")
def test_a_wrong_url_is_one_line_that_says_what_to_do(sayso, db):
    scheme, _, rest = db.url.partition("://")
    user, place = rest.partition(":")[0], rest.rpartition("@")[2]
    for url, advice in (
        (f"{scheme}://{user}:wrong-{PASSWORD}@{place}", "Check the user and the password"),
        (f"{scheme}://{user}:{PASSWORD}@127.0.0.1:{sayso.free_port()}/x", "Check the host and the port"),
        (f"{db.url}_not", "Check the database's name"),
        (f"{scheme}://{user}:a/{PASSWORD}@{place}", "percent-encode"),
        (f"{scheme}://{user}:{PASSWORD}#1@{place}", "percent-encode"),
        (f"oracle://{user}:{PASSWORD}@{place}", "Give the database as a URL"),
        ("sqlite:///no/such.db", "There is no file"),
    ):
        done = sayso.run("db", "--url-from", "DSN", DSN=url)
        assert (done.returncode, done.stderr.count("\n"), advice in done.stderr) == (1, 1, True), done.stderr
        assert PASSWORD not in done.stderr


@one_store
def test_a_read_inside_begin_and_commit_passes(sayso, db):
    client = sayso.database(db.shop().url)
    for text in ("BEGIN; SELECT 1; COMMIT", "BEGIN; SELECT count(*) FROM orders; COMMIT"):
        assert sql(client, text)["structuredContent"]["row_count"] == 1


@one_store
@pytest.mark.both_entrances
def test_reads_that_the_server_tells_by_itself_are_logged_and_end_with_a_new_rule(sayso, db):
    client = sayso.database(db.shop().url)
    reads = [f"SELECT ssn FROM customers WHERE id = {n}" for n in range(3)]
    assert [status_of(sql(client, text)) for text in reads] == ["ran"] * 3
    others = ["DELETE FROM items", "SELECT 1; DELETE FROM orders WHERE id = 1"]
    others += {"postgres": ["SELECT pg_sleep(0)"], "mysql": ["SELECT sleep(0)"], "sqlite": []}[db.engine]
    assert {status_of(sql(client, text)) for text in others} == {"pending"} and db.count("items") == 5
    eventually(lambda: len(sayso.log("read.passed")) == 3)

    sayso.write_policy("servers: {db: {mask: customers.ssn}}")
    eventually(lambda: "[masked]" in text_of(sql(client, reads[1])))
    sayso.write_policy("rules: [{name: no, when: '\"customers\" in sql.tables', then: deny}]")
    assert status_of(sql(client, "SELECT 1")) == "ran"
    assert status_of(sql(client, reads[1])) == "denied"
