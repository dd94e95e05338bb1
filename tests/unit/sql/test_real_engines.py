"""What `analyse` calls a read changes nothing on real PostgreSQL and SQLite."""

import random
import sqlite3
from collections import Counter
from contextlib import closing, suppress

import psycopg
import pytest

from sayso.policy.sql import analyse, vocabulary

ROUNDS = 2500
WRITES = [
    "DELETE FROM t",
    "UPDATE t SET a = a + 1",
    "INSERT INTO t VALUES (7)",
    "CREATE TABLE made (a int)",
    "WITH x AS (SELECT 1) DELETE FROM t",
]
OWN_WRITES = {
    "postgres": ["WITH d AS (DELETE FROM t RETURNING a) SELECT * FROM d", "SELECT * INTO made FROM t"],
    "sqlite": ["REPLACE INTO t VALUES (8)", "PRAGMA user_version = 3", "PRAGMA user_version(4)"],
}
QUERIES = [
    "SELECT {}",
    "SELECT a, {} FROM t",
    "SELECT DISTINCT ON (a) {} FROM t",
    "SELECT DISTINCT ON ((SELECT 1)) {} FROM t",
    "SELECT a FROM t WHERE NOT {} IS NULL",
    "SELECT a FROM t ORDER BY {}",
    "SELECT 1 FROM t GROUP BY a, {}",
    "SELECT * FROM {}",
    "SELECT * FROM t, LATERAL {}",
    "SELECT * FROM t JOIN {} ON true",
    "SELECT 1 FROM t JOIN t u ON {} IS NULL",
    "SELECT a * {} FROM t",
    "SELECT a FROM t LIMIT {}",
    "SELECT sum(a) OVER (ORDER BY a ROWS {} PRECEDING) FROM t",
    "WITH x AS (SELECT {}) SELECT * FROM x",
    "VALUES ({})",
]
HARMLESS = ["1", "a", "abs(1)", "lower('DELETE')", "'x;y'", "coalesce(1, 2)", "'\\d+'"]
WRITING = [
    "wipe(a)",
    "wipe(1)",
    "WIPE (1)",
    '"wipe"(1)',
    "app.abs(1)",
    "nextval('s')",
    "(1).wipe",
    "lcase(1)",
]
WRAPPERS = [
    *[("'", "'"), ("E'", "'"), ("'\\'", "'"), ("E'\\'", "'"), ('1 AS "', '"'), ("1 AS [", "]")],
    *[("1 AS `", "`"), ("$$", "$$"), ("$q$", "$q$"), ("1 AS a$$", "$$"), ("1 /*", "*/"), ("1 --", "\n")],
    *[("1 /* /*", "*/ */"), ("1 --\r", ""), ("$a(')", "--')"), ("E'a'\n'", "'"), ("1 #", "\n")],
]
NOISE = [*"'\"\\;\n\r \f\v`[]()$\u00a0", "''", "--", "/*", "*/", "/**/", "$$", "\\'", "-- '"]


def generated(rng, dialect):
    def write():
        return rng.choice(WRITES + OWN_WRITES[dialect])

    def expression():
        if (roll := rng.random()) < 0.6:
            return rng.choice(HARMLESS if roll < 0.4 else WRITING)
        opening, closing_mark = rng.choice(WRAPPERS)
        before, after = (rng.choice(NOISE) if rng.random() < 0.4 else "" for _ in range(2))
        return f"{opening}{before}; {write()}; {after}{closing_mark}"

    def statement():
        query = rng.choice(QUERIES[:2] if rng.random() < 0.6 else QUERIES).format(expression())
        prefix = rng.choice(["EXPLAIN ", "EXPLAIN ANALYZE ", *[""] * 10])
        return prefix + (write() if rng.random() < 0.15 else query)

    text = rng.choice([";", "; ", ";\n", "; -- next\n"]).join(
        statement() for _ in range(rng.choice([1, 1, 2]))
    )
    if rng.random() < 0.25:
        at = rng.randrange(len(text))
        text = text[:at] + rng.choice(NOISE) + text[at:]
    return text


def compare(dialect, writes):
    rng, seen = random.Random(1), Counter()
    for _ in range(ROUNDS):
        text = generated(rng, dialect)
        is_read, (ran, wrote) = analyse(text, dialect).is_read, writes(text)
        assert not (is_read and wrote), text
        seen.update(reads_that_ran=is_read and ran, writes=wrote)
    print(f"{dialect}: {ROUNDS} texts, {dict(seen)}")
    assert min(seen["reads_that_ran"], seen["writes"]) > ROUNDS / 10


