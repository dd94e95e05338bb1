"""Other parties' SQL servers, with the catalogue read through their own tools."""

import json

import pytest

from sayso.effects.database import catalogue
from sayso.policy.sql import analyse
from tests.support.databases import only
from tests.support.peers import NODE_BIN, TOOLS, outcome, status_of
from tests.support.previews import preview_of
from tests.support.smtp import MailServer

ONE_ROW = "rules: [{name: one-row, when: preview.rows <= 1, then: allow}]\n"
pytestmark = pytest.mark.nodejs


def connect(sayso, db, url=None, more=ONE_ROW):
    """A function that holds SQL, and the client."""
    if db.engine == "sqlite":
        sayso.write_policy(
            f"servers: {{db: {{sql: {{tool: '*_query', argument: query, dialect: sqlite}}}}}}\n{more}"
        )
        command, tool, argument = (
            [TOOLS / "sqlite-server/bin/mcp-server-sqlite", "--db-path", db.url[9:]],
            "write_query",
            "query",
        )
    else:
        sayso.write_policy(
            f"servers: {{db: {{sql: {{tool: execute_sql, argument: sql, dialect: {db.engine}}}}}}}\n{more}"
        )
        address = (url or db.url).replace("mysql:", "mariadb:")
        command, tool, argument = (
            [NODE_BIN / "dbhub", "--transport", "stdio", "--dsn", address],
            "execute_sql",
            "sql",
        )
    client = sayso.relay(command, "--name", "db", wait=0)

    def hold(sql):
        request_id = client.hold(tool, {argument: sql})
        return request_id, preview_of(sayso, request_id)

    return hold, client


@pytest.mark.parametrize("dialect", catalogue.QUERIES)
def test_the_catalogue_is_read_by_a_proven_read(dialect):
    assert analyse(catalogue.QUERIES[dialect], dialect).is_read


@only("postgres", "mysql")
def test_cascades_are_counted_and_a_trigger_makes_the_count_a_floor(sayso, db):
    db.shop(300, 1700).run(
        postgres="CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RETURN NEW; END $$;"
        "CREATE TRIGGER noted AFTER UPDATE ON items FOR EACH ROW EXECUTE FUNCTION f()",
        mysql="CREATE TRIGGER noted AFTER UPDATE ON items FOR EACH ROW SET @a = 1",
    )
    hold, client = connect(sayso, db)
    cascade, preview = hold("DELETE FROM customers WHERE id = 1")
    assert preview["summary"] == "Deletes 1 row of customers, 300 rows of orders and 1,700 rows of items."
    triggered, preview = hold("UPDATE items SET note = 'x' WHERE id = 1")
    assert (
        preview["summary"] == "Updates at least 1 row of items." and "trigger noted" in preview["warnings"][0]
    )
    assert [each["id"] for each in sayso.pending()] == [cascade, triggered]

    _, preview = hold(
        "BEGIN; UPDATE orders AS o SET total = 1 WHERE o.id < 2; INSERT INTO items VALUES (-1, 0, 'a'); COMMIT"
    )
    assert preview["summary"] == "Updates 2 rows of orders; adds 1 row to items."
    assert (
        hold("UPDATE customers SET status = 'x' WHERE name <> 'Today Inc' AND now() > '2001-01-01'")[1][
            "rows"
        ]
        == 2
    )
    if db.engine == "postgres":
        upsert = "INSERT INTO customers (id, name) VALUES (2, 'B'), (9, 'N') "
        upsert += "ON CONFLICT (id) DO UPDATE SET name = excluded.name"
        assert hold(upsert)[1]["summary"] == "Updates 1 row of customers; adds 1 row to customers."
    else:
        assert (
            hold("UPDATE orders o JOIN customers c ON c.id = o.customer SET o.total = c.id")[1]["rows"] == 300
        )

    sayso.approve(cascade)
    db.insert("items", [(5000, 0, "late")])
    assert status_of(client.resume(cascade)) == "stale" and db.count("customers") == 3


