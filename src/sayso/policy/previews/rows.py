"""Previews of SQL, from SELECTs that are derived from the statement. There is no trial run."""

import ast
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from sayso.core import display, jsontext
from sayso.core.call import Call
from sayso.core.errors import InvalidInput
from sayso.core.jsontext import Object
from sayso.policy import schema
from sayso.policy.previews.plans import Measurement, NoPreview, Plan, Reply, look
from sayso.policy.rules import Policy

if TYPE_CHECKING:
    from sayso.policy.sql.effects import Effect

_NEW = "new:"
_CELL_CHARS = 200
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

    from sayso.policy.sql import effects

    entry = entries[call.tool][0]
    try:
        effect = effects.derive(text, entry.dialect, entry.harmless)
    except effects.NoEffect as error:
        raise NoPreview(str(error)) from None
    # A server that has a tool for reads often refuses a SELECT on its tool for writes.
    twin = call.tool.replace("write", "read").replace("create_table", "read_query")
    tool = twin if entries.get(twin) else call.tool
    others = {name: value for name, value in call.arguments.items() if name != entry.argument}
    others = {
        name: value for name, value in others.items() if not schema.undeclared(listed[tool], {name: value})
    }
    selects = filter(None, (effect.count, effect.rows))
    looks = [look(tool, {**others, entries[tool][0].argument: select}) for select in selects]
    return Plan("sql", looks, partial(_measure, effect))


def _measure(effect: "Effect", counted: Reply, listed: Reply | None = None) -> Measurement:
    from sayso.policy.sql.effects import COVERED_ROWS, SAMPLE_ROWS

    try:
        (row,) = _rows_in(counted)
        (count,) = (int(str(value)) for value in row.values())
    except ValueError:
        raise NoPreview("The server's answer holds no count that Sayso can read.") from None
    # Too many or too large rows leave the count, which is worth more than no preview.
    rows: list[Object] = []
    with suppress(NoPreview):
        rows = _rows_in(listed) if listed and count else []
    columns = {name.lower() for row in rows[:1] for name in row}
    if unknown := [
        name for name in columns if name.startswith(_NEW) and name.removeprefix(_NEW) not in columns
    ]:
        raise NoPreview(f"The table has no column {unknown[0].removeprefix(_NEW)}.")
    covered = sorted(display.json_text(row, None) for row in rows) if count == len(rows) else []
    notes = ["Cascades and triggers are not counted."]
    if listed and count and not covered:
        notes.append(
            f"Only the count is checked again, since not all rows could be listed (at most {COVERED_ROWS:,} are)."
        )
    shown = {
        "summary": _SUMMARIES[effect.kind].format(
            rows=f"{count:,} row{'s' * (count != 1)}", table=effect.table
        ),
        "rows": count,
        "sample": [_before_and_after(effect.kind, row) for row in rows[:SAMPLE_ROWS]],
        "note": " ".join(notes),
    }
    return Measurement(shown, "\n".join([f"rows: {count}", *covered]), {"rows": count})


def _before_and_after(kind: str, row: Object) -> Object:
    cells = {
        name: "NULL" if value is None else display.shortened(display.as_text(value), _CELL_CHARS)
        for name, value in row.items()
    }
    old = {name: text for name, text in cells.items() if not name.startswith(_NEW)}
    by_folded_name = {name.lower(): name for name in old}
    assigned = ((name.removeprefix(_NEW), text) for name, text in cells.items() if name.startswith(_NEW))
    new = old | {
        name if name in old else by_folded_name.get(name.lower(), name): text for name, text in assigned
    }
    return {"before": None if kind == "insert" else old, "after": None if kind == "delete" else new}


def _rows_in(reply: Reply) -> list[Object]:
    """Servers answer with JSON, or with Python's own notation, and wrap the rows in their own ways."""
    text = reply.require().text
    try:
        value: Any = jsontext.parse(text.encode())
    except InvalidInput:
        try:
            value = jsontext.parse(jsontext.dump(_printable(ast.literal_eval(text))))
        except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError, InvalidInput):
            raise NoPreview(f"The server answered: {display.shortened(text, 300)}") from None
    named = (part for path, part in jsontext.walk(value) if path[-1:] == ("rows",))
    rows = value if isinstance(value, list) else next(named, None)
    if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
        raise NoPreview("The server's answer holds no rows that Sayso can read.")
    return rows


def _printable(rows: Any) -> Any:
    return [
        {name: cell.hex() if isinstance(cell, bytes) else cell for name, cell in dict(row).items()}
        for row in rows
    ]
