"""The rows that an INSERT adds, and those that it updates or replaces where they conflict."""

from collections.abc import Sequence
from typing import NamedTuple

from sayso.effects.database import selections, spans, volatility
from sayso.effects.database.selections import SET_LATER, Context, Selection, Target
from sayso.effects.database.spans import UNUSUAL, Piece, Span, cut, find, sql, without
from sayso.effects.plans import NoPreview

_CONFLICTS = "What the statement does depends on which rows conflict."
_CONSTANTS = {"null", "true", "false", "default"} | volatility.CLOCK_KEYWORDS


class _Proposed(NamedTuple):
    """The rows to add, as the table `sayso_new`."""

    source: str
    values: list[tuple[str, str]]
    is_listed: bool

    def value_of(self, column: str) -> str | None:
        found = next((value for name, value in self.values if name.lower() == column.lower()), None)
        return None if found == SET_LATER else found


def of_insert(span: Span, ctes: Span, context: Context) -> list[Selection]:
    how, rest = cut(span, "into")
    modifiers = {piece.keyword for piece in how} - {"insert", "or", "abort", "rollback"}
    if not modifiers <= {"replace", "ignore"}:
        raise NoPreview(UNUSUAL)
    rest, conflict = _without_conflict_clause(rest)
    start = find(rest, "(", "values", "value", "select", "with", "default", "overriding")
    target, body = selections.target_of(rest[:start], context.dialect), rest[start:]
    names: list[str] = []
    if body[0].keyword == "(" and not spans.is_query(body[1:]):
        end = find(body, ")") + 1
        names, body = [column.identifier(context.dialect) for column in spans.columns(body[:end])], body[end:]
    body = without(body, "overriding", "system", "value")
    alias = "excluded"
    if context.dialect == "mysql" and conflict and spans.keyword(body, len(body) - 2) == "as":
        body, alias = body[:-2], body[-1].name
    proposed = _proposed(target, names, body, ctes, context)
    added = Selection(
        "insert", target, f"FROM {proposed.source}", proposed.values, is_listed=proposed.is_listed
    )
    if not (conflict or modifiers):
        return [added]

    keys, settings, condition = _parts_of(conflict, context)
    spans.check_repeats(len(proposed.values), len(conflict) // 10)
    match = _match(target, keys or context.shape_of(target.path).unique, proposed, context)
    if match is None:
        return [added]
    if "replace" in modifiers:
        replaced = f"FROM {target.source} WHERE EXISTS (SELECT 1 FROM {proposed.source} WHERE {match})"
        return [Selection("delete", target, replaced), added]
    added = added._replace(
        source=f"{added.source} WHERE NOT EXISTS (SELECT 1 FROM {target.source} WHERE {match})",
        proposed=added._replace(ctes=sql(ctes) if ctes else "").counting(),
    )
    if not settings:
        return [added]
    selections.check_is_repeatable(condition, context)
    narrowed = _with_proposed(condition, alias, proposed)
    if narrowed is None:
        raise NoPreview(_CONFLICTS)
    values = []
    for column, value in selections.assignments(settings, target, context.dialect):
        known = None if selections.is_set_later(value, context) else _with_proposed(value, alias, proposed)
        values.append((column, f"({sql(known)})" if known else SET_LATER))
    source = f"FROM {target.source} JOIN {proposed.source} ON {match}{selections.where(narrowed)}"
    return [Selection("update", target, source, values), added]


def _without_conflict_clause(span: Span) -> tuple[Span, Span]:
    for at, piece in enumerate(span):
        if (piece.keyword, piece.depth) == ("on", 0) and spans.keyword(span, at + 1) in (
            "conflict",
            "duplicate",
        ):
            return span[:at], span[at + 1 :]
    return span, []


def _parts_of(conflict: Span, context: Context) -> tuple[list[list[str]], Span, Span]:
    """The key that it names, what it sets, and under which condition."""
    if not conflict or conflict[0].keyword == "duplicate":
        return [], conflict[3:], []
    named, action = cut(conflict[1:], "do")
    if spans.has(action, "conflict"):
        raise NoPreview(_CONFLICTS)
    keys = []
    if named and not spans.has(named, "constraint"):
        if not spans.is_bracketed(named):
            raise NoPreview(_CONFLICTS)
        keys = [[column.identifier(context.dialect) for column in spans.columns(named)]]
    return keys, *cut(action[2:], "where")


def _match(
    target: Target, keys: Sequence[Sequence[str]], proposed: _Proposed, context: Context
) -> str | None:
    """The condition on which a proposed row meets one that exists. A key that is left to a default meets none."""
    if not proposed.values or not (keys or context.shape_of(target.path).types):
        raise NoPreview(_CONFLICTS)
    matches = [
        " AND ".join(
            f"{target.reference}.{spans.quoted(column, context.dialect)} = {proposed.value_of(column)}"
            for column in key
        )
        for key in keys
        if all(map(proposed.value_of, key))
    ]
    if not matches and not context.shape_of(target.path).types:
        raise NoPreview(_CONFLICTS)
    return f"({' OR '.join(matches)})" if matches else None


def _with_proposed(span: Span, alias: str, proposed: _Proposed) -> Span | None:
    """With `sayso_new` for `excluded.column` and `VALUES(column)`. None if that value is not known."""
    found: list[Piece] = []
    at = 0
    while at < len(span):
        piece, following, length = span[at], spans.keyword(span, at + 1), 1
        if (piece.name, following) in ((alias, "."), ("values", "("), ("value", "(")):
            if (value := proposed.value_of(span[at + 2].token.text)) is None:
                return None
            piece, length = piece._replace(source=value), 3 if following == "." else 4
        found.append(piece)
        at += length
    return found


def _proposed(target: Target, names: list[str], body: Span, ctes: Span, context: Context) -> _Proposed:
    types = context.shape_of(target.path).types
    if [piece.keyword for piece in body] == ["default", "values"]:
        return _Proposed("(SELECT 1 AS sayso_column) AS sayso_new", [], True)
    if body[0].keyword in ("values", "value"):
        rows = spans.split(body[1:])
        if not all(spans.is_bracketed(row) for row in rows):
            raise NoPreview(UNUSUAL)
        columns = list(zip(*(spans.split(row[1:-1]) for row in rows), strict=True))
        names = names or list(types)[: len(columns)] or [f"column{n + 1}" for n in range(len(columns))]
        cells = [
            _cells(column, types.get(name), context) for name, column in zip(names, columns, strict=True)
        ]
        values = [
            (name, SET_LATER if set(column) == {SET_LATER} else f"sayso_new.sayso_column{n}")
            for n, (name, column) in enumerate(zip(names, cells, strict=True))
        ]
        return _Proposed(f"({_listed(cells, context)}) AS sayso_new", values, True)
    if not spans.is_query(body[1:] if body[0].keyword == "(" else body):
        raise NoPreview(UNUSUAL)
    selected = body[: find(body, "from")]
    if volatility.calls_any(body, context.opaque):
        selections.check_is_repeatable(body, context)
    selections.check_is_repeatable(body[len(selected) :], context)
    if not (names := names or list(types)):
        return _Proposed(f"({sql(body)}) AS sayso_new", [], False)
    own = [f"sayso_column{n}" for n in range(len(names))]
    query = f"WITH sayso_rows ({', '.join(own)}) AS ({sql(body)}) SELECT * FROM sayso_rows"
    items = spans.split(selected[1:])
    if len(items) != len(names) or spans.keyword(body, 0) != "select":
        spans.check_repeats(len(names), len(selected))
        items = [selected] * len(names)
    is_late = volatility.uses_clock(ctes, context.dialect)
    values = [
        (name, SET_LATER if is_late or selections.is_set_later(item, context) else f"sayso_new.{column}")
        for name, column, item in zip(names, own, items, strict=True)
    ]
    return _Proposed(f"({query}) AS sayso_new", values, False)


def _listed(columns: list[list[str]], context: Context) -> str:
    """A SELECT of the rows of a VALUES."""
    lines = [", ".join(cells) for cells in zip(*columns, strict=True)]
    if context.dialect == "mysql":  # whose VALUES is no table in every version
        lines[0] = ", ".join(f"{cells[0]} AS sayso_column{n}" for n, cells in enumerate(columns))
        return " UNION ALL ".join(f"SELECT {line}" for line in lines)
    heading = ", ".join(f"column{n + 1} AS sayso_column{n}" for n in range(len(columns)))
    return f"SELECT {heading} FROM (VALUES {', '.join(f'({line})' for line in lines)}) AS sayso_rows"


def _cells(column: Sequence[Span], type_name: str | None, context: Context) -> list[str]:
    def is_late(value: Span) -> bool:
        may_be_a_column = context.dialect == "mysql" and any(  # of the row being added
            piece.name and piece.keyword not in _CONSTANTS and spans.keyword(value, at + 1) != "("
            for at, piece in enumerate(value)
            if not (len(value) == 1 and piece.source[0] == '"')
        )
        return may_be_a_column or selections.is_set_later(value, context)

    cells = [SET_LATER if is_late(value) else sql(value) for value in column]
    if context.dialect != "postgres" or set(cells) == {SET_LATER}:
        return cells
    # An INSERT converts each value to the column's type, but a bare VALUES needs them to agree.
    if type_name and SET_LATER not in cells:
        return [f"CAST(({cell}) AS {type_name})" for cell in cells]
    if type_name or len({cell[0] == "'" for cell in cells if cell.lower() != "null"}) > 1:
        return [f"CAST(({cell}) AS text)" for cell in cells]
    return cells
