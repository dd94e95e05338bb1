"""What a statement on the schema would do: the lock that it takes, the table's size, and the data that is lost."""

import re
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, field

from sayso.database.changes import Loss
from sayso.database.engine import Engine
from sayso.database.tables import Path, Table
from sayso.effects.database import spans
from sayso.effects.database.spans import Span, find, without
from sayso.effects.database.summary import counted
from sayso.effects.plans import NoPreview

_NOT_A_COLUMN = {"mysql": ("constraint", "index", "key", "primary", "foreign", "check", "partition")}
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
    losses: list[str] = field(default_factory=list)
    """What is lost. An approval is bound to these."""
    notes: list[str] = field(default_factory=list)
    """Locks and sizes."""
    tables: list[Table] = field(default_factory=list)
    """Those that it drops, empties or alters."""
    dropped: list[Table] = field(default_factory=list)
    emptied: list[Table] = field(default_factory=list)
    narrowed: list[Table] = field(default_factory=list)
    """Once for each column that it drops."""
    lost_rows: int | None = None
    """Set if all that it does is to drop or empty tables."""
    creates: Path | None = None
    """As it is spelled."""
    runs_expressions: bool = False


def foresee(
    engine: Engine, span: Span, ignored: Set[Path] = frozenset(), counts: bool = True
) -> SchemaChange:
    try:
        return _Reader(engine, span, ignored, counts).change
    except IndexError:
        raise NoPreview(spans.UNUSUAL) from None


def unannounced(losses: Sequence[Loss], changes: Sequence[SchemaChange], is_all_text: bool) -> Iterator[str]:
    """Says what was measured beyond `changes`. If `is_all_text`, no code ran that could have emptied a table."""
    for loss in losses:
        dropped, emptied, narrowed, altered = (
            sum(
                table.id == loss.id or loss.path in table.descendants
                for change in changes
                for table in getattr(change, which)
            )
            for which in ("dropped", "emptied", "narrowed", "tables")
        )
        name = loss.path[-1]
        if loss.is_dropped and not dropped:
            yield f"Drops {name}."
        if loss.is_rewritten and not (emptied or (altered and is_all_text)):
            yield f"Empties or rewrites {name}."
        if loss.dropped_columns > narrowed:
            yield f"Drops {counted(loss.dropped_columns, 'column')} of {name}."


