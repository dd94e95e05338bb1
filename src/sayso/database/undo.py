"""Takes a write back from the rows that it kept. If any of them has changed since, nothing is done."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from sayso.core.database import Directions
from sayso.core.errors import InvalidInput
from sayso.core.jsontext import Object
from sayso.core.lazy import cached_property
from sayso.database import changes, kept
from sayso.database.changes import Effect, Image, Locator, Pair, Rows, TableChange, batches
from sayso.database.engine import Capture, Engine, Expected
from sayso.database.forecast import referring
from sayso.database.inspection import relations
from sayso.database.masks import Masks
from sayso.database.report import Report, Sample, cells_of
from sayso.database.reversal import why_no_undo
from sayso.database.tables import ForeignKey, Table
from sayso.database.values import without_the_present
from sayso.database.work import Work

_INEXACT = "Its triggers keep some rows from coming back exactly as they were."

Step = tuple[Table, Locator, Pair]


class _Plan:
    """For one table."""

    def __init__(self, engine: Engine, table: Table, rows: kept.Kept) -> None:
        self._engine, self.table, self.is_named = engine, table, rows.is_named
        self.pairs: list[Pair] = [(now, was) for was, now in rows.pairs if was != now]
        self._positions = table.positions(table.key)
        found = engine.look_up(table, [image for pair in self.pairs for image in pair if image])
        places: defaultdict[Image, list[Locator]] = defaultdict(list)
        for locator, image in found.items():
            places[image].append(locator)
        self.steps: list[Step] = []
        missing: list[Image] = []
        for now, wanted in self.pairs:
            if now is None or places[now]:
                self.steps.append((table, None if now is None else places[now].pop(), (now, wanted)))
            else:
                missing.append(now)
        self.rows: Rows = {at: pair[0] for _, at, pair in self.steps if pair[0]}
        others = {
            self.key_of(image): image for at, image in found.items() if at not in self.rows and table.key
        }
        self.changed: list[Pair] = [(image, others.pop(self.key_of(image), None)) for image in missing]
        wanted_keys = (self.key_of(wanted) for _, wanted in self.pairs if wanted and others)
        self.taken: list[Pair] = [
            (None, others[key]) for key in wanted_keys if key in others and None not in key
        ]

    def key_of(self, image: Image) -> tuple[str | None, ...]:
        cells = self._engine.cells(image)
        return tuple(cells[at] for at in self._positions)

    def is_stamped(self, found: Image, wanted: Image) -> bool:
        """Whether they differ only in the present time, which a trigger of this table sets at each write."""
        pairs = zip(self._engine.cells(found), self._engine.cells(wanted), strict=True)
        return bool(self.table.hooks) and all(
            one == other or (one and not without_the_present(one)) for one, other in pairs
        )

    def is_restored_by(self, pairs: Sequence[Pair]) -> bool:
        found = Counter(after for _, after in pairs if after)
        missing = Counter(wanted for _, wanted in self.pairs if wanted) - found
        by_key = {self.key_of(image): image for image in found} if missing and self.table.key else {}
        return all(
            (image := by_key.get(self.key_of(each))) and self.is_stamped(image, each) for each in missing
        )

    def changing(self, columns: Sequence[str]) -> Iterator[Step]:
        """The steps that take away or bring a value of these columns."""
        positions, cells = self.table.positions(columns), self._engine.cells
        for step in self.steps:
            now, wanted = step[2]
            if now is None or wanted is None or any(cells(now)[at] != cells(wanted)[at] for at in positions):
                yield step


class Undo(Work):
    def __init__(self, engine: Engine, directions: Directions) -> None:
        super().__init__(engine, directions)
        self.masks = Masks(engine, directions.get("mask", ()))
        if not (rows := directions.get("rows")):
            raise InvalidInput("The old rows of that write are no longer kept.")
        self._kept = kept.unpack(rows)

    @cached_property
    def _plans(self) -> list[_Plan]:
        plans = []
        if not self.engine.can_move:
            self.engine.stay()  # for room, since it looks for the old rows and the new
        for rows in self._kept:
            table = self.engine.table(rows.path)
            if table is None or kept.columns_of(table) != rows.columns:
                raise InvalidInput(
                    f"The table {rows.path[-1]} was dropped, or its columns changed, after that write."
                )
            plans.append(_Plan(self.engine, table, rows))
        return plans

    def foresee(self) -> Report:
        found = [TableChange.of(plan.table, plan.pairs) for plan in self._plans]
        for change, plan in zip(found, self._plans, strict=True):
            change.is_named = plan.is_named
        report = self._report([each for each in found if each.size], is_measured=False)
        report.conflicts = [each for plan in self._plans for each in self._conflicts(plan) if each[2]]
        report.doubts = [
            f"{each.table.label} has the {hook.what}."
            for each in self._expected()
            for hook in each.table.hooks
            if each.events & set(hook.events)
        ]
        report.notes += ["A trigger may set a timestamp anew."] * bool(report.doubts)
        return report

    def _conflicts(self, plan: _Plan) -> Iterator[tuple[Table, str, Sample]]:
        def sample(table: Table, pairs: Sequence[Pair]) -> Sample:
            return list(cells_of(self.engine, table, pairs))

        table = plan.table
        yield table, "changed since", sample(table, [pair for pair in plan.changed if pair[1]])
        yield table, "changed or deleted since", sample(table, [pair for pair in plan.changed if not pair[1]])
        yield table, "added since, with a key that an old row needs", sample(table, plan.taken)
        for key in table.referrers:
            leaving = [at for _, at, (now, _) in plan.changing(key.referenced) if now]
            if leaving and (child := self.engine.table(key.child)):
                counted = self.engine.counted_as(child)
                own = next((each.rows for each in self._plans if each.table.path == counted.path), {})
                rows = referring(self.engine, table, key, child, leaving)
                later: list[Pair] = [(None, image) for at, image in rows.items() if at not in own]
                yield counted, f"added or changed since, to refer to {table.label}", sample(counted, later)

    def _expected(self) -> list[Expected]:
        return [
            Expected(
                plan.table,
                plan.rows,
                new_keys=self.engine.keys_of(plan.table, [wanted for _, wanted in plan.pairs if wanted]),
                events={
                    "insert" if now is None else "update" if wanted else "delete"
                    for now, wanted in plan.pairs
                },
            )
            for plan in self._plans
        ]

    def capture(self) -> Capture:
        return self.engine.capture(self._expected(), set(), by_count=False)

    def run(self) -> Object:
        engine = self.engine
        if steps := [step for plan in self._plans for step in plan.steps]:
            engine.restore(steps)
        # A trigger that keeps a total has now changed a row that was restored already.
        if any(plan.table.hooks for plan in self._plans):
            engine.fire_deferred_triggers()
            if repairs := [step for plan in self._plans if plan.table.key for step in self._repairs(plan)]:
                engine.restore(repairs)
        for plan in self._plans if engine.dialect != "postgres" else ():
            for key in plan.table.references:
                self._check_parents(plan, key)
        return {}

    def _repairs(self, plan: _Plan) -> Iterator[Step]:
        wanted = {plan.key_of(image): image for _, image in plan.pairs if image}
        is_stamping = any("update" in hook.events for hook in plan.table.hooks)
        for locator, image in self.engine.look_up(plan.table, list(wanted.values())).items():
            right = wanted.get(plan.key_of(image), image)
            if right != image and not (is_stamping and plan.is_stamped(image, right)):
                yield plan.table, locator, (image, right)

    def _check_parents(self, plan: _Plan, key: ForeignKey) -> None:
        """The engine has not checked the keys, or will only at the commit."""
        engine, parent = self.engine, self.engine.table(key.parent)
        restored = [wanted for _, _, (_, wanted) in plan.changing(key.columns) if wanted]
        if parent is None or not restored:
            return
        own, theirs = (
            [f"{side}.{engine.quoted(name)}" for name in names]
            for side, names in (("t", key.columns), ("p", key.referenced))
        )
        joined = " AND ".join(f"{one} = {other}" for one, other in zip(theirs, own, strict=True))
        is_orphan = " AND ".join([f"{theirs[0]} IS NULL", *(f"{each} IS NOT NULL" for each in own)])
        for batch in batches(list(engine.look_up(plan.table, restored))):
            among = engine.among(plan.table, "t", batch)
            if engine.rows(
                plan.table, f"LEFT JOIN {parent.sql} AS p ON {joined} WHERE ({among}) AND {is_orphan}"
            ):
                raise InvalidInput(
                    f"A row of {parent.label} that an old row of {plan.table.label} refers to is gone."
                )

    def measured(self, effect: Effect) -> Report:
        plans = {plan.table.path: plan for plan in self._plans}
        for path, change in effect.tables.items():
            change.is_named = path in plans and plans[path].is_named
        report = self._report(
            [*effect.bounded(self.side_effects), *self._own_side_effects(effect)], is_measured=True
        )
        self.note_side_effects(report, effect)
        report.losses = [
            sentence for name, sentence in effect.uncounted if not changes.is_among(name, self.side_effects)
        ]
        found = {path: change.pairs or () for path, change in effect.tables.items()}
        if not all(plan.is_restored_by(found.get(path, ())) for path, plan in plans.items()):
            report.losses.append(_INEXACT)
        return report

    def _own_side_effects(self, effect: Effect) -> list[TableChange]:
        """What it restores is bounded, also in a table to which triggers may add."""
        bounded = effect.bounded(self.side_effects)
        own = (effect.tables.get(plan.table.path) for plan in self._plans)
        return [each for each in own if each and each not in bounded]

    def _report(self, found: list[TableChange], is_measured: bool) -> Report:
        return Report(
            found,
            is_measured=is_measured,
            rows=sum(each.size for each in found),
            no_undo=why_no_undo(self.engine, found, is_measured),
        )


def findings_for(found: Sequence[TableChange]) -> Object:
    """What rules on `sql` are told of the undo of these changes."""
    kinds = {"delete": "added", "update": "updated", "insert": "deleted"}
    return {
        "kinds": [kind for kind, done in kinds.items() if any(getattr(each, done) for each in found)],
        "relations": relations((each.table, each.table.path[-1:]) for each in found),
    }
