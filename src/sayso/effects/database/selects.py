"""Derives from a write the SELECTs that preview its effect.

They are cut from the statement's own tokens and never generated from a tree, so every expression
reaches the engine as it was written. Only plain shapes are taken: a wrong count is worse than none.
"""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from sayso.effects.database.samples import COUNTED_ROWS, COVERED_ROWS, PLACEHOLDERS
from sayso.effects.plans import NoPreview
from sayso.policy.sql import lexer
from sayso.policy.sql.analysis import analyse
from sayso.policy.sql.results import Dialect
from sayso.policy.sql.vocabulary import words

_SET_LATER, _SEVERAL = (f"'{text}'" for text in PLACEHOLDERS)
_LONGEST_POSTGRES_NAME = 63  # bytes; it cuts longer ones silently

_UNUSUAL = "The statement has a form that Sayso does not preview."
_NOT_ONE_TABLE = "The statement does not plainly name one table to change."
_VOLATILE = "Which rows it affects depends on the clock, on chance or on the connection."
_ORDERED = "The statement picks rows by their order, which may differ when it runs."
_CONFLICTS = "What the statement does depends on which rows conflict."

_CLOCK_KEYWORDS = words("""
    current_date current_time current_timestamp localtime localtimestamp utc_date utc_time utc_timestamp
""")
_VOLATILE_CALLS = words("""
    changes clock_timestamp connection_id curdate current_setting curtime gen_random_uuid last_insert_rowid
    now rand random randomblob statement_timestamp sysdate timeofday total_changes transaction_timestamp
    uuid uuid_generate_v1 uuid_generate_v4 uuidv4 uuidv7
""")
# With fewer arguments than this, these take the present time for the one that is missing.
_STABLE_FROM: dict[Dialect, dict[str, int]] = {
    "postgres": {"age": 2},
    "mysql": {"unix_timestamp": 1},
    "sqlite": {"date": 1, "time": 1, "datetime": 1, "julianday": 1, "unixepoch": 1, "strftime": 2},
}
_CLOCK_STRINGS: dict[Dialect, frozenset[str]] = {
    "postgres": words("now today tomorrow yesterday"),
    "mysql": frozenset(),
    "sqlite": words("now subsec subsecond"),
}
_AGGREGATES = words("avg count group_concat json_group_array json_group_object max min string_agg sum total")
_ROW_IDS = words("rowid oid _rowid_")
_MODIFIERS = words("delayed high_priority ignore low_priority only or quick")


class Selects(NamedTuple):
    kind: str  # "update", "delete", "insert", "drop" or "truncate"
    table: str  # as written, for people
    count: str  # type: ignore[assignment]  # hides tuple.count; gives one row, with the column n
    rows: str | None  # at most COVERED_ROWS, in no order; an update adds a "new:COLUMN" for each assignment
    key: str | None = None  # of an update: the table's key, as rows with the column name
    total: str | None = None  # of an insert: the table's rows up to COUNTED_ROWS, as the column n
    names: frozenset[str] = frozenset()  # all in the statement, in lower case
    has_values: bool = False  # an insert that spells out its rows


class _Piece(NamedTuple):
    """A token with its spelling."""

    token: lexer.Token
    source: str
    keyword: str  # the token's key, unless it follows a dot and so is a name
    depth: int  # a bracket counts as outside of itself


_Span = list[_Piece]


class _Target(NamedTuple):
    table: str
    name: str  # without its schema, in lower case
    source: str  # for a FROM, with any ONLY and alias
    path: tuple[str, ...]  # its schema, if any, and its name, without quotes


def derive(text: str, dialect: Dialect, harmless: frozenset[str] = frozenset()) -> Selects:
    """Raises only `NoPreview`, whose message never quotes the statement. `count` and `rows` are proven reads."""
    facts = analyse(text, dialect, harmless).facts
    if facts is None:
        raise NoPreview("The SQL is not fully understood.")
    if facts.functions:
        raise NoPreview("The SQL calls a function that is not known to be harmless.")
    if len(lexer.statements(text, dialect)) != 1:
        raise NoPreview("The SQL has more than one statement.")
    try:
        selects = _selects(list(_pieces(text, dialect)), dialect)
    except (IndexError, ValueError):  # a clause stops short
        raise NoPreview(_UNUSUAL) from None
    for select in (selects.count, selects.rows):
        if select is not None and not analyse(select, dialect, harmless).is_read:
            raise NoPreview("The query for a preview could not be proven to only read.")
    return selects


