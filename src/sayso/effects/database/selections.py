"""The rows that an UPDATE or a DELETE selects, and the values that it gives them."""

from collections.abc import Callable, Iterator, Sequence, Set
from itertools import pairwise
from typing import NamedTuple

from sayso.effects.database import spans, volatility
from sayso.effects.database.samples import PLACEHOLDERS
from sayso.effects.database.spans import UNUSUAL, Piece, Span, cut, find, has, sql, without
from sayso.effects.plans import NoPreview
from sayso.policy.sql.results import Dialect
from sayso.policy.sql.vocabulary import words

SET_LATER, _SEVERAL = (f"'{text}'" for text in PLACEHOLDERS)

_NOT_ONE_TABLE = "The statement does not plainly name one table to change."
_READS_ITSELF = "It reads the table while it changes it."
_AGGREGATES = words("avg count group_concat json_group_array json_group_object max min string_agg sum total")
_ROW_IDS = words("rowid oid _rowid_")
_MODIFIERS = words("delayed high_priority ignore low_priority only or quick")
_JOINS = (",", "join", "inner", "cross", "left")


class Target(NamedTuple):
    written: str
    path: tuple[str, ...]  # its schema, if any, and its name, as the catalogue has them
    source: str  # for a FROM, with any ONLY and alias
    reference: str  # what qualifies its columns


class Shape(NamedTuple):
    """What the catalogue says of a table."""

    types: dict[str, str] = {}  # of the columns that an INSERT fills when it names none, in their order
    unique: Sequence[Sequence[str]] = ()


class Context(NamedTuple):
    dialect: Dialect
    opaque: Set[str] = frozenset()
    """Functions that a preview must not call, in lower case."""
    shape_of: Callable[[tuple[str, ...]], Shape] = lambda _: Shape()


class Selection(NamedTuple):
    kind: str  # "update", "delete" or "insert"
    target: Target
    source: str  # FROM and WHERE
    values: Sequence[tuple[str, str]] = ()  # each column that it sets, and an expression over `source`
    ctes: str = ""
    tail: str = ""  # ORDER BY and LIMIT
    doubt: str | None = None
    """Why the statement may choose other rows from the same data."""
    is_listed: bool = False
    """An insert that spells out its rows."""
    proposed: str = ""
    """Of an insert that passes over conflicts: a count of all the rows that it tries."""

    def select(self, columns: str, limit: int | None = None) -> str:
        tail = self.tail or (f" LIMIT {limit}" if limit else "")
        return f"{self.ctes} SELECT {columns} {self.source}{tail}".lstrip()

    def counting(self) -> str:
        if self.tail or self.ctes:
            return f"SELECT count(*) AS n FROM ({self.select('1 AS one')}) AS sayso_counted"
        return self.select("count(*) AS n")


def check_is_repeatable(span: Span, context: Context) -> None:
    """The clock may choose rows, since they are looked at again just before the statement runs."""
    if volatility.calls_any(span, context.opaque):
        raise NoPreview("The SQL calls a function that is not known to be harmless.")
    if volatility.uses_chance(span):
        raise NoPreview("Which rows it affects depends on chance or on the connection.")


def of_delete(span: Span, ctes: Span, context: Context) -> list[Selection]:
    span, tail = _without_tail(span)
    named, head = cut(span[1:], "from")
    head, condition = cut(head, "where")
    if context.dialect == "mysql" and (named or has(head, "using")):
        if not named:
            named, head = cut(head, "using")
        target, others = _first_of_join(head, context.dialect)
        if [piece.name for piece in named if piece.keyword not in (".", "*")] != [_name_of(target)]:
            raise NoPreview(_NOT_ONE_TABLE)
    elif named:
        raise NoPreview(_NOT_ONE_TABLE)
    else:
        head, using = cut(head, "using")
        target, others = target_of(head, context.dialect), sql(using) if using else ""
    check_is_repeatable(span, context)
    doubt = _doubt(target, ctes, condition, context.dialect)
    return [Selection("delete", target, _source(target, others, condition), tail=tail, doubt=doubt)]


def of_update(span: Span, ctes: Span, context: Context) -> list[Selection]:
    span, tail = _without_tail(span)
    head, rest = cut(span[1:], "set")
    rest, condition = cut(rest, "where")
    settings, joined = cut(rest, "from")
    dialect = context.dialect
    if dialect == "mysql":
        target, others = _first_of_join(head, dialect)
    else:
        target, others = target_of(head, dialect), sql(joined) if joined else ""
    check_is_repeatable(head + joined + condition, context)
    is_bare_row_id = (piece.name in _ROW_IDS and before.keyword != "." for before, piece in pairwise(span))
    if dialect == "sqlite" and others and any(is_bare_row_id):
        raise NoPreview(UNUSUAL)  # inside EXISTS it would be another table's
    values, assigned = [], list(assignments(settings, target, dialect))
    spans.check_repeats(len(assigned), len(ctes) + ((len(others) + len(condition)) if others else 0))
    for column, value in assigned:
        # SQLite may run a subquery after it has changed some rows. With a FROM, it works everything out first.
        reads_itself = dialect == "sqlite" and not others and volatility.reads(target.path[-1], ctes + value)
        is_late = reads_itself or is_set_later(value, context) or volatility.uses_clock(ctes, dialect)
        values.append((column, SET_LATER if is_late else _new_value(value, others, condition, dialect)))
    doubt = None if others else _doubt(target, ctes, condition, dialect)
    return [Selection("update", target, _source(target, others, condition), values, tail=tail, doubt=doubt)]


