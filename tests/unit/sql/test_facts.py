import pytest

from sayso.policy.sql import analyse

PG, MY, LITE = "postgres", "mysql", "sqlite"
MERGE = (
    "MERGE INTO t USING u ON t.a = u.a WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT (a) VALUES (1)"
)


@pytest.mark.parametrize(
    ("dialect", "text", "kinds", "written", "only_read"),
    [
        (PG, 'INSERT INTO app."T" (a) SELECT a FROM u', "insert", "t", "u"),
        (PG, "INSERT INTO t AS x (a) VALUES (1) RETURNING a", "insert", "t", ""),
        (PG, "INSERT INTO t VALUES (1) ON CONFLICT (a) DO NOTHING", "insert", "t", ""),
        (PG, "INSERT INTO t VALUES (1) ON CONFLICT (a) DO UPDATE SET a = 2", "insert update", "t", ""),
        (PG, "INSERT INTO t VALUES (nextval('s'))", "insert function", "t", ""),
        (PG, "UPDATE t SET a = u.a FROM u WHERE t.b = u.b", "update", "t", "u"),
        (PG, "DELETE FROM ONLY t USING u WHERE t.a = u.a", "delete", "t", "u"),
        (PG, MERGE, "merge delete insert", "t", "u"),
        (PG, "MERGE INTO t USING u ON true WHEN MATCHED THEN UPDATE SET a = 1", "merge update", "t", "u"),
        (PG, "WITH d AS (DELETE FROM t RETURNING *) SELECT * FROM d", "select delete", "t", ""),
        (PG, "WITH t AS (SELECT 1) DELETE FROM t", "delete", "t", ""),
        (PG, "EXPLAIN ANALYZE DELETE FROM t", "explain delete", "t", ""),
        (PG, "SELECT * INTO t FROM u", "select create", "t", "u"),
        (PG, "SELECT * FROM u FOR UPDATE", "select lock", "", "u"),
        (PG, "LOCK TABLE u IN ACCESS EXCLUSIVE MODE", "lock", "", "u"),
        (PG, "CREATE TABLE t (a varchar(9) REFERENCES u (a), PRIMARY KEY (a))", "create", "t", "u"),
        (PG, "CREATE TABLE t AS SELECT wipe() FROM u", "create function", "t", "u"),
        (PG, "CREATE INDEX i ON t (a)", "create", "t", ""),
        (PG, "CREATE OR REPLACE VIEW t AS SELECT * FROM u", "create drop", "t", "u"),
        (PG, "ALTER TABLE t ADD COLUMN a int", "alter", "t", ""),
        (PG, "ALTER TABLE t DROP COLUMN a", "alter drop", "t", ""),
        (PG, "ALTER TABLE t RENAME TO u", "alter", "t u", ""),
        (PG, "COMMIT; DROP TABLE IF EXISTS t, u", "transaction drop", "t u", ""),
        (PG, "TRUNCATE t, u", "truncate", "t u", ""),
        (PG, "GRANT SELECT ON t TO ann", "grant", "t", ""),
        (PG, "REVOKE ALL ON TABLE t FROM ann", "revoke", "t", ""),
        (PG, "SET search_path TO app, public", "set", "", ""),
        (PG, "TABLE u", "select", "", "u"),
        (PG, "WITH u AS (SELECT * FROM u) SELECT * FROM u", "select", "", "u"),
        (PG, "WITH u AS (SELECT 1) SELECT * FROM public.u", "select", "", "u"),
        (PG, 'WITH "U" AS (SELECT 1) SELECT * FROM u', "select", "", "u"),
        (PG, "SELECT * FROM (WITH u AS (SELECT 1) SELECT * FROM u) x, u", "select", "", "u"),
        (PG, "WITH a AS (SELECT * FROM u), u AS (SELECT 1) SELECT * FROM a", "select", "", "u"),
        (PG, "SELECT count(1, (SELECT a FROM u))", "select", "", "u"),
        (PG, "SELECT 1 WHERE 1 IN (TABLE u)", "select", "", "u"),
        (PG, "SELECT * FROM (TABLE u) x", "select", "", "u"),
        (MY, "REPLACE INTO t VALUES (1)", "insert delete", "t", ""),
        (MY, "INSERT INTO t (a) VALUES (1) ON DUPLICATE KEY UPDATE a = VALUES(a)", "insert update", "t", ""),
        (MY, "UPDATE t JOIN u ON t.a = u.a SET u.b = 1", "update", "t u", ""),
        (MY, "UPDATE t, u SET u.b = 1", "update", "t u", ""),
        (MY, "DELETE u FROM t JOIN u ON t.a = u.a", "delete", "t u", ""),
        (MY, "SHOW COLUMNS FROM shop.u", "show", "", "u"),
        (LITE, "INSERT OR REPLACE INTO [t] VALUES (1)", "insert delete", "t", ""),
        (LITE, "UPDATE OR REPLACE t SET a = 1", "update delete", "t", ""),
        (LITE, "DELETE FROM 't' WHERE a IN u", "delete", "t", "u"),
        (LITE, "PRAGMA user_version = 7", "pragma", "", ""),
        (LITE, "PRAGMA table_info('u')", "pragma", "", "u"),
    ],
)
def test_kinds_and_tables(dialect, text, kinds, written, only_read):
    facts = analyse(text, dialect).facts
    assert sorted(facts.kinds) == sorted(kinds.split())
    assert sorted(facts.written_tables) == written.split()
    assert sorted(facts.tables) == sorted(f"{written} {only_read}".split())