def _selects(span: _Span, dialect: Dialect) -> Selects:
    ctes: _Span = []
    if span[0].keyword == "with":
        start = _find(span, "update", "delete", "insert", "replace", "merge", "select")
        ctes, span = span[:start], span[start:]
    if any(piece.keyword in ("update", "delete", "insert", "merge") for piece in ctes):
        raise NoPreview("The statement writes inside a WITH.")
    kind = span[0].keyword
    if kind == "replace":
        raise NoPreview(_CONFLICTS)
    if kind in ("drop", "truncate"):
        return _drop_or_truncate(span, dialect)
    if kind not in ("update", "delete", "insert"):
        raise NoPreview("Only UPDATE, DELETE, INSERT, DROP TABLE and TRUNCATE have a preview.")
    if dialect != "mysql":  # where the word can be a column's name
        span = span[: _find(span, "returning")]
    _check_is_repeatable(ctes, span, dialect)
    target, count, rows = {"update": _update, "delete": _delete, "insert": _insert}[kind](span, ctes, dialect)
    if ctes:
        # A write's target is never a CTE, but the same name in a SELECT would be.
        if any(piece.depth == 0 and _name(piece) == target.name for piece in ctes):
            raise NoPreview("A WITH query has the name of the table that is changed.")
        count, rows = (f"SELECT * FROM ({_sql(ctes)} {select}) AS sayso_with" for select in (count, rows))
    capped = f"SELECT 1 AS one FROM {target.source} LIMIT {COUNTED_ROWS}"
    return Selects(
        kind,
        target.table,
        count,
        rows,
        key=_key_query(target, dialect) if kind == "update" else None,
        total=f"SELECT count(*) AS n FROM ({capped}) AS sayso_rows" if kind == "insert" else None,
        names=frozenset(map(_name, span)),
        has_values=kind == "insert" and _has(span, "values"),
    )


def _key_query(target: _Target, dialect: Dialect) -> str:
    def literal(text: str) -> str:
        return "'" + text.replace("'", "''") + "'"

    *schema, name = map(literal, target.path[-2:])
    if dialect == "sqlite":
        return f"SELECT name FROM pragma_table_info({', '.join([name, *schema])}) WHERE pk > 0"
    if dialect == "mysql":
        return (
            "SELECT column_name AS name FROM information_schema.key_column_usage WHERE constraint_name = 'PRIMARY' "
            f"AND table_name = {name} AND table_schema = {schema[0] if schema else 'database()'}"
        )
    return (
        "SELECT attname AS name FROM pg_index JOIN pg_attribute ON attrelid = indrelid AND attnum = ANY (indkey) "
        f"WHERE indisprimary AND indrelid = {literal(target.table)}::regclass"
    )


def _check_is_repeatable(ctes: _Span, span: _Span, dialect: Dialect) -> None:
    whole = ctes + span
    keys = [piece.keyword for piece in whole]
    pairs = set(pairwise(keys))
    if span[1].keyword in ("or", "ignore") or pairs & {("on", "conflict"), ("on", "duplicate")}:
        raise NoPreview(_CONFLICTS)
    if ("current", "of") in pairs or any(piece.token.kind == "parameter" for piece in whole):
        raise NoPreview("The statement depends on a parameter, a variable or a cursor.")
    if {"limit", "offset", "fetch", "over"} & set(keys) or ("distinct", "on") in pairs or _has(span, "order"):
        raise NoPreview(_ORDERED)
    if _has(span, "returning") or any(_name(piece).startswith(("new:", "sayso_")) for piece in whole):
        raise NoPreview(_UNUSUAL)
    _check_is_stable(ctes, dialect)


def _drop_or_truncate(span: _Span, dialect: Dialect) -> Selects:
    kind, rest = span[0].keyword, span[1:]
    if kind == "drop" and rest[0].keyword != "table":
        raise NoPreview("Of all that can be dropped, only a table has a preview.")
    rest = _without(_without(rest, "table"), "if", "exists")
    rest = rest[:1] + rest[1:][: _find(rest[1:], "cascade", "restrict", "restart", "continue")]
    target = _target(rest, dialect, may_have_alias=False)
    if _has(span, ","):
        raise NoPreview(_NOT_ONE_TABLE)
    return Selects(kind, target.table, f"SELECT count(*) AS n FROM {target.source}", None)