@only("postgres", "mysql")
def test_no_read_and_no_preview_reaches_a_function_that_may_write(sayso, db):
    db.shop().run(
        postgres="""CREATE FUNCTION touch() RETURNS int LANGUAGE sql AS $$ DELETE FROM items; SELECT 1 $$;
            CREATE FUNCTION archive(orders) RETURNS int LANGUAGE sql AS $$ SELECT touch() $$""",
        mysql="CREATE FUNCTION touch() RETURNS int MODIFIES SQL DATA BEGIN DELETE FROM items; RETURN 1; END",
    )
    db.run("""CREATE VIEW touched AS SELECT id FROM customers WHERE id = touch();
        CREATE VIEW outer_view AS SELECT * FROM touched;
        CREATE VIEW plain AS SELECT id, now() AS at FROM customers""")
    hold, client = connect(sayso, db)
    reads = ["SELECT * FROM outer_view", *["SELECT o.archive FROM orders o"] * (db.engine == "postgres")]
    assert {outcome(client, "execute_sql", {"sql": sql}) for sql in reads} == {"pending"}
    assert outcome(client, "execute_sql", {"sql": "SELECT * FROM plain"}) == "ran"
    request_id, preview = hold("DELETE FROM touched")
    sayso.reject(request_id)
    assert "would run the function touch" in preview["reason"] and db.count("items") == 5


@only("postgres")
def test_approvers_are_told_if_the_server_reports_more_rows_than_they_saw(sayso, db, request):
    request.addfinalizer((smtp := MailServer()).close)
    db.run(
        "CREATE TABLE t AS SELECT id, 0 AS n FROM generate_series(1, 400) id; ALTER TABLE t ENABLE ROW LEVEL SECURITY"
    )
    db.run(
        "CREATE POLICY few ON t FOR SELECT USING (id <= 5); CREATE POLICY every ON t FOR UPDATE USING (true)"
    )
    sayso.home.prepare()
    sayso.home.write(sayso.home.config, json.dumps({"notify": {"mail": smtp.channel()}}))
    bo = sayso.api(sayso.new_token("bo", "approver", email="bo@example.com"))
    hold, client = connect(sayso, db, db.as_user("SELECT, UPDATE"))
    request_id, preview = hold("UPDATE t SET n = 1")
    assert preview["summary"] == "Updates at least 5 rows of t." and "row policy" in preview["warnings"][0]
    bo.decide(request_id, "approve")
    client.resume(request_id)
    request = sayso.await_status(request_id, "succeeded")
    assert request["effect"] == "exceeded" and "400 rows" in request["reason"]
    assert "More rows than were shown" in smtp.await_one("bo@example.com", "400 rows")["Subject"]


@only("sqlite")
def test_the_entry_that_a_card_suggests_gives_a_preview(sayso, db):
    db.shop()
    client = sayso.relay([TOOLS / "sqlite-server/bin/mcp-server-sqlite", "--db-path", db.url[9:]], wait=0)
    sayso.write_policy(
        sayso.show(client.hold("write_query", {"query": "DELETE FROM items"}))["suggested_entry"]
    )
    # This server does not turn foreign keys on, so nothing cascades.
    preview = preview_of(sayso, client.hold("write_query", {"query": "DELETE FROM customers WHERE id = 1"}))
    assert preview["summary"] == "Deletes 1 row of customers."


def test_no_count_is_taken_for_measured_where_more_can_change_unseen(sayso, db):
    db.shop().run(
        postgres="CREATE FUNCTION f() RETURNS int LANGUAGE sql AS $$ DELETE FROM items; SELECT 1 $$;"
        "CREATE TABLE t (id int, n int DEFAULT f())",
        mysql="SELECT 1",
        sqlite="CREATE TABLE t (id integer PRIMARY KEY ON CONFLICT REPLACE)",
    )
    is_mysql = db.engine == "mysql"
    hold, _ = connect(sayso, db, db.as_user("SELECT, UPDATE, DELETE", on="customers") if is_mysql else None)
    write = "DELETE FROM customers WHERE id = 1" if is_mysql else "INSERT INTO t (id) VALUES (1)"
    assert " at least 1 row " in hold(write)[1]["summary"]
    later = "UPDATE customers SET name = 'x' WHERE id = 3; DELETE FROM items WHERE id IN (SELECT 99)"
    assert is_mysql or "A later statement" in hold(later)[1]["warnings"][0]
    assert len(sayso.pending()) == 2 - is_mysql
