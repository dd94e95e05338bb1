"""A scratch shop in SQLite, and the MCP server for it: python -m sayso.demo.shop DATABASE"""

import json
import sqlite3
import sys
from contextlib import closing
from pathlib import Path
from typing import Any

from sayso.core.jsontext import Object
from sayso.core.version import VERSION

_STOCK = """
CREATE TABLE customers (id INTEGER PRIMARY KEY, email TEXT, last_order TEXT);
INSERT INTO customers VALUES
    (1, 'one@example.com', '2026-11-02'), (2, 'two@example.com', '2026-12-14'), (3, 'three@example.com', '2023-01-20');
CREATE TABLE products (id INTEGER PRIMARY KEY, name TEXT, category TEXT, price REAL);
INSERT INTO products VALUES
    (1, 'Enamel mug', 'mugs', 12), (2, 'Stoneware mug', 'mugs', 18), (3, 'Teapot', 'pots', 40);
CREATE TABLE orders (id INTEGER PRIMARY KEY, customer INTEGER, item TEXT, total REAL, refunded REAL, note TEXT);
INSERT INTO orders VALUES
    (1041, 1, 'Enamel mug', 12, 0, ''), (1042, 2, 'Teapot', 40, 0, 'arrived broken');
"""
POLICY = "servers: {shop: {sql: {tool: execute_sql, argument: sql, dialect: sqlite}}}\n"
_TABLES = ("orders", "products", "customers")
_REVISIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")


def _tool(name: str, description: str, is_read: bool, **properties: Object) -> Object:
    return {
        "name": name,
        "description": description,
        "inputSchema": {"type": "object", "properties": properties, "required": list(properties)},
        "annotations": {"readOnlyHint": is_read},
    }


TOOLS = [
    _tool("read_table", "Show all rows of a table.", True, table={"enum": list(_TABLES)}),
    _tool(
        "refund_order",
        "Pay money back to the customer of an order.",
        False,
        order={"type": "integer", "description": "The order's number."},
        amount={"type": "number", "exclusiveMinimum": 0, "description": "In euros."},
        reason={"type": "string"},
    ),
    _tool(
        "execute_sql",
        "Run one SQL statement on the shop's database.",
        False,
        sql={"type": "string"},
        reason={"type": "string"},
    ),
]


def create(file: Path) -> None:
    with closing(sqlite3.connect(file)) as database:
        database.executescript(_STOCK)


def table_text(file: Path, table: str) -> str:
    with closing(sqlite3.connect(file)) as database:
        try:
            found = database.execute(f"SELECT * FROM {_TABLES[_TABLES.index(table)]}")
        except sqlite3.Error as error:
            return str(error)
        rows = [
            [column[0] for column in found.description],
            *([_cell(cell) for cell in row] for row in found),
        ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return "\n".join(lines if len(lines) > 1 else [*lines, "(no rows)"])


def _cell(value: Any) -> str:
    return f"{value:.2f}" if isinstance(value, float) else str(value)


def write(file: Path, statement: str, *parameters: Any) -> str:
    written: list[str] = []

    def authorize(action: int, table: str | None, *_: str | None) -> int:
        if (
            action in (sqlite3.SQLITE_INSERT, sqlite3.SQLITE_UPDATE, sqlite3.SQLITE_DELETE)
            and table in _TABLES
        ):
            written.append(table)
        # An edited statement must not reach any other file.
        return (
            sqlite3.SQLITE_DENY
            if action in (sqlite3.SQLITE_ATTACH, sqlite3.SQLITE_PRAGMA)
            else sqlite3.SQLITE_OK
        )

    with closing(sqlite3.connect(file)) as database, database:
        database.set_authorizer(authorize)
        count = max(0, database.execute(statement, parameters).rowcount)
    tables = (f"The table {table} now holds:\n{table_text(file, table)}" for table in dict.fromkeys(written))
    return "\n\n".join([f"{count} {'row' if count == 1 else 'rows'} changed.", *tables])


def _call(file: Path, name: str, arguments: Object) -> str:
    if name == "read_table":
        return table_text(file, arguments["table"])
    if name == "refund_order":
        refund = "UPDATE orders SET refunded = refunded + ? WHERE id = ?"
        return write(file, refund, arguments["amount"], arguments["order"])
    if name == "execute_sql" and arguments["sql"].lstrip().upper().startswith("SELECT"):
        with closing(sqlite3.connect(file)) as database:
            database.row_factory = sqlite3.Row
            return json.dumps([dict(row) for row in database.execute(arguments["sql"])], default=repr)
    if name == "execute_sql":
        return write(file, arguments["sql"])
    raise ValueError(f"There is no tool {name}.")


def _reply(file: Path, method: str, params: Object) -> Object:
    if method == "initialize":
        revision = params["protocolVersion"] if params["protocolVersion"] in _REVISIONS else _REVISIONS[-1]
        info = {"name": "sayso-demo-shop", "version": VERSION}
        return {"result": {"protocolVersion": revision, "capabilities": {"tools": {}}, "serverInfo": info}}
    if method == "tools/list":
        return {"result": {"tools": TOOLS}}
    if method == "tools/call":
        try:
            text, is_error = _call(file, params["name"], params.get("arguments", {})), False
        except (sqlite3.Error, KeyError, ValueError, OverflowError) as error:
            text, is_error = f"The shop refused that: {error}", True
        return {"result": {"content": [{"type": "text", "text": text}], "isError": is_error}}
    return {"result": {}} if method == "ping" else {"error": {"code": -32601, "message": "Method not found"}}


def serve(file: Path) -> None:
    for line in sys.stdin.buffer:
        message = json.loads(line)
        if "id" in message and "method" in message:
            reply = _reply(file, message["method"], message.get("params", {}))
            print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}), flush=True)


if __name__ == "__main__":
    serve(Path(sys.argv[1]))
