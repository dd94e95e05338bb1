"""The one transaction of a write: foresee, run, measure, and commit only what was approved."""

import time
from collections.abc import Callable
from contextlib import closing
from typing import NamedTuple

from sayso.core import limits
from sayso.core.errors import InvalidInput, SaysoError
from sayso.core.jsontext import Object
from sayso.database import kept, undo
from sayso.database.engine import Cause, Engine, EngineError, Heavy
from sayso.database.report import Report
from sayso.database.work import Work

_ASKING_PAUSE = 0.2


class Prepared(NamedTuple):
    """What the service must have stored before anything is committed."""

    ticket: str | None = None
    rows: str | None = None
    findings: Object | None = None


class Declined(Exception):
    """Nothing was changed. It holds what the service should know instead."""


class OutcomeUnknown(SaysoError):
    pass


def preview(work: Work) -> Object:
    with work.engine.transaction(writes=False):
        return _described(work, work.foresee())


def rehearse(work: Work) -> Object:
    with work.engine.transaction(writes=not work.runs_alone):
        report = work.foresee()
        if work.is_irreversible or report.conflicts:
            return _described(work, report)
        findings = work.findings()
        _settle_in(work)
        _, report = _run_and_measure(work)
        return {**report.as_json(work.engine, work.masks), "findings": findings}


def write(work: Work, prepare: Callable[[Prepared], None], reconnect: Callable[[], Engine]) -> Object:
    """`prepare` raises if the request is no longer wanted. `reconnect` raises once nobody waits for an answer."""
    engine, approved = work.engine, work.directions.get("approved")
    with engine.transaction(
        writes=not work.runs_alone, locked=() if work.runs_alone else work.tables_to_lock()
    ):
        report = work.foresee()
        if report.reveals not in (None, (approved or {}).get("reveals")):  # The mask is newer than the card.
            raise Declined(_described(work, report))
        # What cannot be rolled back can only be compared beforehand.
        if (work.is_irreversible or report.conflicts) and not report.is_within(approved):
            raise Declined(_described(work, report))
        _settle_in(work)
        if not work.is_irreversible:
            return _run_guarded(work, approved, prepare, reconnect)
        prepare(Prepared())
        if not work.runs_alone:
            return _run_unguarded(work)
    return _run_unguarded(work)


def _settle_in(work: Work) -> None:
    """The last moment at which the call can move to another process."""
    if work.engine.can_move and work.is_open_ended:
        raise Heavy
    work.engine.stay()


def _described(work: Work, report: Report) -> Object:
    return {**report.as_json(work.engine, work.masks), "findings": work.findings()}


def _run_and_measure(work: Work) -> tuple[Object, Report]:
    capture = work.capture()
    result = work.run()
    return result, work.measured(capture.finish())


def _run_guarded(
    work: Work, approved: Object | None, prepare: Callable[[Prepared], None], reconnect: Callable[[], Engine]
) -> Object:
    engine = work.engine
    result, report = _run_and_measure(work)
    rows = None if report.no_undo else kept.pack(report.changes)
    if rows is None:
        report.no_undo = report.no_undo or "Its rows are too large to keep."
    if not report.is_within(approved):
        raise Declined({**report.as_json(engine, work.masks), "findings": None})
    engine.end_statements()
    ticket = engine.ticket()
    prepare(Prepared(ticket, rows, undo.findings_for(report.changes) if rows else None))
    try:
        engine.commit()
    except EngineError as error:
        if error.cause is not Cause.LOST:
            raise
        if ticket is None:
            raise OutcomeUnknown(f"{error} That was during the commit.") from None
        if not _await_outcome(ticket, reconnect):
            raise InvalidInput(
                f"{error} PostgreSQL has since confirmed that nothing was committed."
            ) from None
    return {**result, "changed": report.counts(), "can_be_undone": rows is not None}


def _run_unguarded(work: Work) -> Object:
    try:
        result = work.run()
        if not work.runs_alone:
            work.engine.end_statements()
            work.engine.commit()
    except EngineError as error:
        if error.cause is Cause.LOST:
            raise OutcomeUnknown(f"{error} It ran outside a transaction.") from None
        rest = " It ran outside a transaction, so a part of it may have been done."
        raise EngineError(Cause.DATA, f"{error}{rest}", f"{error.plain}{rest}") from None
    return {**result, "can_be_undone": False}


def _await_outcome(ticket: str, reconnect: Callable[[], Engine]) -> bool:
    pause = _ASKING_PAUSE
    while True:
        try:
            with closing(reconnect()) as engine, engine.transaction(writes=False):
                if (answer := engine.has_committed(ticket)) is not None:
                    return answer
        except EngineError:
            pass
        time.sleep(pause)
        pause = min(2 * pause, limits.RECONNECT_GRACE)
