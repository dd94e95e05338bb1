"""Previews of SQL through another party's server, from SELECTs that are cut from the text. There is no trial run."""

from collections.abc import Callable, Mapping
from contextlib import suppress

from sayso.core import display
from sayso.core.call import Call
from sayso.core.jsontext import Object
from sayso.core.protocol import PreviewRead
from sayso.effects.database import aftermath, catalogue, replies, samples, selects, summary
from sayso.effects.database.cascades import Cascade, Reach
from sayso.effects.database.samples import COVERED_ROWS, NEW, SAMPLE_ROWS
from sayso.effects.database.selects import Selects
from sayso.effects.database.summary import Counts, counted
from sayso.effects.plans import Measurement, NoPreview, Plan, Reply, preview_read
from sayso.policy import schema
from sayso.policy.rules import Policy, SqlEntry
from sayso.policy.sql import analyse
from sayso.policy.sql.findings import hidden_calls

_MOST_LISTED = 6
_FIELDS = {"insert": "added", "update": "updated", "delete": "deleted"}
_NOTHING = {"insert": "Adds 0 rows to", "update": "Updates 0 rows of", "delete": "Deletes 0 rows of"}

Listed = Mapping[str, Object | None]


def reader(policy: Policy, call: Call, entry: SqlEntry, listed: Listed) -> Callable[[str], PreviewRead]:
    """A server that has a tool for reads often refuses a SELECT on its tool for writes."""
    tool = call.tool.replace("write", "read").replace("create_table", "read_query")
    entries = policy.terms_of(call._replace(tool=tool)).sql if tool in listed else ()
    tool, argument = (tool, entries[0].argument) if entries else (call.tool, entry.argument)
    definition = listed.get(tool) if tool != call.tool else call.definition
    others = {
        name: value
        for name, value in call.arguments.items()
        if name != entry.argument and not schema.undeclared(definition, {name: value})
    }
    return lambda select: preview_read(tool, {**others, argument: select})


def plan(policy: Policy, call: Call, entry: SqlEntry, listed: Listed) -> Plan | None:
    if not isinstance(text := call.arguments.get(entry.argument), str):
        return None
    writes = selects.derive(text, entry.dialect, entry.harmless)
    analysis = analyse(text, entry.dialect, entry.harmless)
    for function in hidden_calls(analysis, call.findings or {}, text, entry.dialect, entry.harmless):
        raise NoPreview(f"A preview would run the function {function}, which may write.")
    preview = _Preview(writes, call.findings, entry)
    read = reader(policy, call, entry, listed)
    extra = writes[0].key or (writes[0].total if len(writes) == 1 else None)
    return Plan(
        "sql",
        list(map(read, preview.queries)),
        preview.measure,
        preview.confirm,
        read(extra) if extra else None,
    )