@pytest.mark.parametrize(
    ("text", "lacks_where"),
    [
        ("DELETE FROM t WHERE a = 1", False),
        ("DELETE FROM t -- WHERE a = 1", True),
        ("UPDATE t SET a = (SELECT 1 FROM u WHERE true)", True),
        ("WITH d AS (DELETE FROM t) SELECT 1 WHERE true", True),
        (MERGE, False),
    ],
)
def test_lacks_where(text, lacks_where):
    assert analyse(text, PG).facts.lacks_where is lacks_where


@pytest.mark.parametrize(
    ("dialect", "text"),
    [
        (PG, "DO $$ BEGIN DROP TABLE t; END $$"),
        (PG, "SELECT 1; CALL wipe()"),
        (PG, "EXECUTE prepared"),
        (PG, "COMMIT PREPARED 'x'"),
        (PG, "DROP SCHEMA public CASCADE"),
        (PG, "TRUNCATE t CASCADE"),
        (PG, "GRANT ALL ON ALL TABLES IN SCHEMA public TO ann"),
        (PG, "CREATE FUNCTION f() RETURNS void LANGUAGE sql AS 'DELETE FROM t'"),
        (PG, "CREATE TABLE t AS EXECUTE prepared"),
        (MY, "SET @a = wipe()"),
        (MY, "SET STATEMENT a = 1 FOR DELETE FROM t"),
        (MY, "BEGIN NOT ATOMIC DELETE FROM t; END"),
        (MY, "ALTER TABLE t TRUNCATE PARTITION p"),
        (LITE, "CREATE TRIGGER g AFTER INSERT ON t BEGIN DELETE FROM u; END"),
    ],
)
def test_what_is_opaque_has_no_facts(dialect, text):
    analysis = analyse(text, dialect)
    assert (analysis.is_read, analysis.facts, analysis.summary) == (False, None, ())


@pytest.mark.parametrize(
    ("text", "sentence"),
    [
        ("DELETE FROM customers", "Deletes every row of customers: it has no WHERE."),
        ("UPDATE t SET a = 1 WHERE b", "Updates rows of t."),
        ("INSERT INTO t VALUES (1)", "Inserts rows into t."),
        ("SELECT * FROM t, u", "Reads t and u."),
        ("SELECT wipe() FROM t", "Reads t and calls wipe (not known to be harmless)."),
        ("EXPLAIN DELETE FROM t WHERE a", "Shows the plan of a statement that deletes rows of t."),
        ("EXPLAIN ANALYZE DELETE FROM t WHERE a", "Runs and measures a statement that deletes rows of t."),
        ("DROP TABLE t CASCADE", "Drops the table t, with all that depends on it."),
        ("ALTER TABLE t DROP COLUMN a", "Alters the table t and drops a part of it."),
        ("TRUNCATE t", "Removes every row of t."),
        (MERGE, "Merges rows into t, may delete rows there and may insert rows there."),
    ],
)
def test_summary(text, sentence):
    assert analyse(text, PG).summary == (sentence,)


def test_a_write_past_the_summary_is_still_the_reason():
    analysis = analyse("SELECT 1;" * 12 + "DROP TABLE t", PG)
    assert analysis.summary[9:] == ("Reads no table.", "and 3 more")
    assert analysis.reason == "The SQL drops the table t."