def _without_tail(span: Span) -> tuple[Span, str]:
    at = find(span, "order", "limit")
    return span[:at], f" {sql(span[at:])}" if has(span, "limit") else ""


def _first_of_join(span: Span, dialect: Dialect) -> tuple[Target, str]:
    """MySQL's first table, and the rest of its join as a FROM that can refer to that table from inside."""
    at = find(span, *_JOINS)
    if has(span, "using") or has(span, "right") or has(span, "natural"):
        raise NoPreview(_NOT_ONE_TABLE)
    return target_of(span[:at], dialect), f"(SELECT 1) AS sayso_one {sql(span[at:])}" if span[at:] else ""


def _doubt(target: Target, ctes: Span, condition: Span, dialect: Dialect) -> str | None:
    """A lone IN is worked out before the first row changes."""
    after_column = without(condition[1:], "not")
    is_lone_in = spans.keyword(after_column, 0) == "in" and spans.is_bracketed(after_column[1:])
    if dialect != "sqlite" or (is_lone_in and condition[0].name):
        return None
    return _READS_ITSELF if volatility.reads(target.path[-1], ctes + condition) else None


def assignments(settings: Span, target: Target, dialect: Dialect) -> Iterator[tuple[str, Span]]:
    """Each column, and its value. The value is empty if it depends on an earlier one, as it can in MySQL."""
    assigned: set[str] = set()
    for column, value in _pairs(settings, target, dialect):
        if column.name in assigned or _has_aggregate(value):
            raise NoPreview(UNUSUAL)
        is_dependent = dialect == "mysql" and any(piece.name in assigned for piece in value)
        yield column.identifier(dialect), [] if is_dependent else value
        assigned.add(column.name)


def _pairs(settings: Span, target: Target, dialect: Dialect) -> Iterator[tuple[Piece, Span]]:
    for setting in spans.split(settings):
        left, right = cut(setting, "=")
        if dialect == "mysql" and len(left) == 3 and left[1].keyword == ".":
            if left[0].name != _name_of(target):
                raise NoPreview(_NOT_ONE_TABLE)
            left = left[2:]
        if spans.is_bracketed(left):
            if not spans.is_bracketed(right) or spans.is_query(right[1:]):
                raise NoPreview(UNUSUAL)
            yield from zip(spans.columns(left), spans.split(right[1:-1]), strict=True)
        elif len(left) == 1 and left[0].name and right:
            yield left[0], right
        else:
            raise NoPreview("The statement sets a part of a column, or names it in an unusual way.")


def _name_of(target: Target) -> str:
    return target.reference.strip("`").lower()


def _new_value(value: Span, others: str, condition: Span, dialect: Dialect) -> str:
    if not others or not any(piece.name not in ("", "null", "true", "false") for piece in value):
        return f"({sql(value)})"
    # When several joined rows match, the engine takes any one of them, so no one value may be promised.
    matches = f"FROM {others}{where(condition)}"
    if dialect == "mysql":  # where a derived table cannot refer to the outer query
        return f"IF((SELECT count(*) {matches}) > 1, {_SEVERAL}, (SELECT {sql(value)} {matches} LIMIT 1))"
    each = f"CAST(({sql(value)}) AS text)" if dialect == "postgres" else f"({sql(value)}) COLLATE BINARY"
    choice = f"CASE WHEN count(*) > 1 THEN {_SEVERAL} ELSE min(sayso_value) END"
    return f"(SELECT {choice} FROM (SELECT DISTINCT {each} AS sayso_value {matches}) AS sayso_values)"


def target_of(span: Span, dialect: Dialect, may_have_alias: bool = True) -> Target:
    table, rest = spans.path_at_start(without(span, "only") if dialect == "postgres" else span)
    alias = without(rest, "as")
    if table[0].keyword in _MODIFIERS or len(alias) > may_have_alias or not all(each.name for each in alias):
        raise NoPreview(_NOT_ONE_TABLE)
    path = tuple(part.identifier(dialect) for part in table[::2])
    return Target(sql(table), path, sql(span), (alias or table)[-1].source)


def _source(target: Target, others: str, condition: Span) -> str:
    """The FROM and WHERE that give each affected row once."""
    if not others:
        return f"FROM {target.source}{where(condition)}"
    return f"FROM {target.source} WHERE EXISTS (SELECT 1 FROM {others}{where(condition)})"


def where(condition: Span) -> str:
    # The brackets keep a stray GROUP BY or UNION from becoming a clause of the SELECT.
    return f" WHERE ({sql(condition)})" if condition else ""


def is_set_later(value: Span, context: Context) -> bool:
    if len(value) == 1 and value[0].token.kind == "number":
        return False
    return (
        spans.keyword(value, 0) == "default"
        or not value
        or volatility.uses_clock(value, context.dialect)
        or volatility.uses_chance(value)
        or volatility.calls_any(value, context.opaque)
    )


def _has_aggregate(value: Span) -> bool:
    """Whether it has an aggregate outside any subquery, which would fold the SELECT into one row."""
    at = 0
    while at < len(value):
        name = value[at].name
        if value[at].keyword == "(" and spans.is_query(value[at + 1 : at + 2]):
            at = spans.end_of_bracket(value, at)
        elif name in _AGGREGATES and spans.keyword(value, at + 1) == "(":
            is_scalar = name in ("min", "max") and spans.argument_count(value, at, 2) > 1
            if not is_scalar:
                return True
        at += 1
    return False
