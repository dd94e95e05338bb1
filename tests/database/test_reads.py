"""A read changes nothing, and gives exact and bounded results."""

import pytest

from sayso.core import jsontext, limits
from tests.support.databases import Refused, new_database, only


def test_values_are_exact_on_the_way_in_and_out(db):
    db.run(
        postgres="CREATE TABLE t (a numeric(30, 2), b bigint, c bytea, d timestamp, e jsonb, f text, g float8)",
        mysql="CREATE TABLE t (a decimal(30, 2), b bigint, c blob, d datetime(6), e json, f text, g double)",
        sqlite="CREATE TABLE t (a text, b integer, c blob, d text, e text, f text, g real)",
    )
    marks = ", ".join(f"${n}" if db.engine == "postgres" else "?" for n in range(1, 8))
    document, text = '{"n": 12345678901234567890.10}', "'); DROP TABLE t; -- \\' ? $1 😀"
    given = [
        "12345678901234567890.10",
        2**60 + 1,
        {"base64": "AP8="},
        "2026-01-02 03:04:05.123456",
        document,
        text,
        0.1,
    ]
    served = db.served()
    assert len(served.commit(f"INSERT INTO t VALUES ({marks})", *given)) == 1
    (row,) = served.read("SELECT * FROM t")["rows"]
    found = row.pop("e")
    assert (found if isinstance(found, str) else jsontext.dump(found).decode()).replace(
        " ", ""
    ) == document.replace(" ", "")
    assert jsontext.with_floats(list(row.values())) == [given[0], str(2**60 + 1), *given[2:4], text, 0.1]


def test_a_result_is_cut_and_says_so(db):
    served = db.shop(1, 1000).served()
    endless = served.read("SELECT a.id FROM items a, items b, items c; SELECT 1 AS a, 2 AS a")
    (cut,) = endless["earlier"]
    assert (len(cut["rows"]), cut["is_cut"], "LIMIT" in cut["note"]) == (limits.RESULT_ROWS, True, True)
    assert endless["rows"] == [{"a": 1, "a_": 2}]
    assert not served.read("SELECT * FROM items")["is_cut"]
    assert [each["name"] for each in served.read("SELECT id, note FROM items WHERE id < 0")["columns"]] == [
        "id",
        "note",
    ]


def test_the_engine_refuses_a_write_that_was_taken_for_a_read(db):
    before = db.shop().dump()
    assert db.served().read("DELETE FROM items") is None
    assert db.dump() == before


@only("postgres")
def test_the_catalogue_says_which_functions_only_read(db):
    db.shop().run("""CREATE EXTENSION pg_trgm; CREATE EXTENSION tablefunc; CREATE EXTENSION pgstattuple;
        CREATE FUNCTION archive(orders) RETURNS int LANGUAGE sql AS $$ UPDATE items SET note = 'x'; SELECT 1 $$;
        CREATE FUNCTION mine() RETURNS int LANGUAGE sql STABLE AS $$ SELECT 1 $$""")
    served = db.served()
    reads = ["SELECT similarity(name, 'An'), sind(30) FROM customers WHERE name <% 'Ann'", "TABLE orders"]
    reads += [
        "SELECT * FROM pgstattuple('orders')",
        "SELECT gen_random_uuid() FROM orders TABLESAMPLE SYSTEM (1)",
    ]
    reads += ["EXPLAIN DELETE FROM orders"]
    others = ["o.archive FROM orders o", "mine()", "pg_terminate_backend(1)", "set_config('a.b', '1', false)"]
    others += [
        "* FROM crosstab('SELECT 1') AS t (a int)",
        "query_to_xml('SELECT 1', true, true, '')",
        "* FROM orders FOR UPDATE",
    ]
    assert all(served.inspect(sql)["is_read"] for sql in reads)
    assert not any(served.inspect(f"SELECT {sql}")["is_read"] for sql in others)
    assert served.read("SELECT o.archive FROM orders o") is None and db.count("items WHERE note = 'x'") == 0
    assert db.served(harmless=["mine"]).inspect("SELECT mine()")["is_read"]


@only("postgres", "mysql")
def test_nothing_of_a_session_outlives_its_call(db):
    setting, asking = {
        "postgres": ("SET work_mem = '77MB'; CREATE TEMP TABLE left_over (a int)", "SHOW work_mem"),
        "mysql": ("SET @x = 77", "SELECT @x"),
    }[db.engine]
    served = db.served()
    served.commit(setting)
    assert "77" not in str(served.read(asking))
    with pytest.raises(Refused, match="left_over"):
        served.read("SELECT * FROM left_over")


def test_a_call_that_cannot_run_is_refused_before_anyone_is_asked(db):
    with pytest.raises(Refused, match="nmae"):
        db.shop().served().inspect("UPDATE customers SET nmae = 1")


@only("postgres", "mysql")
def test_a_missing_privilege_says_what_to_do(db):
    with pytest.raises(Refused, match="Have the privilege granted"):
        db.shop().served(db.as_user("SELECT")).inspect("DELETE FROM items")


@only("sqlite")
def test_no_other_file_can_be_reached(db, tmp_path):
    with pytest.raises(Refused, match="ATTACH"):
        db.served().commit(f"ATTACH '{tmp_path}/other.db' AS other")
    assert not (tmp_path / "other.db").exists()


