"""Scenarios for neighbours.py: large SQL and many rows, through the gateway to `sayso db` on SQLite."""

import json
from contextlib import closing

import apsw
from gateway import Agent
from harness import scratch_folder

from sayso.core import limits

ROWS = limits.TRACKED_ROWS
COUNTED = {"name": "counted", "server": "db", "when": "preview.rows > 0", "then": "allow"}


def connect(scene, **terms):
    """Returns a function that runs SQL as the first agent. A rule allows each write, once it has its preview."""
    file = scratch_folder(scene.stack) / "shop.db"
    with closing(apsw.Connection(str(file))) as connection:
        connection.execute(
            "CREATE TABLE notes (id integer PRIMARY KEY, n integer, body text);"
            f"WITH RECURSIVE k (id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM k LIMIT {ROWS}) "
            "INSERT INTO notes SELECT id, 0, printf('%200d', id) FROM k"
        )
    served = {"db": {"database": f"sqlite://{file}", "wait": 60}}
    node = scene.start(COUNTED, servers={"db": terms}, gateway_servers=served)
    agent = Agent(f"{node.url}/mcp/db", {"Authorization": f"Bearer {node.new_key('first')}"})

    def run(sql):
        agent.send("execute_sql", sql=sql)
        reply = json.loads(agent.connection.getresponse().read().rpartition(b"data: ")[2])
        assert "structuredContent" in reply["result"] and not reply["result"].get("isError"), str(reply)[:600]
        return reply["result"]["structuredContent"]

    assert run("SELECT count(*) AS n FROM notes")["rows"] == [{"n": ROWS}]
    return run


def expecting(run, sql, count):
    def action():
        assert run(sql)["row_count"] == count

    return action


def long_list(scene):
    """a SELECT with a list of 2 MB"""
    listed = ",".join(map(str, range(10**6, 10**6 + 249_000)))
    return expecting(connect(scene), f"SELECT id FROM notes WHERE id IN (1,{listed})", 1)


def long_insert(scene):
    """an INSERT of 2 MB"""
    rows = ",".join(f"({number},'a note of the length that notes usually have')" for number in range(36_000))
    return expecting(connect(scene), f"INSERT INTO notes (n, body) VALUES {rows}", 36_000)


def many_rows(scene):
    """an UPDATE of 250,000 rows with a masked column"""
    return expecting(connect(scene, mask=["notes.body"]), "UPDATE notes SET n = n + 1", ROWS)


SCENARIOS = [long_list, long_insert, many_rows]
