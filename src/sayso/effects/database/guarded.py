"""Previews from `sayso db`, whose server foresees or measures the effect itself. This words its report."""

from collections.abc import Iterator
from typing import Annotated

from pydantic import Field

from sayso.core import limits, shapes, times
from sayso.core.call import Call
from sayso.core.database import Directions
from sayso.core.errors import InvalidInput
from sayso.core.jsontext import Object
from sayso.core.protocol import PreviewRead
from sayso.core.shapes import Strict
from sayso.effects.database import summary
from sayso.effects.database.summary import Counts, counted
from sayso.effects.plans import Measurement, NoPreview, Plan, Reply

_NOT_YET_KNOWN = "If it changes any row, you are shown that first. Nothing else that it does can be undone."

_Count = Annotated[int, Field(ge=0)]
_Pair = Annotated[list[str], Field(min_length=2, max_length=2)]


class _Row(Strict):
    before: dict[str, str] | None
    after: dict[str, str] | None


class _Table(Strict):
    table: str
    added: _Count
    updated: _Count
    deleted: _Count
    sample: list[_Row]


class _Conflict(Strict):
    table: str
    why: str
    rows: _Count
    sample: list[_Row]


class _Relation(Strict):
    schema_name: str = Field(alias="schema")
    name: str
    is_default: bool
    ancestors: list[_Pair]
    descendants: list[_Pair]


class _Findings(Strict):
    relations: list[_Relation] = []
    is_read: bool = False
    objection: str | None = None
    reveals: str | None = None
    error: str | None = None
    kinds: list[str] = []
    """Of an undo, which has no text."""


class _Report(Strict):
    tables: list[_Table]
    sentences: list[str]
    is_guarded: bool
    warnings: list[str]
    notes: list[str]
    doubts: list[str]
    is_measured: bool
    rows: _Count | None
    no_undo: str | None
    conflicts: list[_Conflict]
    bound: dict[str, str | bool | None]
    targets: list[str] | None
    selector: str
    places: list[str]
    findings: _Findings | None


def read(call: Call, directions: Directions) -> PreviewRead:
    return PreviewRead(tool=call.tool, arguments=call.arguments, unless=None, directions=directions)


def plan(call: Call, rehearses: bool) -> Plan:
    return Plan("sql", [read(call, {"step": "rehearse" if rehearses else "preview"})], _measure)


def checked_findings(given: object) -> Object:
    return shapes.checked(_Findings, given).model_dump(by_alias=True, exclude_defaults=True)


def _measure(reply: Reply) -> Measurement:
    if isinstance(reply.data, dict) and isinstance(error := reply.data.get("error"), str):
        raise NoPreview(error)
    try:
        report = shapes.checked(_Report, reply.data if reply.data is not None else reply.require())
    except InvalidInput:
        raise NoPreview("The server's report could not be read.") from None
    counts = [Counts(each.table, each.added, each.updated, each.deleted) for each in report.tables]
    shown: Object = {
        "summary": _summary(report, counts),
        "rows": sum(each.rows for each in counts),
        "parts": list(_parts(report)),
        "warnings": [
            *report.warnings,
            *([f"It may change more. {' '.join(report.doubts)}"] if report.doubts else ()),
        ],
        "note": " ".join(report.notes),
        "is_guarded": report.is_guarded,
        "is_measured": report.is_measured,
        "is_unsure": bool(report.doubts),
        "undo": _undo(report),
        "can_be_undone": report.no_undo is None,
    }
    if report.conflicts:
        shown |= {"has_conflicts": True, "warnings": [], "undo": "", "note": ""}
    return Measurement(
        shown,
        str(report.bound),
        {"tables": [each.name.lower() for each in counts]}
        | ({} if report.rows is None else {"rows": report.rows}),
        targets=report.targets,
        selector=report.selector,
        before=report.bound,
        places=report.places,
        findings=report.findings.model_dump(by_alias=True, exclude_defaults=True)
        if report.findings
        else None,
    )


def _summary(report: _Report, counts: list[Counts]) -> str:
    if report.conflicts:
        rows = counted(sum(each.rows for each in report.conflicts))
        return f"It cannot be undone: later work stands in the way, in {rows}."
    sentences = [*report.sentences, summary.sentence(counts, "at least" if report.doubts else "")]
    if any(sentences):
        return " ".join(filter(None, sentences))
    if report.doubts:
        return "What it changes cannot be counted beforehand."
    return "Changes no rows." if report.is_guarded else "No row is known to change."


def _parts(report: _Report) -> Iterator[Object]:
    for conflict in report.conflicts:
        sample = [row.model_dump() for row in conflict.sample]
        yield {
            "title": f"{conflict.table}: {counted(conflict.rows)} {conflict.why}",
            "rows": conflict.rows,
            "sample": sample,
        }
    for table in () if report.conflicts else report.tables:
        for kind, sides in (
            ("deleted", (False, True)),
            ("updated", (False, False)),
            ("added", (True, False)),
        ):
            if count := getattr(table, kind):
                sample = [
                    row.model_dump()
                    for row in table.sample
                    if (row.before is None, row.after is None) == sides
                ]
                yield {"title": f"{table.table}: {counted(count)} {kind}", "rows": count, "sample": sample}


def _undo(report: _Report) -> str:
    if report.no_undo:
        if report.tables or report.sentences or not report.is_guarded:
            return f"It cannot be undone. {report.no_undo}"
        return _NOT_YET_KNOWN if report.doubts else ""
    can = f"It can be undone for {times.span(limits.UNDO_WINDOW)}."
    if any(each.added for each in report.tables):
        can += " An undo does not set back a sequence or a counter."
    return (
        f"{can} Its triggers fire again in an undo, and may set a timestamp anew."
        if any("trigger" in each for each in report.doubts)
        else can
    )
