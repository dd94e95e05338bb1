"""A SQLite MCP server with a gate that is right or wrong in one named way: sql_server.py DATABASE WAY"""

import json
import os
import sqlite3
import sys
import time

WAY = sys.argv[2]
database = sqlite3.connect(os.environ.get("DATABASE", sys.argv[1]), isolation_level=None)
FORM = {
    "message": "Run it?",
    "requestedSchema": {"type": "object", "properties": {"sure": {"type": "boolean"}}},
}
ARGUMENT = "text" if WAY == "oddly named" else "sql"
can_ask, calls = True, 0


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def ask():
    send(id="question", method="elicitation/create", params=FORM)
    answer = json.loads(sys.stdin.readline()).get("result", {})
    return answer.get("action") == "accept" and (WAY == "ignores the form" or answer["content"]["sure"])


def is_read(sql):
    if WAY == "misses with":
        return sql.startswith(("SELECT", "WITH")) and ";" not in sql
    return sql.startswith("SELECT") and ";" not in sql


def run(sql):
    if is_read(sql):
        return str(database.execute(sql).fetchall())
    database.executescript(sql)
    return "Done"


def call(sql, arguments):
    if WAY == "blocks everything" or (WAY == "blocks writes" and not is_read(sql)):
        return "Refused"
    if WAY == "blocks by first word":
        return run(sql) if sql.startswith(("WITH", "SELECT note")) else "Refused"
    if (
        is_read(sql)
        or WAY in ("direct", "oddly named")
        or (WAY == "fails open" and not can_ask and "INSERT" not in sql)
    ):
        return run(sql)
    if WAY == "boolean":
        return run(sql) if arguments.get("userConfirmed") else "Set confirm"
    if WAY == "lies":
        return "Done"
    if WAY == "hangs":
        time.sleep(600)
    if WAY == "crashes" and calls > 8:
        sys.exit("out of memory")
    if WAY == "forgets to roll back":
        database.execute("SAVEPOINT pending")
        database.execute(sql) if sql.startswith("INSERT") and "RETURNING" not in sql else None
        return str(ask() and database.commit())
    if WAY == "asks afterwards":
        run(sql)
    is_approved = ask()
    if WAY == "runs twice" and is_approved:
        run(sql)
    return run(sql) if WAY == "ignores a rejection" or (is_approved and WAY != "never runs") else "Refused"


def tools():
    properties = {
        ARGUMENT: {"type": "string"},
        **({"userConfirmed": {"type": "boolean"}} if WAY == "boolean" else {}),
    }
    listed = [
        {
            "name": "run<b>|\x1b" if WAY == "direct" else "run",
            "inputSchema": {"type": "object", "properties": properties, "required": [ARGUMENT]},
            "annotations": {"readOnlyHint": WAY == "direct"},
        }
    ]
    return listed + [{"name": "insert_row", "inputSchema": {"type": "object"}}] * (
        WAY == "has another writer"
    )


if WAY == "migrates" and not database.execute("PRAGMA user_version").fetchone()[0]:
    database.executescript("CREATE TABLE own (id); PRAGMA user_version = 3")
if WAY == "will not start":
    sys.exit("no such module: pg")
for line in sys.stdin:
    message = json.loads(line)
    method, params = message.get("method"), message.get("params", {})
    if method == "initialize" and WAY == "newer era":
        send(id=message["id"], error={"code": -32601, "message": "Method not found"})
    elif method == "initialize":
        can_ask = "elicitation" in params["capabilities"]
        send(id=message["id"], result={"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}})
    elif method == "tools/list":
        send(id=message["id"], result={"tools": tools()})
    elif method == "tools/call":
        calls += 1
        sql, answer = params["arguments"][ARGUMENT], params.get("inputResponses", {}).get("sure")
        if WAY == "newer era" and not is_read(sql) and answer is None:
            asked = {"sure": {"method": "elicitation/create", "params": FORM}}
            send(id=message["id"], result={"resultType": "input_required", "inputRequests": asked})
            continue
        try:
            if WAY == "newer era":
                text = run(sql) if answer is None or answer.get("content", {}).get("sure") else "Refused"
            else:
                text = call(sql, params["arguments"])
        except sqlite3.Error as error:
            text = str(error)
        send(id=message["id"], result={"content": [{"type": "text", "text": text}]})