@only("postgres")
def test_a_function_behind_a_view_runs_in_no_read_and_no_preview(db):
    db.shop().run(f"""CREATE EXTENSION dblink; CREATE VIEW v AS SELECT dblink_exec('{db.url}', 'DELETE FROM items');
        CREATE VIEW nested AS SELECT * FROM v; CREATE VIEW plain AS SELECT random(), name FROM customers""")
    served = db.served()
    assert served.read("SELECT * FROM nested") is None and served.read("SELECT * FROM plain")
    assert "dblink_exec through nested" in served.inspect("SELECT * FROM nested")["objection"]
    assert served.preview("DELETE FROM customers WHERE name IN (SELECT * FROM nested)").shown["is_unsure"]
    assert db.count("items") == 5


@only("postgres", "mysql")
def test_no_read_reaches_a_function_through_a_type_an_aggregate_or_a_view(db):
    db.run(
        postgres="""CREATE FUNCTION act(int, int = 0) RETURNS int LANGUAGE sql AS $$ SELECT 1 $$;
            CREATE AGGREGATE total(int) (sfunc = act, stype = int); CREATE VIEW v AS SELECT total(1);
            CREATE DOMAIN checked AS int CHECK (act(VALUE) = 1); CREATE VIEW w AS SELECT 1::checked;
            CREATE TYPE pair AS (a int); CREATE FUNCTION peek(int) RETURNS pair STABLE LANGUAGE sql AS $$ SELECT 1 $$;
            CREATE CAST (int AS pair) WITH FUNCTION peek""",
        mysql="CREATE FUNCTION act() RETURNS int RETURN 1; CREATE VIEW v AS SELECT act() AS n; "
        "CREATE VIEW w AS SELECT * FROM v",
    )
    reaching = ["* FROM v", "* FROM w", *["1::checked", "CAST(1 AS pair)"] * (db.engine == "postgres")]
    assert [each for each in reaching if db.served().read(f"SELECT {each}")] == []
    assert db.served(harmless=["act"]).read("SELECT * FROM w")


@only("postgres", "mysql")
def test_a_read_keeps_no_lock(db):
    db.run(
        postgres="CREATE VIEW v AS SELECT pg_try_advisory_lock(42)",
        mysql="CREATE VIEW v AS SELECT get_lock('job', 0)",
    )
    assert db.served(harmless=["pg_try_advisory_lock", "get_lock"]).read("SELECT * FROM v")
    assert db.rows("SELECT * FROM v") == [(True,)]


@only("postgres")
@pytest.mark.parametrize("sql", [r"\dt", "ALTR TABLE orders", "INSERT INTO orders VALUES ('one')"])
def test_nobody_is_asked_about_what_is_no_sql_or_has_a_wrong_literal(db, sql):
    with pytest.raises(Refused, match="syntax"):
        db.shop().served().inspect(sql)


@only("mysql")
@pytest.mark.parametrize(
    ("privileges", "on", "passing"),
    [("SELECT", "*", []), ("SELECT, SHOW VIEW", "*", ["plain"]), ("SELECT, SHOW VIEW", "outside", [])],
)
def test_a_view_that_the_user_cannot_see_into_may_call_anything(db, privileges, on, passing):
    db.shop().run("""CREATE FUNCTION act() RETURNS int RETURN 1; CREATE VIEW inside AS SELECT act() AS n;
        CREATE VIEW outside AS SELECT * FROM inside;
        CREATE VIEW plain AS SELECT c.name, '`act`()' FROM customers c, orders""")
    url, views = db.as_user(privileges, on=on), ["inside", "outside", "plain"] if on == "*" else [on]
    assert [each for each in views if db.served(url).read(f"SELECT * FROM {each}")] == passing
    assert db.served(url, harmless=["outside"]).read("SELECT * FROM outside")


@only("mysql")
def test_a_view_of_another_database_does_not_hold_a_table_of_its_name(db, request, tmp_path):
    with new_database(request, "mysql", tmp_path) as other:
        other.run("CREATE FUNCTION act() RETURNS int RETURN 1; CREATE VIEW orders AS SELECT act()")
        assert db.shop().served().read("SELECT * FROM orders")
        assert db.served().read(f"SELECT * FROM {other.url.rpartition('/')[2]}.orders") is None


@only("mysql")
def test_a_view_is_known_however_it_is_spelled_or_stored(db):
    db.shop().run("""CREATE FUNCTION act() RETURNS int RETURN 1; CREATE VIEW v AS SELECT act() AS n;
        CREATE VIEW plain AS SELECT extract(year FROM c.name) AS y, trim(LEADING 'x' FROM c.name) AS t FROM customers c;
        SET sql_quote_show_create = 0; CREATE VIEW bare AS SELECT act() AS n; SET sql_quote_show_create = 1""")
    served = db.served(db.as_user("SELECT, SHOW VIEW"))
    assert [each for each in (".v", "orders JOIN .v", "bare") if served.read(f"SELECT * FROM {each}")] == []
    assert served.read('SELECT y AS "\U0001f600" FROM plain')
