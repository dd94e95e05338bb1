"""A masked column reaches the agent only as a placeholder, and a query that could work it out is held."""

import pytest

from sayso.core import limits
from tests.support.databases import Refused, only

SECRETS = ("111-22-3333", "444-55-6666", "3333")
MASKED = """
SELECT * FROM customers
SELECT c.* FROM customers c
SELECT ssn AS harmless FROM customers
SELECT upper(ssn), substr(ssn, 8) FROM customers
SELECT coalesce(ssn, 'none') FROM customers ORDER BY id
SELECT * FROM people
SELECT code FROM nested
SELECT * FROM (SELECT ssn AS a FROM customers) s
SELECT * FROM (SELECT upper(ssn) FROM customers) s
WITH c (a, b) AS (SELECT id, ssn FROM customers) SELECT b FROM c WHERE a = 1
SELECT name FROM customers UNION ALL SELECT ssn FROM customers
SELECT (SELECT ssn FROM customers WHERE id = o.customer) FROM orders o
SELECT * FROM customers JOIN orders USING (id)
SELECT * FROM orders o JOIN customers c ON c.id = o.customer
SELECT SSN FROM customers AS x
SELECT tail FROM customers
postgres: SELECT c FROM customers c
postgres: SELECT row_to_json(c), c::text, to_jsonb(c.*) FROM customers c
postgres: SELECT ssn || '' FROM public.customers
postgres: SELECT c FROM customers AS x (a, b, c)
postgres: SELECT s.v FROM customers c, LATERAL (SELECT c.ssn AS v) s
postgres: SELECT most_common_vals::text, histogram_bounds::text FROM pg_stats WHERE attname = 'ssn'
postgres: SELECT * FROM frozen
mysql: SELECT concat(ssn, '') FROM customers
mysql: SELECT min_value, max_value FROM mysql.column_stats
sqlite: SELECT "ssn", [ssn], c.'ssn' FROM 'customers' c
sqlite: SELECT * FROM sqlite_stat4
"""
HELD = """
SELECT id FROM customers WHERE ssn LIKE '1%'
SELECT id FROM customers ORDER BY ssn
SELECT ssn, id FROM customers ORDER BY 1
SELECT ssn AS s, id FROM customers ORDER BY s
SELECT count(*) FROM customers GROUP BY ssn
SELECT DISTINCT ssn FROM customers
SELECT ssn FROM customers UNION SELECT 'guess'
SELECT ssn FROM customers EXCEPT SELECT 'guess'
SELECT c.id FROM customers c JOIN items i ON i.note = c.ssn
SELECT id FROM customers JOIN (SELECT 'guess' AS ssn) g USING (ssn)
SELECT id FROM customers NATURAL JOIN (SELECT 'guess' AS ssn) g
SELECT id FROM people WHERE code > '2'
SELECT id FROM (SELECT id, ssn AS s FROM customers) x WHERE s > '2'
SELECT id FROM orders WHERE EXISTS (SELECT 1 FROM customers WHERE ssn > '2')
SELECT id FROM orders WHERE 'guess' IN (SELECT ssn FROM customers)
SELECT CASE WHEN ssn > '2' THEN 1 END FROM customers
SELECT abs(length(ssn)) FROM customers
SELECT max(ssn) FROM customers
SELECT ltrim(substr(ssn, 1, 1)) FROM customers
INSERT INTO customers (id, ssn) VALUES (7, 'guess')
UPDATE customers SET ssn = 'guess' WHERE id = 3
SELECT id, rank() OVER (ORDER BY ssn) FROM customers
SELECT count(*) FROM customers HAVING max(ssn) > '2'
SELECT id FROM customers WHERE tail > '2'
UPDATE customers SET name = ssn
INSERT INTO items SELECT id + 50, 0, ssn FROM customers
DELETE FROM customers WHERE ssn > '2'
CREATE TABLE copy AS SELECT * FROM customers
ALTER TABLE customers RENAME COLUMN ssn TO plain
EXPLAIN SELECT * FROM customers WHERE ssn > '2'
postgres: SELECT ssn::int FROM customers
postgres: SELECT * FROM pg_stat_get_activity(NULL)
postgres: SELECT ssn::regclass FROM customers
postgres: SELECT leak(1)
postgres: SELECT o.peek FROM orders o
postgres: SELECT * FROM leaky
postgres: SELECT table_to_xml('customers', true, true, '')
postgres: SELECT value FROM customers c, jsonb_each_text(to_jsonb(c))
postgres: SELECT id FROM customers c WHERE c::text LIKE '%111%'
postgres: SELECT (c).ssn FROM customers c
postgres: SELECT upper FROM (SELECT upper(ssn), id FROM customers) s WHERE upper > '2'
postgres: WITH "Customers" AS (SELECT 1 AS id) SELECT id FROM customers WHERE ssn > '2'
postgres: WITH RECURSIVE r (a) AS (SELECT ssn FROM customers UNION ALL SELECT a FROM r WHERE a < '2') SELECT 1 FROM r
postgres: SELECT attname FROM pg_stats WHERE histogram_bounds::text LIKE '%111%'
postgres: TABLE customers UNION TABLE customers
mysql: SELECT leak(1)
mysql: SELECT ssn AS s FROM customers HAVING s > '2'
sqlite: SELECT ssn AS s FROM customers WHERE s > '2'
sqlite: WITH a AS (SELECT * FROM orders), orders AS (SELECT ssn FROM customers) SELECT * FROM a
sqlite: SELECT value FROM json_each(json_array(c.ssn)), customers c
sqlite: VACUUM INTO 'copy.db'
"""
PLAIN = """
SELECT count(*) FROM customers
SELECT id, upper(name) FROM customers WHERE status = 'open' ORDER BY 2
SELECT status, count(*) FROM customers GROUP BY status
SELECT id FROM people WHERE id < 3
SELECT name FROM (SELECT * FROM customers) s WHERE id = 1
SELECT * FROM orders o WHERE EXISTS (SELECT * FROM customers c WHERE c.id = o.customer)
SELECT DISTINCT c.name FROM customers c JOIN orders o ON o.customer = c.id
SELECT id FROM customers UNION SELECT id FROM orders
SELECT 1
postgres: SELECT sind(total) FROM orders
"""


