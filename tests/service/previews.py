"""A SQL server's table, and a relay's part in previewing it, with no processes."""

import json
import sqlite3
from contextlib import closing

from sayso.core.call import digest_of
from sayso.service.controls import tools
from sayso.service.requests import claims, previews
from tests.service.conftest import AGENT, submit
from tests.support.peers import tool

POLICY = "servers: {sim: {sql: {tool: query, argument: sql, dialect: sqlite}}}\n"
QUERY = tool("query")
CUSTOMERS = (
    "CREATE TABLE customers (id, ssn, active); INSERT INTO customers VALUES (1, 'ssn-1', 1), (2, 'ssn-2', 1);"
)


def sights(looks, changes=""):
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript(CUSTOMERS + changes)
        database.row_factory = sqlite3.Row
        texts = [
            json.dumps(list(map(dict, database.execute(each["arguments"]["sql"])))) for each in looks["calls"]
        ]
    return [
        {"reply": json.dumps({"result": {"content": [{"text": text}]}}), "failure": None} for text in texts
    ]


def hold(service, sql):
    tools.register(service, AGENT, "relay", [QUERY], True)
    state = submit(service, sql, "query", QUERY, sql=sql)
    previews.take(service, AGENT, "relay", state["id"], state["looks"]["stamp"], sights(state["looks"]))
    return state["id"]


def claim(service, request_id, changes=""):
    """The status after the second look."""
    looks = claims.claim(service, AGENT, "relay", request_id, digest_of(QUERY))["request"]["looks"]
    answer = claims.claim(service, AGENT, "relay", request_id, digest_of(QUERY), sights(looks, changes))
    return answer["request"]["status"]
