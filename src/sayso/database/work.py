"""What a write transaction can be for: an agent's statements, or the undo of an earlier write."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property

from sayso.core import limits
from sayso.core.database import Directions
from sayso.core.jsontext import Object
from sayso.database import kept, results, schema_changes
from sayso.database.changes import Effect, TableChange, is_among
from sayso.database.engine import Capture, Engine
from sayso.database.forecast import Forecast
from sayso.database.inspection import Inspection
from sayso.database.masks import Masks
from sayso.database.report import Report
from sayso.database.script import Kind, Script
from sayso.database.tables import Table
from sayso.effects.database.summary import counted
from sayso.effects.plans import NoPreview

NO_TRANSACTION = "It cannot run in a transaction, so Sayso cannot measure it or roll it back."


class Work(ABC):
    """For one transaction. The methods are called in their order here."""

    runs_alone = False
    masks: Masks

    def __init__(self, engine: Engine, directions: Directions) -> None:
        self.engine, self.directions = engine, directions
        self.side_effects = tuple(directions.get("side_effects", ()))
        self.is_irreversible = False
        """Set by `foresee` if a rollback would leave some of it."""

    def tables_to_lock(self) -> Sequence[Table]:
        return ()

    @abstractmethod
    def foresee(self) -> Report:
        """From reads alone."""

    @abstractmethod
    def capture(self) -> Capture: ...

    @abstractmethod
    def run(self) -> Object: ...

    @abstractmethod
    def measured(self, effect: Effect) -> Report: ...

    def findings(self) -> Object | None:
        return None

    def note_side_effects(self, report: Report, effect: Effect) -> None:
        report.notes += [
            f"Triggers also add {counted(change.added)} to {change.table.label}, which an undo leaves there."
            for change in effect.tables.values()
            if change not in report.changes and change.table.path not in effect.created
        ]


def why_no_undo(changes: Sequence[TableChange], is_measured: bool) -> str | None:
    if sum(each.size for each in changes) > limits.TRACKED_ROWS:
        return f"It changes more than {limits.TRACKED_ROWS:,} rows."
    for change in changes:
        table = change.table
        if not table.is_in_view or table.is_system or (is_measured and change.pairs is None):
            return f"Sayso cannot keep every row of {table.label} that it changes."
        if any(hook.what.startswith("rule") for hook in table.hooks):
            return f"{table.label} has a rule, which would rewrite the undo."
    return None if kept.will_fit(changes) else "Its rows are too large to keep."


class Statements(Work):
    def __init__(self, engine: Engine, directions: Directions, script: Script) -> None:
        super().__init__(engine, directions)
        self._script = script
        self._inspection = Inspection(engine, script, directions)
        self.masks = self._inspection.masks
        self.runs_alone = script.statements[0].runs_alone
        self._changes_schema = any(each.kind is Kind.SCHEMA for each in script.statements)

    def tables_to_lock(self) -> Sequence[Table]:
        if self.engine.dialect != "postgres" or not self._changes_schema:
            return ()
        tables: list[Table] = []
        with self.engine.transaction(writes=False):
            for statement in self._script.statements:
                try:
                    change = schema_changes.foresee(self.engine, statement.span, counts=False)
                except NoPreview:
                    continue
                tables += change.tables if statement.kind is Kind.SCHEMA and change.loses_data else ()
        return tables

    def findings(self) -> Object | None:
        return self._inspection.findings()

    @cached_property
    def _forecast(self) -> Forecast:
        return Forecast(self.engine, self._script, self._inspection.opaque)

    @cached_property
    def _unforeseen_names(self) -> set[str]:
        return {name for statement in self._forecast.unforeseen for name in statement.names}

    def foresee(self) -> Report:
        forecast = self._forecast
        report = self._report(forecast.effect(), is_measured=False)
        report.doubts = forecast.doubts
        lasting = self.engine.non_transactional(forecast.expected, self._unforeseen_names)
        self.is_irreversible = self.runs_alone or bool(lasting)
        if self.is_irreversible:
            why = (
                NO_TRANSACTION
                if self.runs_alone
                else f"{lasting[0].label} has no transactions, so Sayso cannot roll it back."
            )
            report.warnings.append(why)
            report.is_guarded = False
            report.no_undo, report.doubts = report.no_undo or why, [] if self.runs_alone else report.doubts
            report.rows = None if report.doubts else report.rows
        return report

    def capture(self) -> Capture:
        return self.engine.capture(self._forecast.expected, self._unforeseen_names, self._changes_schema)

    def run(self) -> Object:
        return results.run(self.engine, self._script.statements, self.masks)

    def measured(self, effect: Effect) -> Report:
        foreseen = self._forecast.effect().tables
        for path, change in effect.tables.items():
            change.is_named = path in foreseen or any(
                path[-1].lower() in each.names for each in self._script.statements
            )
        effect.tables = dict(sorted(effect.tables.items(), key=lambda each: not each[1].is_named))
        return self._report(effect, is_measured=True)

    def _report(self, effect: Effect, is_measured: bool) -> Report:
        forecast, statements = self._forecast, self._script.statements
        schema = forecast.schema_changes
        announced = {
            path for each in schema for table in each.tables for path in (table.path, *table.descendants)
        }
        others = [
            *(
                f"Drops, empties or rewrites {path[-1]}."
                for path in sorted(effect.destroyed)
                if path not in announced
            ),
            *(sentence for name, sentence in effect.uncounted if not is_among(name, self.side_effects)),
        ]
        changes = effect.bounded(self.side_effects)
        report = Report(
            changes,
            sentences=[*(sentence for each in schema for sentence in each.sentences), *others],
            loses_data=bool(others) or any(each.loses_data for each in schema),
            notes=[note for each in schema for note in each.notes],
            is_measured=is_measured,
            by_count=self._changes_schema,
            values=forecast.values,
            selector="\n".join(forecast.selectors),
            places=sorted(forecast.places),
            hides_new_values=bool(self._inspection.reveals),
        )
        self.note_side_effects(report, effect)
        is_all_rows = all(each.kind in (Kind.ROWS, Kind.QUERY) for each in statements)
        lost = [each.lost_rows for each in schema]
        is_countable = all(each.kind is not Kind.OTHER for each in statements) and None not in lost
        # A rule's answer would tell the agent something of the masked column.
        is_countable &= not (others or self._inspection.opaque or self._inspection.reveals)
        if is_countable and (is_measured or not forecast.unforeseen):
            report.rows = sum(each.size for each in changes) + sum(filter(None, lost))
        if schema or effect.destroyed or effect.created:
            report.no_undo = "It changes the schema."
        elif others:
            report.no_undo = "It changes rows that Sayso cannot see."
        else:
            report.no_undo = why_no_undo(changes, is_measured) if changes else "No row is known to change."
        if not report.no_undo and not (is_all_rows and not self._inspection.opaque):
            report.notes.append("An undo brings back rows, and nothing else that it does.")
        return report
