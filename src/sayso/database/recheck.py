"""A forecast sees the data as it is before the call. So each later statement is looked at again just before it runs."""

import re
from collections.abc import Iterator, Sequence

from sayso.database import schema_changes
from sayso.database.changes import TableChange
from sayso.database.engine import Engine, EngineError
from sayso.database.forecast import Forecast
from sayso.database.schema_changes import SchemaChange
from sayso.database.script import Kind, Statement
from sayso.database.tables import Path
from sayso.database.values import without_the_present
from sayso.effects.plans import NoPreview

_MAKES_A_VALUE = re.compile(r"\(|identity|auto_increment")
_MAKES_A_UUID = re.compile(r"uuid\w*\s*\(", re.IGNORECASE)
_MAY_READ_THE_CLOCK = re.compile(
    r"\b(call|now|today|(current|utc)_(date|time)\w*|localtime\w*|cur(date|time)|sysdate|unixepoch|\w+_timestamp)\b",
    re.IGNORECASE,
)
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")


class Recheck:
    def __init__(self, engine: Engine, forecast: Forecast) -> None:
        self._engine, self._forecast = engine, forecast
        self._unforeseen = set(forecast.unforeseen)
        self._number = 0
        self._making: Path | None = None
        self._written = 0
        self.is_as_foreseen = True
        self.wrote_unforeseen = False
        self.has_same_names = True
        """Each name still means the table that it did, with the same tables below it."""
        self.schema_changes: list[SchemaChange] = []
        self.made: set[Path] = set()
        """The tables that the call has made, and so cannot lose anything of."""

    def before(self, statement: Statement) -> None:
        self._number += 1
        if self._is_unforeseen(statement):
            self._written = self._engine.rows_written()
        try:
            for check in self._forecast.checks.get(self._number, ()):
                with self._engine.only_reading():
                    self.is_as_foreseen &= check()
            if statement.kind is Kind.SCHEMA and not statement.runs_alone:
                with self._engine.only_reading():
                    self._look_at_schema_change(statement)
        except (NoPreview, EngineError) as error:
            if isinstance(error, EngineError) and not error.is_about_the_statement:
                raise
            self.is_as_foreseen = False

    def _look_at_schema_change(self, statement: Statement) -> None:
        change = self._forecast.first_change if self._number == 1 else None
        change = change or schema_changes.foresee(self._engine, statement.span, self.made)
        self.schema_changes.append(change)
        self._making = change.creates
        relinks = statement.names & {"inherit", "attach"}
        if relinks or (change.tables and statement.names & {"rename", "schema", "references"}):
            self._forget_names()

    def _forget_names(self) -> None:
        self.made, self.has_same_names = set(), False

    def _is_unforeseen(self, statement: Statement) -> bool:
        return not statement.runs_alone and statement in self._unforeseen

    def after(self, statement: Statement) -> None:
        if self._is_unforeseen(statement):
            written = self._engine.rows_written() - self._written
            self.wrote_unforeseen |= written != self._forecast.selected.get(self._number, 0)
            if statement.kind in (Kind.OTHER, Kind.QUERY):
                self._forget_names()
        if self._making and (table := self._engine.table(self._making)):
            self.made.add(table.path)
        self._making = None


def new_values(engine: Engine, changes: Sequence[TableChange], text: str, calls_code: bool) -> Iterator[str]:
    """Of measured rows, without what a clock, a counter or chance is likely to have given the call in `text`."""
    growing = {change.table.path for change in changes if change.added}
    makes_uuids = _MAKES_A_UUID.search(text)
    has_clock = calls_code or _MAY_READ_THE_CLOCK.search(text) or any(each.table.hooks for each in changes)
    for change in changes:
        table = change.table
        made = {each.name for each in table.columns if _MAKES_A_VALUE.search(each.default or "")}
        made |= {name for key in table.references if key.parent in growing for name in key.columns}
        for old, new in change.pairs or ():
            if new and (old or change.is_named):
                steady = str(
                    [
                        cell and without_the_present(cell, by_day=bool(has_clock))
                        for name, cell in zip(table.names, engine.cells(new), strict=True)
                        if old or name not in made
                    ]
                )
                yield f"{table.path} {old} {_UUID.sub('', steady) if makes_uuids else steady}"
