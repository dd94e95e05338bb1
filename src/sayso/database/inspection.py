"""What the catalogue says of a call before it is judged. It runs none of the call."""

import re
from collections.abc import Iterable, Iterator

from sayso.core.database import Directions
from sayso.core.jsontext import Object
from sayso.core.lazy import cached_property
from sayso.database.engine import UNSEEN_CODE, Cause, Engine, EngineError
from sayso.database.masks import Finding, Masks
from sayso.database.script import Kind, Script, Statement
from sayso.database.tables import Path, Table
from sayso.effects.database import spans
from sayso.effects.plans import NoPreview
from sayso.policy.sql import analyse

_BEFORE_A_TABLE = ("from", "join", "only", "table", ",", "(")
_MORE_THAN_COLUMNS = re.compile(r"[(@]|/\*|lock|share|nextval|next\b", re.IGNORECASE)


class Inspection:
    """For use inside a transaction. Each part is worked out only if it is needed."""

    def __init__(self, engine: Engine, script: Script, directions: Directions) -> None:
        self._engine, self._script = engine, script
        self._harmless = frozenset(directions.get("harmless", ()))
        self.masks = Masks(engine, directions.get("mask", ()))

    @cached_property
    def opaque(self) -> set[str]:
        return self._engine.opaque_functions(self._script.spans, self._harmless)

    @cached_property
    def behind(self) -> dict[str, str]:
        return self._engine.functions_behind(self._script.spans, self._harmless)

    @cached_property
    def unknown_call(self) -> str | None:
        """A function that it reaches, and that may do more than read."""
        if self.opaque:
            return min(self.opaque)
        return min((f"{function} through {name}" for name, function in self.behind.items()), default=None)

    @cached_property
    def _mask_findings(self) -> list[Finding]:
        return list(map(self.masks.of_statement, self._script.statements)) if self.masks else []

    @cached_property
    def reveals(self) -> str | None:
        if self.masks and self.unknown_call:
            return f"It calls {self.unknown_call}, which could read a masked column."
        return next(filter(None, (each.reveals for each in self._mask_findings)), None)

    @property
    def uses_masked(self) -> bool:
        return any(each.uses_masked for each in self._mask_findings) or bool(self.masks and self.unknown_call)

    @property
    def is_query(self) -> bool:
        return all(each.kind is Kind.QUERY for each in self._script.statements)

    @property
    def is_read(self) -> bool:
        """Only PostgreSQL's catalogue says what a built-in does, and SQLite has no function that does harm."""
        statements, dialect = self._script.statements, self._engine.dialect
        if not self.is_query:
            return False
        if dialect == "mysql":
            return not self.behind and all(
                _is_bare_select(each) or analyse(each.text, dialect, self._harmless).is_read
                for each in statements
            )
        if dialect == "sqlite":
            return not any("pragma" in each.sql.lower() for each in statements)
        return not self.unknown_call

    def findings(self) -> Object:
        """For the service, which judges the call by these and its text."""
        return {
            "is_read": self.is_read,
            "objection": self._objection() if self.is_query and self.unknown_call else None,
            "reveals": self.reveals,
            "relations": relations(self._named()),
        }

    def _objection(self) -> str:
        if self.opaque or set(self.behind.values()) != {UNSEEN_CODE}:
            return f"The SQL calls {self.unknown_call} (not known to be harmless)."
        return (
            f"This user cannot see which functions the view {min(self.behind)} calls. Grant it SELECT and SHOW VIEW "
            "on the database, or name the view under `harmless_functions`."
        )

    def check(self) -> None:
        """Outside the transaction, and after `findings`. Nobody should be asked about a call that cannot run."""
        first = self._script.statements[0]
        is_plain = first.kind is Kind.QUERY and first.span[0].keyword in ("select", "with")
        # A planner may call a function.
        can_explain = (first.kind is Kind.ROWS or is_plain) and not self.unknown_call
        try:
            (self._engine.check if can_explain else self._engine.check_syntax)(first.sql)
        except EngineError as error:
            if error.cause is not Cause.READ_ONLY:
                raise

    def _named(self) -> Iterator[tuple[Table, Path]]:
        for statement in self._script.distinct:
            analysis = analyse(statement.text, self._engine.dialect, self._harmless)
            for path in dict.fromkeys(analysis.paths if analysis.facts else self._possible_paths(statement)):
                if table := self._engine.table(path):
                    yield table, path

    def _possible_paths(self, statement: Statement) -> Iterator[Path]:
        span = statement.span if statement.kind is Kind.QUERY else []
        for at, piece in enumerate(span):
            if piece.name and spans.keyword(span, at - 1) in _BEFORE_A_TABLE:
                try:
                    path, _ = spans.path_at_start(span[at : at + 6])
                except NoPreview:
                    continue
                yield tuple(part.identifier(self._engine.dialect) for part in path[::2])


def _is_bare_select(query: Statement) -> bool:
    """With no call, variable, hint or lock, a read-only transaction stops all else. It spares the parser."""
    return query.span[0].keyword == "select" and not _MORE_THAN_COLUMNS.search(query.sql)


def relations(named: Iterable[tuple[Table, Path]]) -> list[Object]:
    return [
        {
            "schema": table.path[0],
            "name": table.path[1],
            "is_default": len(spelled) == 1,
            "ancestors": table.ancestors,
            "descendants": table.descendants,
        }
        for table, spelled in named
    ]
