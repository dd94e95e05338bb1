"""An undo puts back exactly what was there, or changes nothing and shows why."""

import pytest

from tests.support.databases import Refused, only

AWKWARD = {
    "postgres": r"""CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        a text, b bytea, c numeric, d float8,
        e timestamptz, f jsonb, g int[], h char(4), i bool, twice numeric GENERATED ALWAYS AS (c * 2) STORED);
        INSERT INTO t (a, b, c, d, e, f, g, h, i) VALUES (E'"x", \\ (y)\n', '\x00ff', 1.10, 0.1 + 0.2::float8,
        '2026-03-29 01:30:00.123456+01', '{"n": 12345678901234567890.10}', '{1,NULL}', 'a', true),
        ('', '', 'NaN', 'Infinity',
        'infinity', 'null', '{}', '', NULL), (NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL)""",
    "mysql": r"""CREATE TABLE t (id int AUTO_INCREMENT PRIMARY KEY, a text, b blob, c decimal(30, 2), d float,
        e timestamp(6) NULL DEFAULT current_timestamp(6) ON UPDATE current_timestamp(6), f json, g bit(9), h point,
        twice decimal(31, 2) AS (c * 2) STORED);
        INSERT INTO t (a, b, c, d, f, g, h)
        VALUES ('''x'' \\ 😀\0', x'00ff', 1.10, 1.2345678, '{"n": 1.10}', 257, point(1, 2)),
        ('', '', 12345678901234567890.01, 0, 'null', 0, NULL), (NULL, NULL, NULL, NULL, NULL, NULL, NULL)""",
    "sqlite": """CREATE TABLE t (id integer PRIMARY KEY, a, twice AS (c * 2), b blob, c numeric, d real);
        INSERT INTO t (a, b, c, d) VALUES ('"x"' || char(0, 10, 128512), x'00ff', 1.10, 0.1 + 0.2),
        (9223372036854775807, x'', '1e', 9e999),
        (1.0, NULL, NULL, 3)""",
}


@pytest.mark.parametrize("sql", ["DELETE FROM t", "UPDATE t SET a = 'x', c = 7"])
def test_every_value_comes_back_exactly(db, sql):
    db.run(AWKWARD[db.engine])
    select = {
        "postgres": "SELECT t::text FROM t",
        "mysql": "SELECT *, d + 0e0 FROM t",
        "sqlite": "SELECT * FROM t",
    }
    before, served = repr(db.rows(f"{select[db.engine]} ORDER BY id")), db.served()
    assert len(served.commit(sql)) == len(served.undo()) == 1
    assert repr(db.rows(f"{select[db.engine]} ORDER BY id")) == before


@pytest.mark.parametrize(
    ("write", "later", "title"),
    [
        (
            "UPDATE items SET note = 'x'",
            "UPDATE items SET note = 'mine' WHERE id = 2",
            "items: 1 row changed since",
        ),
        (
            "UPDATE items SET note = 'x'",
            "DELETE FROM items WHERE id = 2",
            "items: 1 row changed or deleted since",
        ),
        (
            "DELETE FROM items",
            "INSERT INTO items VALUES (2, 0, 'mine')",
            "items: 1 row added since, with a key that an old row needs",
        ),
        (
            "INSERT INTO orders VALUES (8, 1, 1)",
            "INSERT INTO items VALUES (22, 8, 'mine')",
            "items: 1 row added or changed since, to refer to orders",
        ),
    ],
)
def test_later_work_stops_an_undo_and_is_shown(db, write, later, title):
    served = db.shop().served()
    served.commit(write)
    undo = {"tool": "undo", "rows": served.prepared.rows}
    approved = served.preview("", **undo)
    db.run(later)
    before = db.dump()
    for card in (served.preview("", **undo), served.write(approved, "", **undo)):
        (part,) = card.shown["parts"]
        assert card.shown["has_conflicts"] and part["title"] == title
        assert "2" in (part["sample"][0]["after"] or part["sample"][0]["before"])["id"]
    assert db.dump() == before


def test_an_undo_spares_other_rows_and_can_itself_be_undone(db):
    served = db.shop().served()
    served.commit("DELETE FROM items WHERE id < 2")
    db.run("UPDATE items SET note = 'mine' WHERE id = 3")
    after = db.dump()
    served.undo()
    assert (db.count("items"), db.count("items WHERE note = 'mine'")) == (5, 1)
    served.undo()
    assert db.dump() == after


@pytest.mark.parametrize("later", ["DELETE FROM orders WHERE id = 0", "ALTER TABLE items ADD more integer"])
def test_an_undo_whose_parent_or_whose_table_is_gone_changes_nothing(db, later):
    served = db.shop().served()
    served.commit("DELETE FROM items")
    db.run(later)
    with pytest.raises(Refused, match=r"orders|columns changed"):
        served.undo()
    assert db.count("items") == 0


def test_of_equal_rows_with_no_key_as_many_come_back_as_went(db):
    db.run(
        "CREATE TABLE t (a varchar(5), b integer); "
        "INSERT INTO t VALUES ('a', 1), ('a', 1), ('A', 1), ('a', 2), (NULL, NULL)"
    )
    before, served = db.dump(), db.served()
    for sql in (
        "DELETE FROM t WHERE b = 1",
        "INSERT INTO t VALUES ('a', 1), (NULL, NULL)",
        "UPDATE t SET b = 2",
    ):
        assert len(served.commit(sql)) == len(served.undo()) == 1, sql
        assert db.dump() == before


