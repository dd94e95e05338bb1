"""What a statement on the schema would do: the lock that it takes, the table's size, and the data that is lost."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from sayso.database.engine import Engine
from sayso.database.tables import Table
from sayso.effects.database import spans
from sayso.effects.database.spans import Span, find, without
from sayso.effects.database.summary import counted
from sayso.effects.plans import NoPreview

_NOT_A_COLUMN = ("constraint", "index", "key", "primary", "foreign", "check", "partition", "system", "period")
_BLOCKS_ALL, _BLOCKS_WRITES, _BLOCKS_NOTHING = (
    "all reads and writes",
    "writes",
    "only other changes to its schema",
)
# By the manual of PostgreSQL's ALTER TABLE. Any other action takes ACCESS EXCLUSIVE.
_LIGHTER_LOCKS = (
    (
        r"validate constraint|alter( column)? \S+ set statistics|set \(|reset \(|cluster on|attach partition"
        r"|detach .*concurrently",
        0,
    ),
    (r"add( constraint \S+)? foreign key|(enable|disable)( \w+)? trigger", 1),
)
_LOCKS = (
    ("SHARE UPDATE EXCLUSIVE", _BLOCKS_NOTHING),
    ("SHARE ROW EXCLUSIVE", _BLOCKS_WRITES),
    ("ACCESS EXCLUSIVE", _BLOCKS_ALL),
    ("SHARE", _BLOCKS_WRITES),
)
_LIGHTEST, _EXCLUSIVE, _SHARE = 0, 2, 3


@dataclass
class SchemaChange:
    sentences: list[str] = field(default_factory=list)
    """What it does and what is lost. An approval is bound to these."""
    notes: list[str] = field(default_factory=list)
    """Locks and sizes."""
    tables: list[Table] = field(default_factory=list)
    """Those whose data it may destroy."""
    lost_rows: int | None = None
    """Set if all that it does is to drop or empty tables."""
    loses_data: bool = False
    created: set[str] = field(default_factory=set)
    runs_expressions: bool = False


def foresee(engine: Engine, span: Span, counts: bool = True) -> SchemaChange:
    try:
        return _Reader(engine, span, counts).change
    except IndexError:
        raise NoPreview(spans.UNUSUAL) from None


class _Reader:
    def __init__(self, engine: Engine, span: Span, counts: bool) -> None:
        self._engine, self._counts, self.change = engine, counts, SchemaChange()
        self._words = {piece.keyword for piece in span}
        verb, what = span[0].keyword, spans.keyword(span, 1)
        at = find(span, "table", "index", "view", "trigger", "function", "procedure")
        if verb == "truncate" or (verb, what) == ("drop", "table"):
            self._remove(verb, without(without(span[1:], "table"), "if", "exists"))
        elif verb == "drop" and what in ("schema", "database"):
            self._drop_schema(what, without(span[2:], "if", "exists"))
        elif (verb, what) == ("alter", "table"):
            self._alter(without(span[2:], "if", "exists"))
        elif (verb, spans.keyword(span, at)) == ("create", "index"):
            table, _ = self._table_at(span[find(span, "on") + 1 :])
            self.change.sentences.append(f"Builds an index{f' on {table.label}' if table else ''}.")
            self._lock(table, _LIGHTEST if "concurrently" in self._words else _SHARE)
        elif (verb, spans.keyword(span, at)) == ("create", "table"):
            self._create(without(span[at + 1 :], "if", "not", "exists"), spans.keyword(span, 2) == "replace")
        elif verb == "drop" and "cascade" in self._words:
            self.change.sentences.append(
                "Also drops all that depends on it, which can be columns and their data."
            )
            self.change.loses_data = True
        elif verb == "vacuum" and "full" in self._words:
            self.change.notes.append(f"It blocks {_BLOCKS_ALL} of each table while it rewrites that table.")

    def _table_at(self, span: Span) -> tuple[Table | None, Span]:
        path, rest = spans.path_at_start(without(span, "only"))
        return self._engine.table(tuple(part.identifier(self._engine.dialect) for part in path[::2])), rest

    def _count(self, table: Table, what: str = "*") -> int:
        source = self._engine.quoted(*table.path)
        return self._engine.count(f"SELECT count({what}) FROM {source}") if self._counts else 0

    def _rows(self, table: Table, count: int) -> str:
        return f"{'' if table.is_in_view else 'at least '}{counted(count)}"

    def _remove(self, verb: str, names: Span) -> None:
        tables = [table for each in spans.split(names) if (table := self._table_at(each)[0])]
        if verb == "truncate" and "cascade" in self._words:
            for table in tables:  # The list grows.
                children = (self._engine.table(key.child) for key in table.referrers)
                tables += [each for each in children if each and each.path not in {t.path for t in tables}]
        elif "cascade" in self._words:
            self.change.notes.append("It also drops the views and the foreign keys that depend on it.")
        counts = [self._count(table) for table in tables]
        self.change.lost_rows = sum(counts) if all(table.is_in_view for table in tables) else None
        for table, count in zip(tables, counts, strict=True):
            does = "Drops" if verb == "drop" else "Empties"
            self._lose(table, f"{does} {table.label}, which holds {self._rows(table, count)}.")
            self._lock(table, _EXCLUSIVE)

    def _lose(self, table: Table, sentence: str) -> None:
        self.change.sentences.append(sentence)
        self.change.tables.append(table)
        self.change.loses_data = True

    def _drop_schema(self, what: str, names: Span) -> None:
        self.change.loses_data = True
        if what == "database" and self._engine.dialect != "mysql":
            self.change.sentences.append("Drops a whole database, whose rows Sayso cannot count from here.")
            return
        schemas = {each[0].identifier(self._engine.dialect) for each in spans.split(names)}
        found = [self._engine.table(each[:2]) for each in self._engine.listing() if each[0] in schemas]
        tables = [each for each in found if each and each.kind == "table" and not each.root]
        rows = counted(sum(map(self._count, tables)))
        self.change.tables += tables
        self.change.sentences.append(
            f"Drops {', '.join(sorted(schemas))}, with {rows} in {counted(len(tables), 'table')}."
        )

    def _create(self, span: Span, replaces: bool) -> None:
        table, rest = self._table_at(span)
        name = span[len(span) - len(rest) - 1].identifier(self._engine.dialect)
        if table and replaces:
            self._lose(table, f"Replaces {table.label}, which holds {self._rows(table, self._count(table))}.")
        elif table is None:
            self.change.created.add(name)
            self.change.sentences.append(f"Creates the table {name}.")
        self.change.runs_expressions = "select" in self._words

    def _alter(self, span: Span) -> None:
        table, rest = self._table_at(span)
        if table is None:
            return
        actions = spans.split(rest)
        self.change.tables.append(table)
        self.change.runs_expressions = "using" in self._words
        losses = [sentence for action in actions for sentence in self._losses(table, action)]
        self.change.sentences += losses or [f"Alters {table.label}, and drops no column."]
        self.change.loses_data = bool(losses)
        outlines = [" ".join(piece.keyword or "_" for piece in action) for action in actions]
        self._lock(
            table,
            max(
                next((level for pattern, level in _LIGHTER_LOCKS if re.match(pattern, outline)), _EXCLUSIVE)
                for outline in outlines
            ),
        )

    def _losses(self, table: Table, action: Span) -> Iterator[str]:
        verb, rest = action[0].keyword, action[1:]
        if verb in ("drop", "truncate", "discard") and spans.keyword(rest, 0) in ("partition", "tablespace"):
            yield f"Deletes the rows of a part of {table.label}, which holds {counted(self._count(table))} in all."
        elif verb in ("drop", "alter", "modify", "change") and spans.keyword(rest, 0) not in _NOT_A_COLUMN:
            rest = without(without(rest, "column"), "if", "exists")
            at = table.position(rest[0].identifier(self._engine.dialect))
            if at is not None and (verb != "alter" or spans.has(rest[1:], "type")):
                column = table.columns[at]
                values = self._rows(table, self._count(table, self._engine.quoted(column.name)))
                if verb == "drop":
                    yield f"Drops the column {column.name} of {table.label}, which has a value in {values}."
                else:
                    yield (
                        f"Converts the column {column.name} of {table.label} from {column.type}, "
                        f"which can round or cut its value in {values}."
                    )

    def _lock(self, table: Table | None, level: int) -> None:
        if table is None or not self._counts:
            return
        rows, size = self._engine.size(table)
        facts = [f"about {counted(rows)}"] if rows is not None else []
        facts += [f"{size / 2**20:,.1f} MiB"] if size is not None else []
        named = f"{table.label} ({', '.join(facts)})" if facts else table.label
        name, blocked = _LOCKS[level]
        self.change.notes.append(
            {
                "postgres": f"It locks {named} in {name} mode, which blocks {blocked}.",
                "mysql": f"It takes an exclusive metadata lock on {named}. A copy of the table blocks writes.",
                "sqlite": f"It locks the whole database against other writers while it works on {named}.",
            }[self._engine.dialect]
        )
