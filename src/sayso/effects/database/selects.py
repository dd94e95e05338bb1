"""The SELECTs that preview SQL through another party's server."""

from typing import NamedTuple

from sayso.effects.database import selections, spans, writes
from sayso.effects.database.samples import COUNTED_ROWS, COVERED_ROWS, NEW
from sayso.effects.database.selections import Context, Selection, Target
from sayso.effects.database.spans import Span, find, without
from sayso.effects.plans import NoPreview
from sayso.policy.sql import lexer
from sayso.policy.sql.analysis import SIZE_LIMIT, analyse
from sayso.policy.sql.results import Dialect

_LONGEST_POSTGRES_NAME = 63  # bytes; it cuts longer ones silently
_DEPENDS = "A later statement can see what an earlier one changes, and is counted on the data as it is now."


class Selects(NamedTuple):
    """For one table and one kind of change."""

    kind: str  # "update", "delete", "insert", "drop" or "truncate"
    selection: Selection
    count: str  # type: ignore[assignment]  # hides tuple.count; gives one row, with the column n
    rows: str | None  # at most COVERED_ROWS, in no order; an update adds a "new:COLUMN" for each assignment
    key: str | None = None  # of an update: the table's key, as rows with the column name
    total: str | None = None  # of an insert: the table's rows up to COUNTED_ROWS, as the column n
    names: frozenset[str] = frozenset()  # all in the statement, in lower case

    @property
    def table(self) -> str:
        """As written, for people."""
        return self.selection.target.written


def derive(text: str, dialect: Dialect, harmless: frozenset[str] = frozenset()) -> list[Selects]:
    """Raises only `NoPreview`, whose message never quotes the statement. `count` and `rows` are proven reads."""
    facts = analyse(text, dialect, harmless).facts
    if facts is None:
        raise NoPreview("The SQL is not fully understood.")
    if facts.functions:
        raise NoPreview("The SQL calls a function that is not known to be harmless.")
    found: list[Selects] = []
    changed: set[str] = set()
    length = 0  # The counts are made in one query, which must itself be parsed.
    for span in spans.statements(spans.pieces(lexer.scan(text, dialect))):
        counted = len(found)
        if any(piece.token.kind == "parameter" for piece in span):
            raise NoPreview("The statement depends on a parameter or a variable.")
        if not (spans.is_transaction_mark(span) or analyse(spans.sql(span), dialect, harmless).is_read):
            names = frozenset(piece.name for piece in span)
            # A view or a cascade can lead from an earlier change to any table that it reads.
            reads_more = names & {"select", "join", "using", "table"} - {spans.keyword(span, 1)} or (
                writes.verb_of(span) == "update" and spans.has(span, "from")
            )
            is_dependent = (reads_more and found) or changed & names
            doubt = _DEPENDS if is_dependent else None
            for each in _selects(span, dialect):
                selection = each.selection._replace(doubt=each.selection.doubt or doubt)
                found.append(each._replace(selection=selection, names=names))
                changed.add(selection.target.path[-1].lower())
        if (length := length + sum(len(each.count) for each in found[counted:])) > SIZE_LIMIT:
            raise NoPreview(spans.TOO_LARGE)
    if not found:
        raise NoPreview("The SQL has no write that Sayso can count.")
    for select in (select for each in found for select in (each.count, each.rows)):
        if select is not None and not analyse(select, dialect, harmless).is_read:
            raise NoPreview("The query for a preview could not be proven to only read.")
    return found


def _selects(span: Span, dialect: Dialect) -> list[Selects]:
    verb = writes.verb_of(span)
    if verb in ("drop", "truncate"):
        return [_drop_or_truncate(span, dialect)]
    if verb not in writes.KINDS:
        raise NoPreview("Only UPDATE, DELETE, INSERT, DROP TABLE and TRUNCATE have a preview.")
    return [_of_selection(each, dialect) for each in writes.selections_of(span, Context(dialect))]


def _of_selection(selection: Selection, dialect: Dialect) -> Selects:
    kind, target = selection.kind, selection.target
    if kind == "insert":
        columns = [f"{value} AS {spans.quoted(name, dialect)}" for name, value in selection.values] or ["*"]
    else:
        is_alone = f"{selection.source} WHERE ".startswith(f"FROM {target.source} WHERE ")
        columns = [
            "*" if is_alone else f"{target.reference}.*",
            *(f"{value} AS {_label(name, dialect)}" for name, value in selection.values),
        ]
    rows = selection.select(", ".join(columns), COVERED_ROWS)
    if selection.ctes or selection.tail:  # Some servers take only what starts with SELECT.
        rows = f"SELECT * FROM ({rows}) AS sayso_with LIMIT {COVERED_ROWS}"
    if kind != "insert":
        key = _key_query(target, dialect) if kind == "update" else None
        return Selects(kind, selection, selection.counting(), rows, key)
    # Naming the table makes the preview fail, as the write would, when there is none.
    count = f"SELECT ({selection.counting()}) + (SELECT count(*) FROM {target.source} WHERE 1 = 0) AS n"
    capped = f"SELECT 1 AS one FROM {target.source} LIMIT {COUNTED_ROWS}"
    return Selects(kind, selection, count, rows, total=f"SELECT count(*) AS n FROM ({capped}) AS sayso_rows")


def _key_query(target: Target, dialect: Dialect) -> str:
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
        f"WHERE indisprimary AND indrelid = {literal(target.written)}::regclass"
    )


def _drop_or_truncate(span: Span, dialect: Dialect) -> Selects:
    kind, rest = span[0].keyword, span[1:]
    if kind == "drop" and spans.keyword(rest, 0) != "table":
        raise NoPreview("Of all that can be dropped, only a table has a preview.")
    if spans.has(span, ","):
        raise NoPreview("The statement names more than one table.")
    rest = without(without(rest, "table"), "if", "exists")
    rest = rest[:1] + rest[1:][: find(rest[1:], "cascade", "restrict", "restart", "continue")]
    target = selections.target_of(rest, dialect, may_have_alias=False)
    selection = Selection("delete", target, f"FROM {target.source}")
    return Selects(kind, selection, selection.counting(), None)


def _label(column: str, dialect: Dialect) -> str:
    if dialect == "postgres" and len((NEW + column).encode()) > _LONGEST_POSTGRES_NAME:
        raise NoPreview("A column's name is too long for a preview.")
    return spans.quoted(NEW + column, dialect)