@pytest.fixture
def database(postgres):
    with psycopg.connect(postgres.new_database(), autocommit=True, prepare_threshold=None) as connection:
        connection.execute("CREATE TABLE t (a int); INSERT INTO t VALUES (1); CREATE SEQUENCE s")
        connection.execute("CREATE SCHEMA app")
        for name in ("wipe", "app.abs", "lcase"):
            define_writing_function(connection, name)
        yield connection


def define_writing_function(connection, name):
    body = "INSERT INTO t VALUES (2) RETURNING 1"
    connection.execute(f"CREATE FUNCTION {name}(int) RETURNS int LANGUAGE sql AS '{body}'")


def run_on_postgres(connection, text):
    """Whether it ran, and whether it wrote: any write takes a transaction id or moves the sequence."""
    state = "SELECT pg_current_xact_id_if_assigned(), last_value, is_called FROM s"
    with suppress(psycopg.Error), connection.transaction(force_rollback=True):
        before = connection.execute(state).fetchone()
        connection.execute(text)
        return True, connection.execute(state).fetchone() != before
    return False, False


@pytest.mark.parametrize("conforming_strings", ["on", "off"])
def test_reads_change_nothing_on_postgres(database, conforming_strings):
    database.execute(f"SET standard_conforming_strings = {conforming_strings}")
    compare("postgres", lambda text: run_on_postgres(database, text))


def test_reads_change_nothing_on_sqlite():
    def run(text):
        with closing(sqlite3.connect(":memory:", isolation_level=None)) as connection:
            connection.executescript("CREATE TABLE t (a int); INSERT INTO t VALUES (1)")
            calls, before, ran = [], connection.serialize(), False
            for name in ("wipe", "lcase", "nextval"):
                connection.create_function(name, 1, calls.append)
            with suppress(sqlite3.Error):
                connection.executescript(text)
                ran = True
            return ran, bool(calls) or connection.serialize() != before

    compare("sqlite", run)


def test_a_function_named_after_a_keyword_is_still_seen(database):
    names = [
        row[0] for row in database.execute("SELECT word FROM pg_get_keywords() WHERE catcode IN ('U', 'T')")
    ]
    for name in set(names) - vocabulary.FUNCTIONS["postgres"]:
        define_writing_function(database, f'"{name}"')
        for query in QUERIES:
            argument = "a" if "FROM t" in query and "LIMIT" not in query else "1"
            text = query.format(f"{name}({argument})")
            assert not (analyse(text, "postgres").is_read and run_on_postgres(database, text)[1]), text


def test_postgres_owns_every_harmless_name(database):
    built_in = "SELECT proname, provolatile FROM pg_proc WHERE pronamespace = 'pg_catalog'::regnamespace"
    functions = database.execute(built_in).fetchall()
    reserved = database.execute("SELECT word FROM pg_get_keywords() WHERE catcode IN ('R', 'C')").fetchall()
    assert vocabulary.FUNCTIONS["postgres"] - {name for name, _ in functions} == set()
    assert vocabulary.SYNTAX["postgres"] - {word for (word,) in reserved} == set()
    volatile = {name for name, volatility in functions if volatility == "v"} & vocabulary.FUNCTIONS[
        "postgres"
    ]
    reports = {"clock_timestamp", "gen_random_uuid", "random"}
    assert {name for name in volatile - reports if not name.startswith("pg_")} == set()


def test_no_volatile_built_in_passes_as_a_column(database):
    takes_one_argument = """
        SELECT proname FROM pg_proc WHERE pronamespace = 'pg_catalog'::regnamespace AND provolatile = 'v'
        AND pronargs >= 1 AND pronargs - pronargdefaults <= 1 AND proargtypes[0] <> 'internal'::regtype
    """
    names = {row[0] for row in database.execute(takes_one_argument)} - vocabulary.FUNCTIONS["postgres"]
    passed = {name for name in names if analyse(f"SELECT x.{name} FROM unnest(a) x", "postgres").is_read}
    assert passed <= {"amvalidate", "plpgsql_validator", "txid_status"}  # these only report


def test_sqlite_has_the_harmless_names():
    with closing(sqlite3.connect(":memory:")) as connection:
        listed = "SELECT name FROM pragma_function_list UNION SELECT name FROM pragma_module_list"
        known = {row[0] for row in connection.execute(listed)}
        pragmas = {row[0] for row in connection.execute("PRAGMA pragma_list")}
    newer = {
        "concat",
        "concat_ws",
        "string_agg",
        "timediff",
        "unhex",
        "octet_length",
        "json_each",
        "json_tree",
    }
    known |= {
        f"pragma_{name}" for name in pragmas
    }  # A pragma that only reads is also a table-valued function.
    assert vocabulary.FUNCTIONS["sqlite"] - known <= newer
    assert pragmas >= vocabulary.READING_PRAGMAS | vocabulary.SETTING_PRAGMAS
