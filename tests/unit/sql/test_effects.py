"""A preview says what the engine then does, or there is none."""

import random
import sqlite3
from contextlib import closing, suppress

import psycopg
import pytest

from sayso.check import cases
from sayso.effects import NoPreview
from sayso.effects.database import selects
from sayso.effects.database.selects import COVERED_ROWS
from sayso.policy.sql import analyse
from tests.support.variants import SQLITE_AND_POSTGRES

LATER = "(set when it runs)"
SEVERAL = "(one of several values)"


def derive(text, dialect, *more):
    """Of a single write whose count is sure."""
    found = selects.derive(text, dialect, *more)
    if any(each.selection.doubt for each in found):
        raise NoPreview("Its count is not sure.")
    return found[0]


@pytest.fixture(params=SQLITE_AND_POSTGRES)
def engine(request):
    if request.param == "postgres":
        connection = psycopg.connect(request.getfixturevalue("postgres").new_database())
    else:
        connection = sqlite3.connect(":memory:", isolation_level=None)
        connection.execute("BEGIN")
    with closing(connection):
        rng = random.Random(1)
        connection.execute('CREATE TABLE t (id int PRIMARY KEY, a int, "B b" int, s text)')
        connection.execute("CREATE TABLE u (k int, v int)")
        for key in range(30):
            a, b, k, v = (rng.choice(["NULL", *range(6)]) for _ in range(4))
            text = rng.choice(["NULL", "'x'", "'it''s'", "'from; where'"])
            connection.execute(f"INSERT INTO t VALUES ({key}, {a}, {b}, {text})")
            if key < 10:
                connection.execute(f"INSERT INTO u VALUES ({k}, {v})")
        yield connection, request.param


def fetch(connection, select):
    cursor = connection.execute(select)
    return [dict(zip([column[0] for column in cursor.description], row, strict=True)) for row in cursor]


def condition(rng, t, depth=2):
    if depth and rng.random() < 0.5:
        shape = rng.choice(["{} AND {}", "{} OR {}", "NOT ({} AND {})", "({} -- where\n OR /* from */ {})"])
        return shape.format(condition(rng, t, depth - 1), condition(rng, t, depth - 1))
    column, n = rng.choice(["a", '"B b"', f"{t}.a", f'{t}."B b"', "id"]), rng.randrange(6)
    if rng.random() < 0.06:
        return rng.choice(
            [f"{column} > (SELECT avg(a) FROM t)", f"EXISTS (SELECT 1 FROM t z WHERE z.a = {t}.a + 1)"]
        )
    return rng.choice(
        [
            f"{column} {rng.choice(['=', '<>', '<', '>='])} {n}",
            f"{column} IS NULL",
            f"{column} IS DISTINCT FROM {n}",
            f"{column} NOT IN ({n}, NULL)",
            f"{column} / 2 BETWEEN 1 AND {n}",
            f"{column} {rng.choice(['IN', 'NOT IN'])} (SELECT k FROM u WHERE v > {n})",
            f"EXISTS (SELECT 1 FROM u WHERE u.k = {t}.a)",
            f"{n} > (SELECT count(*) FROM u x JOIN u y USING (k) WHERE x.v = {t}.a)",
            rng.choice(["s = 'it''s'", "s LIKE '%; where'", "coalesce(s, 'x') = 'x'"]),
        ]
    )


def write(rng, dialect):
    head, t = rng.choice([("t", "t"), ('"t"', "t"), ("t AS q", "q"), ('t AS "Q q"', '"Q q"')])
    is_update = rng.random() < 0.6
    cte, others, where = "", "", condition(rng, t)
    values = ["NULL", "7", f"{t}.a + 1", '"B b" * 2', "a", "CASE WHEN a IS DISTINCT FROM 2 THEN 1 END"]
    values.append(f"(SELECT max(v) FROM u WHERE k = {t}.a)")
    if (is_update or dialect == "postgres") and rng.random() < 0.4:
        others = rng.choice(["u AS j", "u j LEFT JOIN u m ON m.k = j.v", "u j, u m", "c j"])
        cte = "WITH c AS (SELECT k, sum(v) AS v FROM u GROUP BY k) " if others == "c j" else ""
        others = f" {'FROM' if is_update else 'USING'} {others}"
        where = f"j.k = {t}.a AND ({where})"
        values += ["j.v", "j.v + id"] * 2
    one, two = rng.choice(values), rng.choice(values)
    sets = rng.choice([f"A = {one}, s = 'y'", f'a = {one}, "B b" = {two}', f'(a, "B b") = ({one}, {two})'])
    start = f"UPDATE {head} SET {sets}" if is_update else f"DELETE FROM {head}"
    return cte + start + others + (f" WHERE {where}" if rng.random() < 0.95 else "") + rng.choice(["", ";"])