def _delete(span: _Span, ctes: _Span, dialect: Dialect) -> tuple[_Target, str, str]:
    if span[1].keyword != "from":
        raise NoPreview(_NOT_ONE_TABLE)
    head, condition = _cut(span[2:], "where")
    head, others = _cut(head, "using")
    target = _target(head, dialect)
    # A lone IN is worked out before the first row goes, or else the rows are all found first.
    after_column = _without(condition[1:], "not")
    is_lone_in = bool(_without(after_column, "in") != after_column and _is_bracketed(after_column[1:]))
    if dialect == "sqlite" and not (is_lone_in and _name(condition[0])):
        _check_does_not_read(target, ctes + condition)
    source = _source(target, others, condition, dialect)
    return target, f"SELECT count(*) AS n {source}", f"SELECT * {source} LIMIT {COVERED_ROWS}"


def _update(span: _Span, ctes: _Span, dialect: Dialect) -> tuple[_Target, str, str]:
    head, rest = _cut(span[1:], "set")
    rest, condition = _cut(rest, "where")
    settings, others = _cut(rest, "from")
    target = _target(head, dialect)
    source = _source(target, others, condition, dialect)
    if dialect == "sqlite":
        if not others:  # with a FROM, it works everything out before it writes
            _check_does_not_read(target, ctes + settings + condition)
        elif any(_name(piece) in _ROW_IDS and before.keyword != "." for before, piece in pairwise(span)):
            raise NoPreview(_UNUSUAL)  # inside EXISTS it would be another table's
    columns = ["*"]
    assigned: set[str] = set()
    for column, value in _assignments(settings):
        if dialect == "mysql" and any(_name(piece) in assigned for piece in value):
            raise NoPreview("One new value depends on another that the same statement sets.")
        if _name(column) in assigned or _has_aggregate(value):
            raise NoPreview(_UNUSUAL)
        assigned.add(_name(column))
        columns.append(f"{_new_value(value, others, condition, dialect)} AS {_label(column, dialect)}")
    rows = f"SELECT {', '.join(columns)} {source} LIMIT {COVERED_ROWS}"
    return target, f"SELECT count(*) AS n {source}", rows


def _assignments(settings: _Span) -> Iterator[tuple[_Piece, _Span]]:
    for setting in _split(settings):
        left, right = _cut(setting, "=")
        if _is_bracketed(left):
            if not _is_bracketed(right) or _is_query(right[1:]):
                raise NoPreview(_UNUSUAL)
            yield from zip(_columns(left), _split(right[1:-1]), strict=True)
        elif len(left) == 1 and _name(left[0]):
            yield left[0], right
        else:
            raise NoPreview("The statement sets a part of a column, or names it in an unusual way.")


def _new_value(value: _Span, others: _Span, condition: _Span, dialect: Dialect) -> str:
    if _is_set_later(value, dialect):
        return _SET_LATER
    if not others or not any(_name(piece) not in ("", "null", "true", "false") for piece in value):
        return f"({_sql(value)})"
    # When several joined rows match, the engine takes any one of them, so no one value may be promised.
    each = f"CAST(({_sql(value)}) AS text)" if dialect == "postgres" else f"({_sql(value)}) COLLATE BINARY"
    values = f"SELECT DISTINCT {each} AS sayso_value FROM {_sql(others)}{_where(condition)}"
    choice = f"CASE WHEN count(*) > 1 THEN {_SEVERAL} ELSE min(sayso_value) END"
    return f"(SELECT {choice} FROM ({values}) AS sayso_values)"


def _insert(span: _Span, _ctes: _Span, dialect: Dialect) -> tuple[_Target, str, str]:
    if span[1].keyword != "into":
        raise NoPreview(_UNUSUAL)
    start = _find(span, "(", "values", "select", "with", "default")
    target, body = _target(span[2:start], dialect), span[start:]
    names: list[str] = []
    if body[0].keyword == "(" and not _is_query(body[1:]):
        end = _find(body, ")") + 1
        names, body = [column.source for column in _columns(body[:end])], body[end:]
    # Naming the table makes the preview fail, as the write would, when there is none.
    none = f"(SELECT count(*) FROM {target.source} WHERE 1 = 0)"
    if body[0].keyword == "values":
        tuples = _split(body[1:])
        if not all(_is_bracketed(each) for each in tuples):
            raise NoPreview(_UNUSUAL)
        rows = _listed([_split(each[1:-1]) for each in tuples[:COVERED_ROWS]], names, dialect)
        return target, f"SELECT {len(tuples)} + {none} AS n", rows
    if not _is_query(body[1:] if body[0].keyword == "(" else body):
        raise NoPreview(_UNUSUAL)
    _check_is_stable(body, dialect)
    heading = f"({', '.join(names)})" if names else ""
    named = f"WITH sayso_rows{heading} AS ({_sql(body)}) SELECT * FROM sayso_rows LIMIT {COVERED_ROWS}"
    count = f"SELECT count(*) + {none} AS n FROM ({_sql(body)}) AS sayso_rows"
    return target, count, f"SELECT * FROM ({named}) AS sayso_added"