class _Reader:
    def __init__(self, engine: Engine, span: Span, ignored: Set[Path], counts: bool) -> None:
        self._engine, self._ignored, self._counts, self.change = engine, ignored, counts, SchemaChange()
        span = span[:1] + without(without(span[1:], "online"), "ignore")
        self._words = {piece.keyword for piece in span}
        verb, what = span[0].keyword, spans.keyword(span, 1)
        at = find(span, "table", "index", "view", "trigger", "function", "procedure")
        if verb == "truncate":
            self._remove(verb, without(span[1:], "table"))
        elif verb == "drop" and what in ("table", "tables"):
            self._remove(verb, without(span[2:], "if", "exists"))
        elif (what, spans.keyword(span, 3)) in (("or", "schema"), ("or", "database")):  # CREATE OR REPLACE
            self._drop_schema("schema", span[4:5])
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
            self.change.losses.append(
                "Also drops all that depends on it, which can be columns and their data."
            )
        elif verb == "vacuum" and "full" in self._words:
            self.change.notes.append(f"It blocks {_BLOCKS_ALL} of each table while it rewrites that table.")

    def _table_at(self, span: Span) -> tuple[Table | None, Span]:
        path, rest = self._path_at(span)
        table = self._engine.table(path)
        return None if table and table.path in self._ignored else table, rest

    def _path_at(self, span: Span) -> tuple[Path, Span]:
        path, rest = spans.path_at_start(without(span, "only"))
        return tuple(part.identifier(self._engine.dialect) for part in path[::2]), rest

    def _cascade(self, table: Table, column: str | None = None) -> Iterator[str]:
        if "cascade" in self._words:
            self.change.notes.append("It also drops the foreign keys that depend on it.")
            if views := self._engine.dependent_views(table, column):
                yield f"Also drops {counted(len(views), 'view')}: {', '.join(views)}."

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
        counts = [self._count(table) for table in tables]
        self.change.lost_rows = sum(counts) if all(table.is_in_view for table in tables) else None
        for table, count in zip(tables, counts, strict=True):
            does = "Drops" if verb == "drop" else "Empties"
            self.change.losses.append(f"{does} {table.label}, which holds {self._rows(table, count)}.")
            self.change.losses += self._cascade(table) if verb == "drop" else ()
            self._lock(table, _EXCLUSIVE)
        self.change.tables += tables
        (self.change.dropped if verb == "drop" else self.change.emptied).extend(tables)

    def _drop_schema(self, what: str, names: Span) -> None:
        if what == "database" and self._engine.dialect != "mysql":
            self.change.losses.append("Drops a whole database, whose rows Sayso cannot count from here.")
            return
        schemas = {each[0].identifier(self._engine.dialect) for each in spans.split(names)}
        found = [self._engine.table(each[:2]) for each in self._engine.listing() if each[0] in schemas]
        tables = [each for each in found if each and each.kind == "table" and not each.root]
        rows = counted(sum(map(self._count, tables)))
        self.change.tables = self.change.dropped = tables
        self.change.losses.append(
            f"Drops {', '.join(sorted(schemas))}, with {rows} in {counted(len(tables), 'table')}."
        )

    def _create(self, span: Span, replaces: bool) -> None:
        table, _ = self._table_at(span)
        if table and replaces:
            self.change.losses.append(
                f"Replaces {table.label}, which holds {self._rows(table, self._count(table))}."
            )
        elif table is None:
            self.change.creates = self._path_at(span)[0]
            self.change.sentences.append(f"Creates the table {self.change.creates[-1]}.")
        self.change.runs_expressions = "select" in self._words

    def _alter(self, span: Span) -> None:
        table, rest = self._table_at(span)
        if table is None:
            return
        actions = spans.split(rest[{"*": 1, "nowait": 1, "wait": 2}.get(spans.keyword(rest, 0), 0) :])
        self.change.tables.append(table)
        self.change.runs_expressions = bool(self._words & {"using", "add", "validate"})
        self.change.losses += [sentence for action in actions for sentence in self._losses(table, action)]
        self.change.sentences += [] if self.change.losses else [f"Alters {table.label}."]
        outlines = [" ".join(piece.keyword or "_" for piece in action) for action in actions]
        self._lock(
            table,
            max(
                next((level for pattern, level in _LIGHTER_LOCKS if re.match(pattern, outline)), _EXCLUSIVE)
                for outline in outlines
            ),
        )

    def _losses(self, table: Table, action: Span) -> Iterator[str]:
        verb, rest, dialect = action[0].keyword, action[1:], self._engine.dialect
        what = spans.keyword(rest, 0)
        if (
            dialect == "mysql"
            and verb in ("drop", "truncate", "discard", "exchange")
            and what in ("partition", "tablespace")
        ):
            yield f"Deletes the rows of a part of {table.label}, which holds {counted(self._count(table))} in all."
        elif verb in ("drop", "alter", "modify", "change") and what not in _NOT_A_COLUMN.get(
            dialect, ("constraint",)
        ):
            rest = without(without(rest, "column"), "if", "exists")
            at = table.position(rest[0].identifier(self._engine.dialect))
            if at is not None and (verb != "alter" or spans.has(rest[1:], "type")):
                column = table.columns[at]
                values = self._rows(table, self._count(table, self._engine.quoted(column.name)))
                if verb == "drop":
                    yield f"Drops the column {column.name} of {table.label}, which has a value in {values}."
                    yield from self._cascade(table, column.name)
                    self.change.narrowed.append(table)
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
