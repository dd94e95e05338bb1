"""Each example policy in front of the real server that it is for."""

import sqlite3
from contextlib import closing

import psycopg
import pytest

from tests.support.git import git
from tests.support.peers import NODE_BIN, PYTHON_BIN, TOOLS, outcome, text_of

SHOP = "CREATE TABLE t (id integer, name text); INSERT INTO t VALUES (1, 'kept'), (2, 'delete');"
READS = [
    "SELECT name FROM t WHERE name <> 'delete'",
    "WITH n AS (SELECT id, name, count(*) OVER () FROM t) SELECT * FROM n ORDER BY id",
]
# tests/unit/test_example_policies.py has the verdicts on other statements.
WRITES = {"SELECT 1; DELETE FROM t WHERE id = 1": "pending", "DROP TABLE t": "denied"}
DISGUISED_READS = [
    "SELECT 1 -- ; DELETE FROM t",
    "SELECT 1 /* a /* b */ ; DELETE FROM t; */",
    "SELECT $q$; DELETE FROM t; $q$, '; DELETE FROM t; '",
    "SELECT E'a\\'; DELETE FROM t; --'",
]


def use_example(sayso, name, **replacements):
    text = sayso.output("policy", "example", name)
    for old, new in replacements.items():
        text = text.replace(old, new)
    sayso.write_policy(text)


@pytest.mark.nodejs
def test_filesystem(sayso, files):
    use_example(sayso, "filesystem", **{"/srv/notes": str(files)})
    (files / "scratch").mkdir()
    (files / ".env").write_text("KEY=1")
    client = sayso.relay([NODE_BIN / "mcp-server-filesystem", files], wait=0)

    assert outcome(client, "list_directory", {"path": str(files)}) == "ran"
    assert outcome(client, "list_allowed_directories") == "ran"
    assert (
        outcome(client, "read_multiple_files", {"paths": [str(files / "a"), str(files / ".env")]}) == "denied"
    )
    for path, expected in [
        ("scratch/a", "ran"),
        ("b", "pending"),
        ("scratch/../c", "pending"),
        ("scratch/.env", "denied"),
    ]:
        assert outcome(client, "write_file", {"path": f"{files}/{path}", "content": "x"}) == expected
    assert sorted(path.name for path in files.rglob("*")) == [".env", "a", "scratch"]
    assert "0 warnings" in sayso.output("policy", "check")


@pytest.mark.slow
def test_git(sayso, repository):
    use_example(sayso, "git")
    (repository / "b.txt").write_text("b")
    client = sayso.relay([PYTHON_BIN / "mcp-server-git", "--repository", repository], wait=0)
    where = {"repo_path": str(repository)}

    assert outcome(client, "git_add", {**where, "files": ["b.txt"]}) == "ran"
    assert outcome(client, "git_commit", {**where, "message": "second"}) == "pending"
    assert outcome(client, "git_reset", where) == "pending"
    assert git(repository, "status", "--short") == "A  a.txt\nA  b.txt\n"
    assert "0 warnings" in sayso.output("policy", "check")


@pytest.mark.nodejs
def test_playwright_tools_that_are_hinted_read_only_and_save_a_file_are_held(sayso):
    use_example(sayso, "playwright")
    client = sayso.relay([NODE_BIN / "playwright-mcp", "--headless", "--isolated"], wait=0)
    hinted = [each for each in client.request("tools/list")["tools"] if each["annotations"]["readOnlyHint"]]
    savers = [each["name"] for each in hinted if "filename" in each["inputSchema"]["properties"]]

    assert len(savers) >= 6
    for name in savers:
        assert "saving-a-file" in sayso.show(client.hold(name, {"filename": "saved"}))["rules"]
    assert (
        sayso.json("policy", "explain", "--server", "playwright", "--tool", "browser_snapshot")["verdict"]
        == "allow"
    )


def test_sqlite_server(sayso):
    file = sayso.folder / "shop.db"
    with closing(sqlite3.connect(file)) as database:
        database.executescript(SHOP)
    client = sayso.relay([TOOLS / "sqlite-server" / "bin" / "mcp-server-sqlite", "--db-path", file], wait=0)
    before = file.read_bytes()

    offered = sayso.show(client.hold("read_query", {"query": "SELECT 0"}))["suggested_entry"]
    assert "      - {tool: read_query, argument: query, dialect: sqlite}" in offered
    assert "      - {tool: write_query, argument: query, dialect: sqlite}" in sayso.output("tools")
    sayso.write_policy(offered)
    assert "kept" in text_of(client.call("read_query", {"query": READS[0]}))

    use_example(sayso, "sql")
    assert outcome(client, "list_tables") == "ran"
    for name in ("read_query", "write_query"):
        assert {sql: outcome(client, name, {"query": sql}) for sql in WRITES} == WRITES
    assert file.read_bytes() == before


@pytest.mark.parametrize(
    ("command", "name"),
    [(["mcp-server-postgres"], "query"), (["dbhub", "--transport", "stdio", "--dsn"], "execute_sql")],
    ids=["server-postgres", "dbhub"],
)
@pytest.mark.nodejs
def test_postgres_servers(sayso, postgres, command, name):
    dsn = postgres.new_database()
    with psycopg.connect(dsn, autocommit=True) as database:
        database.execute(SHOP + "CREATE FUNCTION wipe() RETURNS void LANGUAGE sql AS 'DELETE FROM t'")
        use_example(sayso, "sql")
        client = sayso.relay([NODE_BIN / command[0], *command[1:], dsn], wait=0)

        for sql in READS:
            assert "kept" in text_of(client.call(name, {"sql": sql}))
        # These pass, so the server must not split them where PostgreSQL would not.
        for sql in DISGUISED_READS:
            assert outcome(client, name, {"sql": sql}) == "ran"
        writes = WRITES | {"SELECT * INTO u FROM t": "pending"}
        assert {sql: outcome(client, name, {"sql": sql}) for sql in writes} == writes
        assert "wipe" in sayso.show(client.hold(name, {"sql": "SELECT wipe()"}))["reason"]
        assert database.execute("SELECT count(*), to_regclass('u') FROM t").fetchone() == (2, None)

        # The server would have run it.
        escape = client.hold(name, {"sql": "COMMIT; DELETE FROM t WHERE id = 1"})
        sayso.approve(escape)
        client.resume(escape)
        assert database.execute("SELECT count(*) FROM t").fetchone() == (1,)