def _listed(rows: list[list[_Span]], names: list[str], dialect: Dialect) -> str:
    """A SELECT of the rows of a VALUES."""
    columns = [_cells(column, dialect) for column in zip(*rows, strict=True)]
    own = [f"column{number + 1}" for number in range(len(columns))]
    lines = [", ".join(cells) for cells in zip(*columns, strict=True)]
    if dialect == "mysql":  # whose VALUES is no table in every version
        lines[0] = ", ".join(f"{cells[0]} AS {name}" for cells, name in zip(columns, own, strict=True))
        table = " UNION ALL ".join(f"SELECT {line}" for line in lines)
    else:
        table = "VALUES " + ", ".join(f"({line})" for line in lines)
    heading = ", ".join(f"{each} AS {name}" for each, name in zip(own, names or own, strict=True))
    return f"SELECT {heading} FROM ({table}) AS sayso_rows"


def _cells(column: tuple[_Span, ...], dialect: Dialect) -> list[str]:
    if dialect == "mysql" and any(
        piece.token.kind == "quoted" or (piece.token.kind == "word" and len(value) == 1)
        for value in column
        for piece in value
        if piece.keyword not in {"null", "true", "false", "default"} | _CLOCK_KEYWORDS
    ):
        raise NoPreview(_UNUSUAL)  # may be a column of the row being added
    cells = [_SET_LATER if _is_set_later(value, dialect) else _sql(value) for value in column]
    # An INSERT converts each value to the column's type, but a bare VALUES needs them to agree.
    if dialect == "postgres" and len({cell[0] == "'" for cell in cells if cell.lower() != "null"}) > 1:
        return [f"CAST(({cell}) AS text)" for cell in cells]
    return cells


def _target(span: _Span, dialect: Dialect, may_have_alias: bool = True) -> _Target:
    rest = _without(span, "only") if dialect == "postgres" else span
    end = 1
    while end < len(rest) and rest[end].keyword == ".":
        end += 2
    table, alias = rest[:end], _without(rest[end:], "as")
    is_named = all(_name(piece) for piece in table[::2] + alias) and table[0].keyword not in _MODIFIERS
    if not is_named or len(alias) > may_have_alias:
        raise NoPreview(_NOT_ONE_TABLE)
    return _Target(_sql(table), _name(table[-1]), _sql(span), tuple(part.token.text for part in table[::2]))


def _source(target: _Target, others: _Span, condition: _Span, dialect: Dialect) -> str:
    """The FROM and WHERE that give each affected row once."""
    _check_is_stable(others + condition, dialect)
    if not others:
        return f"FROM {target.source}{_where(condition)}"
    if dialect == "mysql":
        raise NoPreview(_NOT_ONE_TABLE)
    return f"FROM {target.source} WHERE EXISTS (SELECT 1 FROM {_sql(others)}{_where(condition)})"


def _where(condition: _Span) -> str:
    # The brackets keep a stray GROUP BY or UNION from becoming a clause of the SELECT.
    return f" WHERE ({_sql(condition)})" if condition else ""


def _check_does_not_read(target: _Target, span: _Span) -> None:
    """SQLite may run a subquery after it has already changed some rows."""
    for at, piece in enumerate(span):
        is_name = piece.token.text.lower() == target.name  # a string can name a table too
        is_placed = at > 0 and span[at - 1].keyword in ("from", "join", "in", ",", ".", "(")
        follows_in = any(each.keyword == "in" for each in span[max(at - 3, 0) : at])  # `x IN main.t`
        may_be_table = is_placed and (piece.depth > 0 or follows_in)
        if is_name and may_be_table and _keyword(span, at + 1) != ".":
            raise NoPreview("The statement reads the table while it changes it.")


def _check_is_stable(span: _Span, dialect: Dialect) -> None:
    if _is_volatile(span, dialect):
        raise NoPreview(_VOLATILE)


def _is_set_later(value: _Span, dialect: Dialect) -> bool:
    if len(value) == 1 and value[0].token.kind == "string":
        # On its own a string is most likely prose, unless it starts as a time would.
        text = value[0].token.text.lower()
        is_time = re.fullmatch(r"\s*(now|today|tomorrow|yesterday)(\s+[0-9].*|\s*)", text)
        return dialect == "postgres" and bool(is_time)
    return value[0].keyword == "default" or _is_volatile(value, dialect)