@pytest.mark.slow
def test_generated_writes_do_what_their_preview_says(engine):
    connection, dialect = engine
    rng, previewed, total = random.Random(7), 0, 400
    before = {row["id"]: row for row in fetch(connection, "SELECT * FROM t")}
    connection.execute("SAVEPOINT trial")
    for _ in range(total):
        text = write(rng, dialect)
        try:
            effect = derive(text, dialect)
        except NoPreview:
            continue
        previewed += 1
        assert effect.count.startswith("SELECT ") and effect.rows.startswith("SELECT ")
        count, rows = fetch(connection, effect.count), fetch(connection, effect.rows)
        changed = connection.execute(text).rowcount
        if dialect == "sqlite":  # the driver has no rowcount for what starts with WITH
            changed = connection.execute("SELECT changes()").fetchone()[0]
        after = {row["id"]: row for row in fetch(connection, "SELECT * FROM t")}
        connection.execute("ROLLBACK TO trial")
        assert count == [{"n": changed}] and len(rows) == changed, text
        for row in rows:
            assert list(row.items())[:4] == list(before[row["id"]].items()), text
            written = after.pop(row["id"], None)
            assert (written is None) == (effect.kind == "delete"), text
            for label, value in list(row.items())[4:]:
                column = {"new:A": "a"}.get(label, label.removeprefix("new:"))
                assert value in (SEVERAL, LATER) or str(value) == str(written[column]), text
        assert all(row == before[key] for key, row in after.items()), text
    assert previewed >= 0.8 * total


@pytest.mark.parametrize(
    ("text", "count", "rows"),
    [
        (
            "INSERT INTO u (k, v) VALUES (1, NULL), (2, 3) RETURNING k",
            2,
            [{"k": 1, "v": None}, {"k": 2, "v": 3}],
        ),
        ("INSERT INTO u VALUES (1, random())", 1, [{"column1": 1, "column2": LATER}]),
        ("INSERT INTO u (k) VALUES (random()), ('2')", 2, [{"k": LATER}, {"k": "2"}]),
        ("INSERT INTO u (v) SELECT id FROM t WHERE id = 4", 1, [{"v": 4}]),
        ("WITH c AS (SELECT 5 AS x) INSERT INTO u (k) SELECT x FROM c", 1, [{"k": 5}]),
        ("DELETE FROM t WHERE id NOT IN (SELECT min(id) FROM t GROUP BY id)", 0, []),
        ("DROP TABLE IF EXISTS t;", 30, None),
    ],
)
def test_other_writes(engine, text, count, rows):
    connection, dialect = engine
    effect = derive(text, dialect)
    assert fetch(connection, effect.count) == [{"n": count}]
    assert (effect.rows and fetch(connection, effect.rows)) == rows


def test_a_value_from_the_clock_is_not_promised(engine):
    connection, dialect = engine
    effect = derive("UPDATE t SET s = current_timestamp, a = 1 WHERE id = 1", dialect)
    (row,) = fetch(connection, effect.rows)
    assert (row["new:s"], row["new:a"]) == (LATER, 1)


@pytest.mark.parametrize(
    ("dialect", "value", "is_promised"),
    [
        ("postgres", "'Today Inc'", True),
        ("postgres", "'Today 10:00'", False),
        ("postgres", "age(d)", False),
        ("sqlite", "'now'", True),
        ("sqlite", 'date("now")', False),
        ("sqlite", "strftime('%s')", False),
        ("sqlite", "(SELECT sum(a) FROM t z WHERE z.id < t.id)", False),
        ("mysql", "1, b = a", False),
    ],
)
def test_which_new_values_are_promised(dialect, value, is_promised):
    assert (LATER not in derive(f"UPDATE t SET a = {value}", dialect).rows) == is_promised


def test_rows_are_bounded_and_the_count_is_not(engine):
    connection, dialect = engine
    effect = derive("INSERT INTO u (k) SELECT x.id FROM t x, t y, u", dialect)
    assert fetch(connection, effect.count) == [{"n": 9000}]
    assert len(fetch(connection, effect.rows)) == COVERED_ROWS


