"""Real servers whose calls have previews."""

import sqlite3
from contextlib import closing

import psycopg
import pytest

from tests.support.peers import (
    NODE_BIN,
    TOOLS,
    eventually,
    request_of,
)

SHOP = "CREATE TABLE t (id integer, price integer); INSERT INTO t VALUES " + ", ".join(
    f"({n}, 10)" for n in range(30)
)
SQL_POLICY = """
servers:
  sqlite: {sql: {tool: "*_query", argument: query, dialect: sqlite}}
  dbhub: {sql: {tool: execute_sql, argument: sql, dialect: postgres}}
"""
ROW_RULES = """
rules:
  - {name: one-row, when: preview.rows <= 1, then: allow}
  - {name: many-rows, when: preview.rows > 10, then: ask, approvers: {dba: 2}}
  - {name: too-many, when: preview.rows > 20, then: deny}
"""


def preview_of(sayso, request_id):
    return eventually(lambda: (found := sayso.show(request_id)["preview"])["status"] != "pending" and found)


@pytest.fixture
def filesystem(sayso, files, nodejs):
    return sayso.relay([NODE_BIN / "mcp-server-filesystem", files], wait=0)


@pytest.fixture(params=["sqlite", pytest.param("dbhub", marks=[pytest.mark.nodejs, pytest.mark.postgres])])
def database(request, sayso):
    """A way to hold SQL, the relay, and a connection of our own."""
    sayso.write_policy(SQL_POLICY)
    if request.param == "sqlite":
        connection = sqlite3.connect(sayso.folder / "shop.db", isolation_level=None)
        command = [
            TOOLS / "sqlite-server" / "bin" / "mcp-server-sqlite",
            "--db-path",
            sayso.folder / "shop.db",
        ]
        name, argument = "write_query", "query"
    else:
        dsn = request.getfixturevalue("postgres").new_database()
        connection = psycopg.connect(dsn, autocommit=True)
        command, name, argument = (
            [NODE_BIN / "dbhub", "--transport", "stdio", "--dsn", dsn],
            "execute_sql",
            "sql",
        )
    with closing(connection):
        for statement in SHOP.split(";"):
            connection.execute(statement)
        client = sayso.relay(command, wait=0)
        client.send_sql = lambda sql: request_of(client.call(name, {argument: sql}))["id"]
        client.as_arguments = lambda sql: {argument: sql}
        yield client, connection