def _is_volatile(span: _Span, dialect: Dialect) -> bool:
    for at, piece in enumerate(span):
        name = _name(piece)
        if piece.keyword in _CLOCK_KEYWORDS or piece.keyword == "tablesample":
            return True
        if name and _keyword(span, at + 1) == "(":
            needed = _STABLE_FROM[dialect].get(name, 0)
            if (
                name in _VOLATILE_CALLS
                or name.startswith("pg_")
                or (needed and _argument_count(span, at) < needed)
            ):
                return True
        # SQLite takes "now" for a string when no column has that name.
        is_string = piece.token.kind == "string" or (piece.token.kind == "quoted" and dialect == "sqlite")
        if is_string and _CLOCK_STRINGS[dialect] & set(re.findall("[a-z]+", piece.token.text.lower())):
            return True
    return False


def _has_aggregate(value: _Span) -> bool:
    """Whether it has an aggregate outside any subquery, which would fold the SELECT into one row."""
    at = 0
    while at < len(value):
        name = _name(value[at])
        if value[at].keyword == "(" and _is_query(value[at + 1 :]):
            at += _find(value[at:], ")")
        elif name in _AGGREGATES and _keyword(value, at + 1) == "(":
            is_scalar = name in ("min", "max") and _argument_count(value, at) > 1
            if not is_scalar:
                return True
        at += 1
    return False


def _argument_count(span: _Span, at: int) -> int:
    """Of the function call at that index."""
    rest = span[at + 1 :]
    inside = rest[1 : _find(rest, ")")]
    return len(_split(inside)) if inside else 0


def _columns(bracketed: _Span) -> _Span:
    items = _split(bracketed[1:-1])
    if not all(len(item) == 1 and _name(item[0]) for item in items):
        raise NoPreview(_UNUSUAL)
    return [item[0] for item in items]


def _label(column: _Piece, dialect: Dialect) -> str:
    is_folded = dialect == "postgres" and column.token.kind == "word"
    name = column.token.text
    label = "new:" + (re.sub("[A-Z]", lambda match: match[0].lower(), name) if is_folded else name)
    if dialect == "postgres" and len(label.encode()) > _LONGEST_POSTGRES_NAME:
        raise NoPreview("A column's name is too long for a preview.")
    quote = "`" if dialect == "mysql" else '"'
    return quote + label.replace(quote, quote * 2) + quote


def _pieces(text: str, dialect: Dialect) -> Iterator[_Piece]:
    depth, previous = 0, ""
    for token, source in lexer.scan(text, dialect):
        if token.key != ";":
            depth -= token.key in (")", "]")
            keyword = "" if previous == "." and token.kind == "word" else token.key
            if keyword == "from" and previous == "distinct":  # IS DISTINCT FROM starts no clause
                keyword = "distinct from"
            yield _Piece(token, source, keyword, depth)
            depth += token.key in ("(", "[")
            previous = token.key


def _sql(span: _Span) -> str:
    """The text as written, without comments, which could swallow what is appended."""
    if not span:
        raise NoPreview(_UNUSUAL)
    return "".join(" " * piece.token.follows_gap + piece.source for piece in span).lstrip(" ")


def _name(piece: _Piece) -> str:
    return piece.token.text.lower() if piece.token.kind in ("word", "quoted") else ""


def _keyword(span: _Span, at: int) -> str:
    return span[at].keyword if at < len(span) else ""


def _find(span: _Span, *keywords: str) -> int:
    """The index of the first of these outside any brackets, or else the length."""
    found = (
        at for at, piece in enumerate(span) if piece.keyword in keywords and piece.depth == span[0].depth
    )
    return next(found, len(span))


def _has(span: _Span, keyword: str) -> bool:
    return _find(span, keyword) < len(span)


def _cut(span: _Span, keyword: str) -> tuple[_Span, _Span]:
    """What is before the keyword and what is after it."""
    at = _find(span, keyword)
    if at == len(span) - 1:
        raise NoPreview(_UNUSUAL)
    return span[:at], span[at + 1 :]


def _split(span: _Span) -> list[_Span]:
    items: list[_Span] = [[]]
    for piece in span:
        if piece.keyword == "," and piece.depth == span[0].depth:
            items.append([])
        else:
            items[-1].append(piece)
    return items


def _without(span: _Span, *prefix: str) -> _Span:
    return span[len(prefix) :] if tuple(piece.keyword for piece in span[: len(prefix)]) == prefix else span


def _is_bracketed(span: _Span) -> bool:
    return _keyword(span, 0) == "(" and _find(span, ")") == len(span) - 1


def _is_query(span: _Span) -> bool:
    return _keyword(span, 0) in ("select", "with", "values", "table")