class _Preview:
    def __init__(self, writes: list[Selects], findings: Object | None, entry: SqlEntry) -> None:
        self._writes, self._dialect = writes, entry.dialect
        self._reach = Reach(writes, findings, entry.dialect)
        self._listed = [each for each in writes[:_MOST_LISTED] if each.rows]
        self._reads_catalogue = bool(findings and findings.get("is_catalogue"))
        counts = [*(each.count for each in writes), *(each.count for each in self._reach.cascades)]
        self._count = counts[0]
        if len(counts) > 1:
            self._count = "SELECT " + ", ".join(f"({each}) AS n{at or ''}" for at, each in enumerate(counts))

    @property
    def queries(self) -> list[str]:
        again = [catalogue.QUERIES[self._dialect]] * self._reads_catalogue
        return [self._count, *(each.rows or "" for each in self._listed), *again]

    def _extra(self, found: tuple[Reply, ...]) -> Reply | None:
        return found[-1] if len(found) > len(self.queries) else None

    def confirm(self, before: Object, *found: Reply) -> bool | None:
        if len(self._writes) > 1:
            return None
        return aftermath.confirm(
            self._writes[0], before, found[0], found[1] if self._listed else None, self._extra(found)
        )

    def _causes(self, found: tuple[Reply, ...]) -> list[str]:
        with suppress(NoPreview):
            if self._reads_catalogue:
                now = Reach(self._writes, catalogue.findings_in(found[len(self.queries) - 1]), self._dialect)
                if (now.causes, now.cascades) != (self._reach.causes, self._reach.cascades):
                    return ["The schema has changed since the call was made.", *now.causes]
        return self._reach.causes

    def measure(self, *found: Reply) -> Measurement:
        numbers, writes = replies.counts_in(found[0]), self._writes
        if len(numbers) != len(writes) + len(self._reach.cascades):
            raise NoPreview("The server's answer holds no count that Sayso can read.")
        listed = dict(zip(map(id, self._listed), found[1:], strict=False))
        parts = [
            _Part(write, number, listed.get(id(write)), self._extra(found) if write is writes[0] else None)
            for write, number in zip(writes, numbers, strict=False)
        ]
        causes = self._causes(found)
        doubts = list(dict.fromkeys(each.selection.doubt for each in writes if each.selection.doubt))
        hedge = "about" if doubts else "at least" if causes else ""
        shown: Object = {
            "summary": self._summary(numbers, hedge),
            "rows": sum(numbers),
            "note": " ".join(dict.fromkeys(filter(None, (each.note for each in parts)))),
            "warnings": [f"The count is not sure. {' '.join([*doubts, *causes])}"] if hedge else [],
        }
        if len(numbers) == 1:
            shown["sample"] = parts[0].sample
        else:
            shown["parts"] = [each.shown for each in parts if each.sample]
        targets = [each.targets for each in parts]
        return Measurement(
            shown,
            "\n".join(
                [
                    f"rows: {numbers[0] if len(numbers) == 1 else numbers}",
                    *(causes if self._reads_catalogue else ()),
                    *(row for each in parts for row in each.state),
                ]
            ),
            {} if hedge else {"rows": sum(numbers)},
            targets=None if None in targets else [target for each in targets for target in each or ()],
            selector=" ".join([*(each.place for each in parts), self._count]),
            before={**parts[0].before, "direct": sum(numbers[: len(writes)])},
            places=[place for each in parts for place in each.places],
        )

    def _summary(self, numbers: list[int], hedge: str) -> str:
        sentences, tables = [], dict[str, Counts]()
        subjects: list[Selects | Cascade] = [*self._writes, *self._reach.cascades]
        for each, number in zip(subjects, numbers, strict=True):
            if field := _FIELDS.get(each.kind):
                known = tables.get(each.table, Counts(each.table))
                tables[each.table] = known._replace(**{field: getattr(known, field) + number})
            else:
                verb = "Drops" if each.kind == "drop" else "Empties"
                sentences.append(f"{verb} {each.table}, which holds {f'{hedge} {counted(number)}'.strip()}.")
        first = self._writes[0]
        text = " ".join(filter(None, [*sentences, summary.sentence(list(tables.values()), hedge)]))
        return text or f"{_NOTHING[first.kind].replace('0', f'{hedge} 0'.strip())} {first.table}."


class _Part:
    """The rows of one selection."""

    def __init__(self, write: Selects, count: int, listed: Reply | None, extra: Reply | None) -> None:
        # If the rows are too many or too large to list, the preview still has the count.
        rows = replies.rows_if_any(listed) if count else []
        columns = {name.lower() for row in rows[:1] for name in row}
        assigned = sorted(name for name in columns if name.startswith(NEW))
        if unknown := [name for name in assigned if name.removeprefix(NEW) not in columns]:
            raise NoPreview(f"The table has no column {unknown[0].removeprefix(NEW)}.")
        covered = rows if count == len(rows) else []
        self.note = ""
        if write.rows and count and not covered:
            why = (
                f"it is over {COVERED_ROWS:,}"
                if count > COVERED_ROWS
                else "the server did not list every row"
            )
            self.note = f"Only the count is checked again, since {why}."
        # Of an updated row, show only the key and the columns that the statement names.
        key = {str(row.get("name")).lower() for row in replies.rows_if_any(extra)} if write.key else set()
        wanted = (key or {"id"}) | write.names if write.kind == "update" else columns
        self.sample = [samples.before_and_after(write.kind, row, wanted) for row in rows[:SAMPLE_ROWS]]
        self.shown = {
            "title": f"{write.table}: {counted(count)} {_FIELDS.get(write.kind)}",
            "rows": count,
            "sample": self.sample,
        }
        self.state = sorted(display.json_text(row, None) for row in covered)
        self.place = f"{write.kind} {write.table}"
        self.places = [self.place, *assigned]
        has_no_targets = write.selection.is_listed or (write.rows and not count)
        self.targets = [] if has_no_targets else list(map(aftermath.current_values, covered)) or None
        changing = [row for row in covered if write.kind == "delete" or samples.may_change(row)]
        self.before = {
            "count": count,
            "changing": aftermath.digests(changing) if covered else None,
            "sure": aftermath.digests(
                row for row in changing if write.kind == "delete" or samples.surely_changes(row)
            ),
            "total": aftermath.total_in(extra) if write.total else None,
        }
