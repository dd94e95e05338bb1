"""One call of a tool, as the service's directions have it."""

from collections.abc import Callable

from sayso.core import jsontext
from sayso.core.database import DECLINED, TOOL, UNDO, Directions
from sayso.core.errors import InvalidInput, SaysoError
from sayso.core.jsontext import Object
from sayso.database import guard, results, script, tools
from sayso.database.engine import Cause, Engine, EngineError, Limits
from sayso.database.guard import Declined, OutcomeUnknown, Prepared
from sayso.database.inspection import Inspection
from sayso.database.sessions import Session
from sayso.database.undo import Undo
from sayso.database.work import Statements, Work
from sayso.mcp import envelope

_CATALOGUE = {"list_tables": tools.list_tables, "describe_table": tools.describe_table}
_TRIES = 3


class Call:
    def __init__(
        self,
        session: Session,
        params: Object,
        directions: Directions | None,
        prepare: Callable[[Prepared], None],
    ) -> None:
        self._session, self._prepare = session, prepare
        self._tool, self._arguments = params.get("name"), jsontext.object_at(params, "arguments")
        self._directions: Directions = directions or {"step": "read"}
        self._is_directed = directions is not None
        self._is_prepared = False
        self._is_unproven = self._directions.get("must_prove", False)
        self._may_quote_values = not self._directions.get("mask")

    def reply(self) -> Object:
        step = self._directions["step"]
        try:
            found = self._perform()
        except Declined as declined:
            return _declining(declined.args[0])
        except OutcomeUnknown as error:
            return lost(str(error))
        except SaysoError as error:
            if self._is_unproven:
                return _declining({})
            text = (
                error.plain if isinstance(error, EngineError) and not self._may_quote_values else str(error)
            )
            if step not in ("read", "write"):
                return {"result": _for_the_service({"error": text})}
            text += " Nothing was changed." * (step == "write" and not self._is_prepared)
            return {"result": {"content": [{"type": "text", "text": text}], "isError": True}}
        if step not in ("read", "write"):
            return {"result": _for_the_service(found)}
        return {
            "result": {
                "content": [{"type": "text", "text": jsontext.dump(found).decode()}],
                "structuredContent": found,
            }
        }

    def _engine(self) -> Engine:
        engine, given = self._session.engine(), self._directions
        engine.limits = Limits(
            given.get("statement_timeout", Limits().statement), given.get("lock_timeout", Limits().lock)
        )
        return engine

    def _perform(self) -> Object:
        if describe := _CATALOGUE.get(str(self._tool)):
            with (engine := self._engine()).transaction(writes=False):
                return describe(engine, self._arguments)
        if not self._is_directed or self._tool not in (TOOL, UNDO):
            raise InvalidInput(f"There is no such tool. The tools are {TOOL}, {', '.join(_CATALOGUE)}.")
        match self._directions["step"]:
            case "read":
                return self._read()
            case "inspect":
                return self._inspect()
            case "preview":
                return guard.preview(self._work())
            case "rehearse":
                return guard.rehearse(self._work())
            case "outcome":
                with (engine := self._engine()).transaction(writes=False):
                    return {"has_committed": engine.has_committed(self._directions["ticket"])}
        return self._write()

    def _script(self, engine: Engine) -> script.Script:
        found = script.of_call(self._arguments, engine.dialect)
        engine.parameters = found.parameters
        return found

    def _work(self) -> Work:
        engine = self._engine()
        if self._tool == UNDO:
            return Undo(engine, self._directions)
        return Statements(engine, self._directions, self._script(engine))

    def _inspect(self) -> Object:
        engine = self._engine()
        inspection = Inspection(engine, self._script(engine), self._directions)
        with engine.transaction(writes=False):
            findings = inspection.findings()
        inspection.check()
        return findings

    def _read(self) -> Object:
        engine = self._engine()
        found = self._script(engine)
        inspection = Inspection(engine, found, self._directions)
        if self._is_unproven and not inspection.is_query:
            raise Declined({})
        try:
            with engine.transaction(writes=False):
                if self._is_unproven and not inspection.is_read:
                    raise Declined({})
                self._is_unproven = False
                # The schema may have changed since it was judged, and the text cannot show `row.function`.
                if (
                    inspection.reveals
                    or inspection.behind
                    or found.statements[0].runs_alone  # MySQL would end the read-only transaction for it.
                    or not found.statements[0].span
                    or (engine.dialect == "postgres" and inspection.opaque)
                ):
                    raise Declined(inspection.findings())
                self._may_quote_values = not inspection.uses_masked
                return results.run(engine, found.statements, inspection.masks)
        except EngineError as error:
            if error.cause is not Cause.READ_ONLY:
                raise
        with engine.transaction(writes=False):
            objection = "The database says that this SQL writes, through a view, a function or a policy."
            raise Declined({**inspection.findings(), "is_read": False, "objection": objection})

    def _leave_to_commit(self, prepared: Prepared) -> None:
        self._prepare(prepared)
        self._is_prepared = True

    def _write(self) -> Object:
        # After a conflict it was rolled back, and the next attempt is measured against the same approval.
        for _ in range(_TRIES):
            try:
                return guard.write(self._work(), self._leave_to_commit, self._session.reconnect)
            except EngineError as error:
                if error.cause is not Cause.CONFLICT or self._is_prepared:
                    raise
        raise InvalidInput("Other sessions kept changing the same rows. Try again.")


def lost(why: str) -> Object:
    """The reply to a call of which the outcome is not known."""
    return {"error": {"code": envelope.INTERNAL_ERROR, "message": why, "data": {"sayso/delivery": "lost"}}}


def _for_the_service(found: Object) -> Object:
    return {"content": [], "structuredContent": found}


def _declining(found: Object) -> Object:
    return {"result": {**_for_the_service(found), "isError": True, "_meta": {DECLINED: True}}}