def cases(text, engine):
    lines = (line.partition(": ") for line in text.strip().splitlines())
    return [sql or only_for for only_for, _, sql in lines if not sql or only_for == engine]


@pytest.fixture
def served(db):
    db.shop().run(
        postgres="ALTER TABLE customers ADD tail text GENERATED ALWAYS AS (substr(ssn, 8)) STORED",
        mysql="ALTER TABLE customers ADD tail varchar(9) AS (substr(ssn, 8)) STORED",
        sqlite="ALTER TABLE customers ADD tail AS (substr(ssn, 8))",
    )
    db.run("""CREATE VIEW people AS SELECT id, ssn AS code FROM customers; CREATE UNIQUE INDEX one ON customers (ssn);
        CREATE VIEW nested AS SELECT * FROM people""")
    db.run(
        postgres="""ANALYZE; CREATE MATERIALIZED VIEW frozen AS SELECT ssn AS s FROM customers;
            CREATE FUNCTION leak(int) RETURNS text STABLE LANGUAGE sql AS $$ SELECT max(ssn) FROM customers $$;
            CREATE FUNCTION peek(orders) RETURNS text STABLE LANGUAGE sql AS $$ SELECT leak(1) $$;
            CREATE VIEW leaky AS SELECT leak(1)""",
        mysql="""ANALYZE TABLE customers /*M! PERSISTENT FOR ALL */;
            CREATE FUNCTION leak(n int) RETURNS text READS SQL DATA RETURN (SELECT max(ssn) FROM customers)""",
        sqlite="SELECT 1",
    )
    if db.engine == "sqlite":
        db.served().commit("ANALYZE")
    return db.served(mask=["Customers.SSN"])


def is_clean(found):
    return not any(secret in str(found) for secret in SECRETS)


def test_a_masked_column_is_a_placeholder_however_it_is_selected(db, served):
    for sql in cases(MASKED, db.engine):
        found = served.read(sql)
        assert found is not None, (sql, served.inspect(sql)["reveals"])
        assert is_clean(found) and "[masked]" in str(found["rows"]), sql
    assert served.read("SELECT id, name, ssn FROM customers WHERE id = 1")["rows"] == [
        {"id": 1, "name": "Ann", "ssn": "[masked]"}
    ]


def test_what_could_reveal_it_another_way_is_held(db, served):
    assert [sql for sql in cases(HELD, db.engine) if not served.inspect(sql)["reveals"]] == []
    assert all(served.read(sql) is None for sql in cases(HELD, db.engine))


def test_the_other_columns_work_as_ever(db, served):
    for sql in cases(PLAIN, db.engine):
        assert repr(served.read(sql)) == repr(db.served().read(sql)), sql
    for sql in (
        "UPDATE customers SET ssn = NULL WHERE id = 1",
        "INSERT INTO customers (id, name) VALUES (7, 'x')",
    ):
        assert served.inspect(sql)["reveals"] is None


