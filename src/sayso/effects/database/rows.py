"""Previews of SQL, from SELECTs that are derived from the statement. There is no trial run."""

import ast
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from sayso.core import display, jsontext
from sayso.core.call import Call
from sayso.core.errors import InvalidInput
from sayso.core.jsontext import Object
from sayso.core.protocol import PreviewRead
from sayso.effects.database import samples
from sayso.effects.database.samples import COUNTED_ROWS, COVERED_ROWS, NEW, SAMPLE_ROWS
from sayso.effects.plans import Measurement, NoPreview, Plan, Reply, digest, preview_read
from sayso.policy import schema
from sayso.policy.rules import Policy

if TYPE_CHECKING:
    from sayso.effects.database.selects import Selects

_NO_TABLE = re.compile(r"no such table|does not exist|doesn't exist")
_SUMMARIES = {
    "update": "Updates {rows} of {table}.",
    "delete": "Deletes {rows} of {table}.",
    "insert": "Adds {rows} to {table}.",
    "drop": "Drops {table}, which holds {rows}.",
    "truncate": "Empties {table}, which holds {rows}.",
}


def plan(policy: Policy, call: Call, listed: Mapping[str, Object | None]) -> Plan | None:
    entries = {name: policy.terms(call.agent, call.server.name, name).sql for name in listed}
    if not entries.get(call.tool) or not isinstance(
        text := call.arguments.get(entries[call.tool][0].argument), str
    ):
        return None

    from sayso.effects.database import selects  # The SQL parser is slow to import.

    entry = entries[call.tool][0]
    queries = selects.derive(text, entry.dialect, entry.harmless)
    # A server that has a tool for reads often refuses a SELECT on its tool for writes.
    read_tool = call.tool.replace("write", "read").replace("create_table", "read_query")
    tool = read_tool if entries.get(read_tool) else call.tool
    others = {name: value for name, value in call.arguments.items() if name != entry.argument}
    others = {
        name: value for name, value in others.items() if not schema.undeclared(listed[tool], {name: value})
    }

    def read(select: str) -> PreviewRead:
        return preview_read(tool, {**others, entries[tool][0].argument: select})

    reads = [read(select) for select in (queries.count, queries.rows) if select]
    extra = queries.key or queries.total
    return Plan(
        "sql", reads, partial(_measure, queries), partial(_confirm, queries), read(extra) if extra else None
    )


def _measure(
    queries: "Selects", counted: Reply, listed: Reply | None = None, extra: Reply | None = None
) -> Measurement:
    count = _count_in(counted)
    # If the rows are too many or too large to list, the preview still has the count.
    rows = _rows_if_any(listed) if count else []
    columns = {name.lower() for row in rows[:1] for name in row}
    if unknown := [
        name for name in columns if name.startswith(NEW) and name.removeprefix(NEW) not in columns
    ]:
        raise NoPreview(f"The table has no column {unknown[0].removeprefix(NEW)}.")
    covered = rows if count == len(rows) else []
    notes = ["Cascades and triggers are not counted."]
    if listed and count and not covered:
        why = f"it is over {COVERED_ROWS:,}" if count > COVERED_ROWS else "the server did not list every row"
        notes.append(f"Only the count is checked again, since {why}.")
    # Of an updated row, show only the key and the columns that the statement names.
    key = {str(row.get("name")).lower() for row in _rows_if_any(extra)} if queries.key else set()
    wanted = (key or {"id"}) | queries.names if queries.kind == "update" else columns
    shown = {
        "summary": _SUMMARIES[queries.kind].format(
            rows=f"{count:,} row{'s' * (count != 1)}", table=queries.table
        ),
        "rows": count,
        "sample": [samples.before_and_after(queries.kind, row, wanted) for row in rows[:SAMPLE_ROWS]],
        "note": " ".join(notes),
    }
    table = f"{queries.kind} {queries.table}"
    has_no_targets = queries.has_values or (listed and not count)
    changing = [row for row in covered if queries.kind == "delete" or samples.may_change(row)]
    before = {
        "count": count,
        "changing": _digests(changing) if covered else None,
        "sure": _digests(row for row in changing if queries.kind == "delete" or samples.surely_changes(row)),
        "total": _total_in(extra) if queries.total else None,
    }
    return Measurement(
        shown,
        "\n".join([f"rows: {count}", *sorted(display.json_text(row, None) for row in covered)]),
        {"rows": count},
        targets=[] if has_no_targets else list(map(_current_values, covered)) or None,
        selector=f"{table} {queries.count}",
        before=before if count else None,
        places=[table, *sorted(name for name in columns if name.startswith(NEW))],
    )