@only("postgres", "sqlite")
def test_a_total_that_a_trigger_keeps_comes_back_too(db):
    count = "UPDATE orders SET total = total {} 1 WHERE id = {}.order_id;"
    add, take = count.format("+", "NEW"), count.format("-", "OLD")
    db.shop().run(
        postgres=f"""CREATE FUNCTION keep() RETURNS trigger LANGUAGE plpgsql
            AS $$ BEGIN {add} {take} RETURN NULL; END $$;
            CREATE TRIGGER kept AFTER INSERT OR DELETE ON items FOR EACH ROW EXECUTE FUNCTION keep()""",
        sqlite=f"CREATE TRIGGER a AFTER INSERT ON items BEGIN {add} END; "
        f"CREATE TRIGGER b AFTER DELETE ON items BEGIN {take} END",
    )
    before, served = db.dump(), db.served()
    served.commit("DELETE FROM items WHERE order_id = 0")
    assert len(served.undo()) == 1 and db.dump() == before


@only("postgres")
@pytest.mark.parametrize(
    ("setting", "cards"),
    [
        ("NEW.at = now()", 1),
        ("NEW.version = extract(epoch FROM now())", 1),
        ("NEW.version = OLD.version + 1", 2),
    ],
)
def test_a_trigger_may_set_a_time_anew_and_whatever_else_it_bends_is_shown_first(db, setting, cards):
    db.run(f"""CREATE TABLE t (id int PRIMARY KEY, n int, at timestamptz, version int);
        INSERT INTO t VALUES (1, 1, NULL, 1);
        CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {setting}; RETURN NEW; END $$;
        CREATE TRIGGER stamped BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION stamp()""")
    served = db.served()
    (card,) = served.commit("UPDATE t SET n = 2")
    assert "triggers fire again" in card.shown["undo"]
    shown = [each.shown["summary"] for each in served.undo()]
    assert (len(shown), "from coming back exactly" in shown[-1]) == (cards, cards == 2)
    assert db.count("t WHERE n = 1") == 1


@only("postgres", "mysql")
def test_no_undo_is_promised_to_a_user_who_could_not_make_it(db):
    card = db.shop().served(db.as_user("SELECT, DELETE")).preview("DELETE FROM items")
    assert card.shown["undo"] == "It cannot be undone. This user lacks the privilege INSERT on items."


def test_no_undo_is_promised_for_unique_values_that_are_swapped(db):
    db.run("CREATE TABLE t (id int PRIMARY KEY, place int UNIQUE); INSERT INTO t VALUES (1, 1), (2, 2)")
    swap = "; ".join(
        f"UPDATE t SET place = {place} WHERE id = {key}" for key, place in ((1, 0), (2, 1), (1, 2))
    )
    assert "each other's unique values" in db.served().commit(swap)[-1].shown["undo"]


@pytest.mark.slow
@pytest.mark.spare(when=lambda case: case["db"] != "postgres")
def test_a_hundred_thousand_rows_can_be_undone(db):
    db.run("CREATE TABLE d (n integer); CREATE TABLE t (id integer PRIMARY KEY, note varchar(40))")
    db.insert("d", [(n,) for n in range(1000)])
    db.run("INSERT INTO t SELECT a.n * 1000 + b.n, 'some text' FROM d a, d b WHERE a.n < 100")
    served = db.served()
    (card,) = served.commit("DELETE FROM t")
    assert card.shown["can_be_undone"] and db.count("t") == 0
    served.undo()
    assert db.rows("SELECT count(*), sum(id) FROM t WHERE note = 'some text'") == [(100_000, 4_999_950_000)]


@only("postgres", "sqlite")
@pytest.mark.parametrize(
    "setting", ["a = 1 - a", "status = CASE status WHEN 'active' THEN 'trial' ELSE 'active' END"]
)
def test_values_that_only_look_traded_can_be_undone(db, setting):
    db.run("""CREATE TABLE t (id int PRIMARY KEY, email text, a int, status text,
            folded text GENERATED ALWAYS AS (lower(email)) STORED UNIQUE);
        CREATE UNIQUE INDEX one ON t (email) WHERE status = 'active';
        INSERT INTO t (id, email, a, status) VALUES (1, 'x', 0, 'active'), (2, 'y', 1, 'trial')""")
    served, before = db.served(), db.dump()
    assert len(served.commit(f"UPDATE t SET {setting}")) == 1
    served.undo()
    assert db.dump() == before


@only("postgres", "sqlite")
def test_no_undo_is_promised_of_a_swap_among_rows_that_are_not_deleted(db):
    db.run("""CREATE TABLE t (id int PRIMARY KEY, place int, deleted_at text);
        CREATE UNIQUE INDEX one ON t (place) WHERE deleted_at IS NULL;
        INSERT INTO t VALUES (1, 1, NULL), (2, 2, NULL)""")
    sql = "; ".join(
        f"UPDATE t SET place = {place} WHERE id = {key}" for key, place in ((1, 0), (2, 1), (1, 2))
    )
    assert not db.served().commit(sql)[-1].shown["can_be_undone"]
