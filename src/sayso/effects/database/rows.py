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
from sayso.effects.database.samples import NEW
from sayso.effects.plans import Measurement, NoPreview, Plan, Reply, digest, look
from sayso.policy import schema
from sayso.policy.rules import Policy

if TYPE_CHECKING:
    from sayso.policy.sql.effects import Effect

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

    def reading(select: str) -> PreviewRead:
        return look(tool, {**others, entries[tool][0].argument: select})

    looks = [reading(select) for select in (effect.count, effect.rows) if select]
    extra = effect.key or effect.total
    return Plan(
        "sql", looks, partial(_measure, effect), partial(_confirm, effect), reading(extra) if extra else None
    )


def _measure(
    effect: "Effect", counted: Reply, listed: Reply | None = None, extra: Reply | None = None
) -> Measurement:
    from sayso.policy.sql.effects import COVERED_ROWS, SAMPLE_ROWS

    count = _count_in(counted)
    # Too many or too large rows leave the count, which is worth more than no preview.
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
    # The rest of an updated row is nobody's business here.
    key = {str(row.get("name")).lower() for row in _rows_if_any(extra)} if effect.key else set()
    wanted = (key or {"id"}) | effect.names if effect.kind == "update" else columns
    shown = {
        "summary": _SUMMARIES[effect.kind].format(
            rows=f"{count:,} row{'s' * (count != 1)}", table=effect.table
        ),
        "rows": count,
        "sample": [samples.before_and_after(effect.kind, row, wanted) for row in rows[:SAMPLE_ROWS]],
        "note": " ".join(notes),
    }
    table = f"{effect.kind} {effect.table}"
    has_no_targets = effect.has_values or (listed and not count)
    changing = [row for row in covered if effect.kind == "delete" or samples.may_change(row)]
    before = {
        "count": count,
        "changing": _digests(changing) if covered else None,
        "sure": _digests(row for row in changing if effect.kind == "delete" or samples.surely_changes(row)),
        "total": _total_in(extra) if effect.total else None,
    }
    return Measurement(
        shown,
        "\n".join([f"rows: {count}", *sorted(display.json_text(row, None) for row in covered)]),
        {"rows": count},
        targets=[] if has_no_targets else list(map(_as_it_is, covered)) or None,
        selector=f"{table} {effect.count}",
        before=before if count else None,
        places=[table, *sorted(name for name in columns if name.startswith(NEW))],
    )


def _digests(rows: Iterable[Object]) -> list[str]:
    return [digest(_as_it_is(row)) for row in rows]


def _as_it_is(row: Object) -> str:
    return display.json_text({name: cell for name, cell in row.items() if not name.startswith(NEW)}, None)


def _confirm(
    effect: "Effect", before: Object, counted: Reply, listed: Reply | None = None, extra: Reply | None = None
) -> bool | None:
    if effect.kind == "insert":
        total = _total_in(extra)
        if total is None or before["total"] is None:
            return None
        return (
            True
            if total - before["total"] >= before["count"]
            else False
            if total == before["total"]
            else None
        )
    if effect.kind == "drop" and _NO_TABLE.search(counted.text):
        return True
    count = _count_in(counted)
    if effect.kind == "drop" or count == 0:
        return effect.kind != "drop"
    if before["changing"] is None:
        # An update can leave its rows within its own WHERE.
        return False if count == before["count"] and effect.kind != "update" else None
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
    from sayso.policy.sql.effects import COUNTED_ROWS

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