def _digests(rows: Iterable[Object]) -> list[str]:
    return [digest(_current_values(row)) for row in rows]


def _current_values(row: Object) -> str:
    return display.json_text({name: cell for name, cell in row.items() if not name.startswith(NEW)}, None)


def _confirm(
    queries: "Selects",
    before: Object,
    counted: Reply,
    listed: Reply | None = None,
    extra: Reply | None = None,
) -> bool | None:
    if queries.kind == "insert":
        total = _total_in(extra)
        if total is None or before["total"] is None:
            return None
        added = total - before["total"]
        return True if added >= before["count"] else False if added == 0 else None
    if queries.kind == "drop" and _NO_TABLE.search(counted.text):
        return True
    count = _count_in(counted)
    if queries.kind == "drop" or count == 0:
        return queries.kind != "drop"
    if before["changing"] is None:
        # An update can leave its rows within its own WHERE.
        return False if count == before["count"] and queries.kind != "update" else None
    rows, changing = _rows_if_any(listed), set(before["changing"])
    if len(rows) != count or not changing:
        return None
    left = changing.intersection(_digests(rows))
    if left == changing:
        return False if before["sure"] else None
    return True if left.isdisjoint(before["sure"]) else None


def _count_in(reply: Reply) -> int:
    try:
        (row,) = _rows_in(reply)
        (count,) = (int(str(value)) for value in row.values())
    except ValueError:
        raise NoPreview("The server's answer holds no count that Sayso can read.") from None
    return count


def _total_in(reply: Reply | None) -> int | None:
    with suppress(NoPreview):
        if reply and (total := _count_in(reply)) < COUNTED_ROWS:
            return total
    return None


def _rows_if_any(reply: Reply | None) -> list[Object]:
    with suppress(NoPreview):
        return _rows_in(reply) if reply else []
    return []


def _rows_in(reply: Reply) -> list[Object]:
    """Servers answer with JSON, or with Python's own notation, and wrap the rows in their own ways."""
    text = reply.require().text
    try:
        value: Any = jsontext.parse(text.encode())
    except InvalidInput:
        try:
            value = jsontext.parse(jsontext.dump(_value_of(ast.parse(text.strip(), mode="eval").body)))
        except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError, InvalidInput):
            raise NoPreview(f"The server answered: {display.shortened(text, 300)}") from None
    named = (part for path, part in jsontext.walk(value) if path[-1:] == ("rows",))
    rows = value if isinstance(value, list) else next(named, None)
    if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
        raise NoPreview("The server's answer holds no rows that Sayso can read.")
    return rows


def _value_of(node: ast.expr) -> Any:
    """Python's notation as JSON. What JSON lacks, such as `Decimal('1.50')` or a date, becomes text."""
    match node:
        case ast.List(items) | ast.Tuple(items):
            return list(map(_value_of, items))
        case ast.Dict(keys, values):
            return {
                str(key and _value_of(key)): _value_of(each) for key, each in zip(keys, values, strict=True)
            }
        case ast.Constant(bytes(value)):
            return value.hex()
        case ast.Constant() | ast.UnaryOp(ast.USub(), ast.Constant()):
            return ast.literal_eval(node)
        case ast.Call(args=[ast.Constant(str(value))], keywords=[]):
            return value
    return ast.unparse(node)
