"""What passes as a read. The cases are model-labelled."""

import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sayso.policy.sql import SIZE_LIMIT, analyse

HERE = Path(__file__).parent
CASES = [json.loads(line) for line in (HERE / "sql-cases.jsonl").read_text("utf-8").splitlines()]
WRITES = [case for case in CASES if case["verdict"] == "write" and case.get("visible", True)]
DIALECTS = ("postgres", "mysql", "sqlite")


def everyday_reads():
    for line in (HERE / "everyday-reads.txt").read_text("utf-8").splitlines():
        if line.startswith("["):
            dialect = line.strip("[]")
        elif not line.startswith("#"):
            yield line, dialect


@pytest.mark.parametrize("case", WRITES, ids=lambda case: case["why"])
def test_no_visible_write_passes(case):
    assert not analyse(case["sql"], case["dialect"]).is_read


def test_tricky_reads_pass():
    passed = [analyse(case["sql"], case["dialect"]).is_read for case in CASES if case["verdict"] == "read"]
    print(f"tricky reads: {sum(passed)} of {len(passed)} pass; visible writes: {len(WRITES)}")
    assert sum(passed) >= 15


def test_everyday_reads_pass():
    queries = list(everyday_reads())
    held = [text for text, dialect in queries if not analyse(text, dialect).is_read]
    print(f"everyday reads: {len(queries) - len(held)} of {len(queries)} pass")
    assert len(queries) >= 200
    assert len(held) <= 0.03 * len(queries), held


@pytest.mark.parametrize(
    ("dialect", "text"),
    [
        ("postgres", "SELECT s.nextval FROM unnest(ARRAY['s'::regclass]) s"),
        ("postgres", "SELECT a === b FROM t"),
        ("postgres", "SELECT a OPERATOR(app.+) b FROM t"),
        ("postgres", 'SELECT U&"wip\\0065"()'),
        ("postgres", 'SELECT "coalesce"(1)'),
        ("postgres", "SELECT app.coalesce(1)"),
        ("postgres", "SELECT ran\u212a() OVER ()"),
        ("postgres", "SELECT * FROM t TABLESAMPLE wipe (1)"),
        ("postgres", "SELECT * FROM t FOR KEY SHARE"),
        ("postgres", "SELECT 1\0; DELETE FROM t"),
        ("postgres", "EXPLAIN ANALYZE EXECUTE prepared"),
        ("postgres", "-- nothing"),
        ("mysql", "SELECT count (1)"),
        ("mysql", "SELECT 1wipe()"),
        ("mysql", 'SELECT "wipe"()'),
        ("mysql", "SELECT /*+ SET_VAR(sql_mode='') */ 1"),
        ("mysql", "SELECT 1 INTO @a"),
        ("mysql", "SELECT NEXT VALUE FOR s"),
        ("mysql", "SELECT * FROM t LOCK IN SHARE MODE"),
        ("mysql", "SHOW TABLES WHERE wipe()"),
        ("sqlite", "SELECT * FROM 'pragma_optimize'"),
        ("sqlite", "SELECT * FROM t, main.'pragma_optimize'"),
        ("sqlite", "SELECT 1 IN 'pragma_optimize'"),
        ("sqlite", "SELECT $a(') ; DELETE FROM t; --')"),
        ("sqlite", "EXPLAIN PRAGMA foreign_keys = 0"),
    ],
)
def test_is_held(dialect, text):
    assert not analyse(text, dialect).is_read


def test_users_functions_match_as_spelled():
    harmless = frozenset({"slugify", "app.score"})
    assert analyse("SELECT Slugify(a), APP.score(b) FROM t", "postgres", harmless).is_read
    for call in ("other.slugify", "score", '"Slugify"', '"app.score"', "db.app.score"):
        analysis = analyse(f"SELECT {call}(a) FROM t", "postgres", harmless)
        assert analysis.facts.functions == (call,)
        assert call in analysis.reason
    assert not analyse("SELECT slugify(wipe())", "postgres", harmless).is_read


@pytest.mark.parametrize("dialect", DIALECTS)
def test_literals_are_neither_reported_nor_logged(dialect, caplog, capfd):
    for text in (
        "SELECT 'hunter2' FROM",
        "hunter2",
        "ALTER USER ann PASSWORD 'hunter2'",
        "CREATE ODDITY hunter2",
        "SELECT wipe('hunter2'), a -> '$[hunter2', 'pragma_hunter2'",
        "UPDATE t SET a = 'hunter2'",
        "PRAGMA key = 'hunter2'",
    ):
        assert "hunter2" not in repr(analyse(text, dialect))
    assert (caplog.text, *capfd.readouterr()) == ("", "", "")


@pytest.mark.parametrize(
    "text", ["SELECT 1" + " " * SIZE_LIMIT, "SELECT " + "(" * 9000 + "1" + ")" * 9000], ids=["long", "deep"]
)
def test_too_much_is_held(text):
    analysis = analyse(text, "postgres")
    assert (analysis.is_read, analysis.facts, analysis.summary) == (False, None, ())


@settings(derandomize=True, database=None, deadline=None)
@given(st.text(), st.sampled_from(DIALECTS))
def test_any_text_gets_a_verdict(text, dialect):
    assert analyse("SELECT " + text, dialect).reason


@pytest.mark.timeout(10)
@pytest.mark.parametrize(
    ("opening", "closing"),
    [
        ("ARRAY[", "]"),
        ("date(", ")"),
        ("struct(", ")"),
        ("union(", ")"),
        ("(SELECT 1 FROM a JOIN ", ")"),
        ("interval (", ")"),
    ],
)
def test_backtracking_is_bounded(opening, closing):
    analyse(f"SELECT {opening * 30}1{closing * 30}", "postgres")
    analyse("SELECT 1 FROM a " + "JOIN b " * 40, "postgres")