def test_cards_returned_rows_and_undos_are_masked(db, served):
    before = db.dump()
    cards = served.commit("DELETE FROM customers WHERE id < 3 RETURNING *")
    assert served.result["rows"][0]["name"] == "Ann" and is_clean(served.result)
    cards += [
        *served.undo(),
        served.preview("UPDATE customers SET name = ssn"),
        served.preview("UPDATE customers SET name = ssn", step="rehearse"),
    ]
    assert all(is_clean(card.shown) and "[masked" in str(card.shown) for card in cards)
    assert "rows" not in cards[-1].facts and db.dump() == before


def test_an_error_quotes_no_value(db, served):
    statements = [
        "UPDATE customers SET ssn = (SELECT s FROM (SELECT max(ssn) AS s FROM customers) m) WHERE id = 3"
    ]
    statements += {
        "postgres": [
            "UPDATE customers SET id = NULL WHERE id = 2",
            "SELECT ssn::int FROM customers",
            "SELECT ssn::text::regclass FROM customers",
        ],
        "mysql": ["UPDATE customers SET id = ssn WHERE id = 2"],
        "sqlite": ["SELECT json_extract('{}', ssn) FROM customers"],
    }[db.engine]
    for sql in statements:
        with pytest.raises(Refused) as refusal:
            served.commit(sql)
        assert is_clean(refusal.value), sql


@only("postgres")
def test_a_mask_covers_partitions_both_ways(db):
    db.run("""CREATE TABLE t (id int, email text) PARTITION BY LIST (id);
        CREATE TABLE t1 PARTITION OF t FOR VALUES IN (1);
        INSERT INTO t VALUES (1, '3333')""")
    for mask in ("t.email", "t1.email", "public.t.e*", "*.email"):
        assert all(
            is_clean(db.served(mask=[mask]).read(f"SELECT * FROM {name}")["rows"]) for name in ("t", "t1")
        )


@only("sqlite")
def test_a_full_text_index_gives_nothing_away(db):
    db.run("CREATE VIRTUAL TABLE notes USING fts5 (title, body); INSERT INTO notes VALUES ('a', '3333')")
    served = db.served(mask=["notes.body"])
    assert all(is_clean(served.read(f"SELECT * FROM {name}")["rows"]) for name in ("notes", "notes_content"))
    assert served.read("SELECT title FROM notes WHERE notes MATCH '33*'") is None
    assert served.read("SELECT title FROM notes('33*')") is None


def test_where_a_result_is_cut_tells_nothing_of_a_masked_value(db, served, monkeypatch):
    monkeypatch.setattr(limits, "RESULT_BYTES", 100)
    assert not served.read(f"SELECT concat({', '.join(['ssn'] * 20)}) AS a FROM customers")["is_cut"]


@only("postgres")
def test_a_mask_for_any_table_holds_a_copy_from_another_schema(db):
    db.run("CREATE SCHEMA hr; CREATE TABLE hr.staff (id int, ssn text)")
    for sql in (
        "CREATE TABLE copy AS SELECT ssn AS ref FROM hr.staff",
        "ALTER TABLE hr.staff RENAME ssn TO ref",
    ):
        assert db.served(mask=["*.ssn"]).inspect(sql)["reveals"], sql


@pytest.mark.parametrize("mask", ["customers.snn", "customer.ssn"])
def test_a_mask_with_a_typo_holds_the_table_that_it_was_meant_for(db, mask):
    served = db.shop().served(mask=[mask])
    assert "no such column" in served.inspect("SELECT * FROM customers")["reveals"]
    assert served.read("SELECT * FROM customers") is None and served.read("SELECT * FROM orders")


def test_an_approval_from_before_the_mask_does_not_cover_it(db, served):
    sql = "UPDATE customers SET name = ssn RETURNING name"
    again = served.write(db.served().preview(sql), sql)
    assert "masked column" in again.findings["reveals"] and is_clean(served.result)


@only("postgres", "sqlite")
@pytest.mark.parametrize("index", ["(lower(ssn))", "(ssn) WHERE status = 'open'"])
def test_any_unique_index_could_tell_whether_a_value_is_taken(db, index):
    db.shop().run(f"CREATE UNIQUE INDEX one ON customers {index}")
    assert db.served(mask=["customers.ssn"]).inspect("INSERT INTO customers (id, ssn) VALUES (7, 'x')")[
        "reveals"
    ]
