"""Which texts end inside a transaction, checked against the engines."""

import sqlite3
from contextlib import closing

import psycopg
import pytest

from sayso.core.call import Call, Server
from sayso.policy import statements
from sayso.policy.sql.transactions import leaves_open
from tests.support.peers import tool

WRITE = "UPDATE t SET a = 1"
TRIGGER = "CREATE TRIGGER g AFTER INSERT ON t BEGIN UPDATE t SET a = 2; DELETE FROM t; END"
EITHER = [
    "BEGIN",
    "begin;",
    "/* first */ Begin Transaction -- now",
    f"BEGIN; {WRITE}",
    f"BEGIN; {WRITE}; COMMIT",
    f"BEGIN; {WRITE}; END TRANSACTION;",
    f"BEGIN; {WRITE}; ROLLBACK",
    f"BEGIN; {WRITE}; COMMIT; BEGIN",
    f"BEGIN; SAVEPOINT s; {WRITE}; ROLLBACK TO s",
    f"BEGIN; SAVEPOINT s; {WRITE}; RELEASE s",
    "BEGIN; SELECT '; COMMIT'",
    "BEGIN; -- COMMIT",
    "SELECT 'x; BEGIN'",
    "BEGIN; SELECT CASE WHEN true THEN 1 END",
    "BEGIN; SELECT '" + "x" * 100_000 + "; commit'",
    "BEGIN; SELECT '" + "x" * 100_000 + "; begin;'; COMMIT",
]
SQLITE = [
    "BEGIN IMMEDIATE",
    f"BEGIN TRANSACTION one; {WRITE}; COMMIT TRANSACTION one",
    "BEGIN; SAVEPOINT s; ROLLBACK TRANSACTION TO s",
    f"CREATE TABLE event (id int, begin date); BEGIN; {WRITE}",
    "BEGIN; CREATE TABLE event (id int, begin date); COMMIT",
    "SAVEPOINT s",
    f"SAVEPOINT s; {WRITE}; RELEASE SAVEPOINT S",
    "SAVEPOINT s; SAVEPOINT u; RELEASE u",
    TRIGGER,
    f"BEGIN; {TRIGGER}",
    f"BEGIN; {TRIGGER}; COMMIT",
]
POSTGRES = [
    "START TRANSACTION ISOLATION LEVEL SERIALIZABLE",
    "BEGIN READ ONLY",
    "BEGIN; COMMIT AND CHAIN",
    "BEGIN; COMMIT AND NO CHAIN",
    "BEGIN; ABORT",
    "DO $$ BEGIN PERFORM 1; BEGIN PERFORM 2; END; END $$",
    "BEGIN; DO $x$ BEGIN PERFORM 1; END; $x$",
    "BEGIN; CREATE OR REPLACE FUNCTION f() RETURNS int LANGUAGE sql BEGIN ATOMIC SELECT 1; END",
    r"BEGIN; SELECT U&'\0041'",
]


@pytest.mark.parametrize("text", EITHER + SQLITE, ids=lambda text: text[:60])
def test_as_sqlite_has_it(text):
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as database:
        database.executescript(f"CREATE TABLE t (a); {text}")
        assert leaves_open(text, "sqlite") == database.in_transaction


def test_as_postgres_has_it(postgres):
    with psycopg.connect(postgres.new_database(), autocommit=True) as database:
        database.execute("CREATE TABLE t (a int)")
        for text in EITHER + POSTGRES:
            database.execute(text)
            is_open = database.info.transaction_status != psycopg.pq.TransactionStatus.IDLE
            assert leaves_open(text, "postgres") == is_open, text[:80]
            database.rollback()


@pytest.mark.parametrize(
    ("text", "is_open"),
    [
        ("SET autocommit = 0", True),
        ("SET SESSION autocommit=OFF; UPDATE t SET a = 1; COMMIT", True),
        ("SET autocommit = 0; UPDATE t SET a = 1; COMMIT; SET autocommit = 1", False),
        ("SET @@autocommit = 0", True),
        ("XA START 'x'", True),
        (r"BEGIN; UPDATE t SET a = 'it\'s'; COMMIT", False),
        ("BEGIN TRAN; UPDATE t SET a = 1", True),
        ("BEGIN TRANSACTION; UPDATE t SET a = 1; COMMIT TRAN", False),
        ("START TRANSACTION; UPDATE t SET a = 1; COMMIT WORK", False),
        ("CREATE PROCEDURE p() BEGIN SELECT 1; START TRANSACTION; IF 1 THEN SELECT 2; END IF; END", False),
    ],
)
def test_by_the_manual_of_mysql(text, is_open):
    assert leaves_open(text, "mysql") == is_open


@pytest.mark.parametrize(
    ("about", "hint", "text", "is_refused"),
    [
        ("Run SQL", None, "BEGIN TRANSACTION", True),
        ("Run SQL", None, "BEGIN TRANSACTION\nUPDATE t SET a = 1\nCOMMIT", False),
        ("Run SQL on PostgreSQL", None, "BEGIN; UPDATE t SET a = 'commit'", True),
        ("Search the PostgreSQL manual", True, "start transaction syntax", False),
    ],
)
def test_a_tool_with_no_entry_is_refused_only_what_is_plain(about, hint, text, is_refused):
    definition = tool("run", hint, description=about, inputSchema={"properties": {"query": {}}})
    call = Call("agent", Server("db", "", ""), "run", definition, {"query": text})
    assert bool(statements.refusal((), call)) == is_refused
