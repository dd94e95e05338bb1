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
from sayso.database.values import FLEETING
from sayso.effects.plans import NoPreview

_MAKES_A_VALUE = re.compile(r"\(|identity|auto_increment")


class Recheck:
    def __init__(self, engine: Engine, forecast: Forecast) -> None:
        self._engine, self._forecast = engine, forecast
        self._number = 0
        self._making: Path | None = None
        self.is_as_foreseen = True
        self.schema_changes: list[SchemaChange] = []
        self.made: set[Path] = set()
        """The tables that the call has made, and so cannot lose anything of."""

    def before(self, statement: Statement) -> None:
        self._number += 1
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
        if change.tables and statement.names & {
            "rename",
            "schema",
        }:  # It can take the name of one that was made.
            self.made = set()

    def after(self, statement: Statement) -> None:
        if statement.kind is Kind.OTHER and not statement.is_inert:
            self.made = set()
        if self._making and (table := self._engine.table(self._making)):
            self.made.add(table.path)
        self._making = None


def new_values(engine: Engine, changes: Sequence[TableChange]) -> Iterator[str]:
    """Of measured rows, without what a clock, a counter or chance is likely to have given."""
    for change in changes:
        table = change.table
        made = {*table.key, *(name for key in table.references for name in key.columns)}
        made |= {each.name for each in table.columns if _MAKES_A_VALUE.search(each.default or "")}
        for old, new in change.pairs or ():
            if new and (old or change.is_named):
                cells = zip(table.names, engine.cells(new), strict=True)
                steady = [cell and FLEETING.sub("", cell) for name, cell in cells if old or name not in made]
                yield f"{table.path} {old} {steady}"
