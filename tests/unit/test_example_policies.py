"""The verdicts of the example policies. tests/interop puts each in front of its real server."""

from importlib.resources import files

import pytest

from tests.support.peers import tool
from tests.support.policies import verdict

WRITES = {
    "UPDATE t SET name = 'x' WHERE id = 1": "ask",
    "/* read */ dElEtE FROM t WHERE id = 1": "ask",
    "SELECT 1; DELETE FROM t WHERE id = 1": "ask",
    "COMMIT; DELETE FROM t WHERE id = 1": "ask",
    "DELETE FROM t": "deny",
    "DROP TABLE t": "deny",
}
POSTGRES_WRITES = {
    **WRITES,
    "WITH d AS (DELETE FROM t WHERE id = 1 RETURNING *) SELECT * FROM d": "ask",
    "EXPLAIN ANALYZE DELETE FROM t WHERE id = 1": "ask",
    "SELECT * INTO u FROM t": "ask",
    "SELECT wipe()": "ask",
    "ANALYZE t": "ask",
    "COMMENT ON COLUMN t.name IS 'x'": "ask",
    "ALTER TABLE t ALTER name DROP NOT NULL": "ask",
    "ALTER TABLE t ALTER name DROP NOT NULL, DROP id": "deny",
    "DELETE FROM t WHERE 1=1": "deny",
    "UPDATE t SET name = 'x' WHERE id = 1 OR true": "deny",
    "DO $$ BEGIN DELETE FROM t; END $$": "deny",
}


def action(example, server, definition, arguments):
    text = (files("sayso") / "examples" / f"{example}.yaml").read_text()
    return verdict(text, arguments, definition, server).action


@pytest.mark.parametrize("hint", [None, True])
@pytest.mark.parametrize(
    ("server", "name", "argument", "expected"),
    [
        ("sqlite", "read_query", "query", WRITES),
        ("sqlite", "write_query", "query", WRITES),
        ("postgres", "query", "sql", POSTGRES_WRITES),
        ("dbhub", "execute_sql", "sql", POSTGRES_WRITES),
    ],
)
def test_no_write_passes_whatever_the_tools_hint(server, name, argument, expected, hint):
    assert {sql: action("sql", server, tool(name, hint), {argument: sql}) for sql in expected} == expected


@pytest.mark.parametrize(
    ("url", "expected"), [("http://localhost:3000/a", "allow"), ("http://localhost:3000.example.com", "ask")]
)
def test_playwright_moves_freely_only_around_the_local_site(url, expected):
    assert action("playwright", "playwright", tool("browser_navigate", False), {"url": url}) == expected
