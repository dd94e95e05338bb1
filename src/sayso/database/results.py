"""Runs the agent's statements, and makes the result that it gets."""

from collections.abc import Sequence
from functools import partial

from sayso.core import limits
from sayso.core.jsontext import Object
from sayso.database.engine import Collector, Engine, Result
from sayso.database.masks import PLACEHOLDER, Masks
from sayso.database.recheck import Recheck
from sayso.database.script import Kind, Statement

_BYTES_A_COLUMN = 30
_CUT = (
    f"The result is cut, at {limits.RESULT_ROWS:,} rows or {limits.RESULT_BYTES // limits.MIB} MiB. "
    "Select fewer rows or columns, or page with LIMIT."
)


def run(
    engine: Engine, statements: Sequence[Statement], masks: Masks, recheck: Recheck | None = None
) -> Object:
    """That of the last statement, with the others under `earlier`. Those share one limit on their size."""
    results, room = [], limits.RESULT_BYTES
    for statement in statements:
        is_last = statement is statements[-1]
        if recheck:
            recheck.before(statement)
        hides = partial(masks.hides, masks.of_statement(statement))
        collector = Collector(hides, limits.RESULT_BYTES if is_last else room)
        result = (engine.run_alone if statement.runs_alone else engine.run)(statement.sql, collector)
        room = collector.room - sum(len(name) + _BYTES_A_COLUMN for name, _ in result.columns)
        if room < 0 and result.columns and not (is_last or result.rows):
            results.append(_as_json(Result([], [], result.changed, is_cut=True), []))
        else:
            results.append(_as_json(result, collector.hidden))
        if recheck and not statement.runs_alone:
            if statement.kind is not Kind.ROWS:  # The next statement can use what this one has made.
                engine.forget_tables()
                masks.forget_views()
            recheck.after(statement)
    return {**results[-1], "earlier": results[:-1]} if len(results) > 1 else results[0]


def _as_json(result: Result, hidden: list[bool]) -> Object:
    names: dict[str, None] = {}
    last_for: dict[str, str] = {}
    for given, _ in result.columns:
        name = last_for.get(given, given)
        while name in names:
            name += "_"
        names[name], last_for[given] = None, name
    columns = [
        {"name": name, "type": "masked" if is_hidden else type_name}
        for name, (_, type_name), is_hidden in zip(names, result.columns, hidden, strict=True)
    ]
    masked = {name: PLACEHOLDER for name, is_hidden in zip(names, hidden, strict=True) if is_hidden}
    found: Object = {
        "columns": columns,
        "rows": [dict(zip(names, row, strict=True)) | masked for row in result.rows],
        "row_count": len(result.rows) if result.changed is None else result.changed,
        "is_cut": result.is_cut,
    }
    return {**found, "note": _CUT} if result.is_cut else found