@pytest.mark.parametrize(
    ("dialect", "text", "table", "source"),
    [
        ("postgres", 'TRUNCATE TABLE ONLY s."T" RESTART IDENTITY', 's."T"', 'ONLY s."T"'),
        ("postgres", "DROP TABLE t CASCADE", "t", "t"),
        ("mysql", "UPDATE `t` SET a = a + 1 WHERE b <=> 2 # why", "`t`", "`t` WHERE (b <=> 2)"),
    ],
)
def test_the_table_is_as_written(dialect, text, table, source):
    effect = derive(text, dialect)
    assert (effect.table, effect.count) == (table, f"SELECT count(*) AS n FROM {source}")


REFUSED = {
    "postgres": """
        SELECT 1
        DELETE FROM t; DELETE FROM u WHERE k IN (SELECT a FROM t)
        DELETE FROM t WHERE mine('secret')
        DELETE FROM t USING u TABLESAMPLE SYSTEM (5) WHERE k = a
        DELETE FROM t WHERE id IN (SELECT id FROM t LIMIT 3)
        DELETE FROM t WHERE id IN (SELECT id FROM t FOR UPDATE)
        DELETE FROM t WHERE CURRENT OF c
        DELETE FROM t WHERE id = $1
        WITH t AS (SELECT 1) DELETE FROM t
        WITH c AS (SELECT random() AS r) DELETE FROM t USING c WHERE a < r
        WITH c AS (DELETE FROM u RETURNING k) DELETE FROM t
        UPDATE t SET a[1] = 2
        UPDATE t SET (a, b) = (SELECT 1, 2)
        INSERT INTO t VALUES ('secret') ON CONFLICT DO NOTHING
        INSERT INTO t SELECT * FROM u WHERE random() < 0.5
        DROP TABLE t, u
        DROP VIEW t
        TRUNCATE t, u
        TRUNCATE t CASCADE
    """,
    "sqlite": """
        DELETE FROM t WHERE id = last_insert_rowid()
        DELETE FROM t WHERE a = 1 OR a > (SELECT avg(a) FROM t)
        UPDATE t SET a = max(v) FROM u
        UPDATE t SET a = 1 FROM u WHERE "rowid" = k
        DELETE FROM t WHERE (a) IN t
        UPDATE OR IGNORE t SET a = 1
        INSERT OR REPLACE INTO t VALUES (1)
        REPLACE INTO t VALUES (1)
    """,
    "mysql": """
        DELETE FROM t ORDER BY a LIMIT 1
        DELETE t, u FROM t JOIN u ON k = a
        UPDATE t JOIN u ON k = a SET u.v = 1
        UPDATE IGNORE t SET a = 1
        INSERT INTO t VALUES (1) ON DUPLICATE KEY UPDATE a = 2
    """,
}
CASES = [(dialect, line.strip()) for dialect, lines in REFUSED.items() for line in lines.strip().splitlines()]


@pytest.mark.parametrize(("dialect", "text"), CASES)
def test_no_preview(dialect, text):
    with pytest.raises(NoPreview) as raised:
        derive(text, dialect)
    assert str(raised.value).endswith(".") and "secret" not in str(raised.value)


def test_a_function_declared_harmless_is_previewed():
    assert derive("DELETE FROM t WHERE mine(a)", "postgres", frozenset({"mine"})).kind == "delete"


def test_broken_statements_raise_nothing_else():
    rng = random.Random(3)
    for _ in range(600):
        dialect, text = rng.choice(CASES)
        parts = rng.choice([text, write(rng, dialect)]).split(" ")
        at = rng.randrange(len(parts))
        del parts[at : at + rng.choice([1, 2, 99])]
        with suppress(NoPreview):
            assert analyse(derive(" ".join(parts), dialect).count, dialect).is_read


@pytest.mark.parametrize("dialect", REFUSED)
def test_every_start_of_a_statement_raises_nothing_else(dialect):
    texts = [
        *(text for _, text in CASES),
        *(
            call.replace("{insert}", "INSERT INTO t VALUES (1)").replace("{t}", "t")
            for case in cases.for_database("sqlite" if dialect == "sqlite" else "postgres")
            for call in case.calls
        ),
        *("ROLLBACK", "ABORT", "VACUUM", "ANALYZE", "CHECKPOINT", "SAVEPOINT s", "COMMIT AND CHAIN"),
    ]
    for words in map(str.split, texts):
        for end in range(len(words) + 1):
            for form in ("{}", "{}; DELETE FROM u", "DELETE FROM u; {}"):
                with suppress(NoPreview):
                    assert selects.derive(form.format(" ".join(words[:end])), dialect)
