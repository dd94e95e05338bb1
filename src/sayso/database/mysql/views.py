"""The stored functions that a statement reaches through views."""

from collections.abc import Callable, Iterator, Sequence, Set
from itertools import takewhile

from sayso.database.engine import UNSEEN_CODE, Engine, marker
from sayso.database.mysql.catalogue import SYSTEM_SCHEMAS, opaque_functions
from sayso.database.mysql.grants import Grants
from sayso.database.tables import Path
from sayso.effects.database import spans
from sayso.effects.database.spans import Span
from sayso.policy.sql import lexer
from sayso.policy.sql.results import NotUnderstood

_ONLY_READS = f"""
SELECT 1 FROM information_schema.routines WHERE routine_schema = {marker(0)} AND routine_name = {marker(1)}
    AND routine_type = 'FUNCTION' AND sql_data_access IN ('NO SQL', 'READS SQL DATA')
"""


def functions_behind(
    engine: Engine, statements: Sequence[Span], harmless: Set[str], grants: Callable[[], Grants]
) -> dict[str, str]:
    """One for each view that has any. What this user may not see can call anything."""

    def reached(view: Path, text: str, visited: set[Path]) -> Iterator[str]:
        if view in visited or view[1].lower() in harmless:
            return
        visited.add(view)
        try:
            span = list(spans.pieces(lexer.scan(text, "mysql", knows_settings=True)))
        except NotUnderstood:
            span = []
        if not span:
            yield UNSEEN_CODE
        named, tables, unknown = set(), set(), opaque_functions([span], harmless)
        for at, path in _paths(span, view[0]):
            is_qualified = spans.keyword(span, at - 1) == "."
            is_call = spans.keyword(span, at + 1) == "("
            if is_call and (is_qualified or span[at].token.kind == "quoted" or span[at].name in unknown):
                if path[1].lower() not in harmless and not engine.fetch(_ONLY_READS, *path):
                    yield path[1].lower()
            elif is_qualified:  # The server writes each table with its database.
                named.add(path)
                tables |= {path} if _is_a_source(span, at - 2) else set()
        for inner in _views(engine, named).items():
            yield from reached(*inner, visited)
        # The catalogue does not list a view on which this user has no privilege.
        if any(path[0] not in SYSTEM_SCHEMAS and not grants().on(*path) for path in tables):
            yield UNSEEN_CODE

    database = engine.address.database
    named = {path for span in statements for _, path in _paths(span, database)}
    named |= {(database, name) for _, name in named}  # `FROM .name` has no database.
    return {
        view[1].lower(): function
        for view, text in _views(engine, named).items()
        if (function := next(reached(view, text, set()), None))
    }


def _paths(span: Span, database: str) -> Iterator[tuple[int, Path]]:
    """Each name, as the table or function that it could be."""
    for at, piece in enumerate(span):
        if piece.name:
            is_qualified = (
                spans.keyword(span, at - 1) == "." and at > 1 and span[at - 2].token.kind != "symbol"
            )
            yield at, (span[at - 2].token.text if is_qualified else database, piece.token.text)


def _is_a_source(span: Span, at: int) -> bool:
    while spans.keyword(span, at - 1) == "(":
        at -= 1
    if spans.keyword(span, at - 1) != "from":
        return spans.keyword(span, at - 1) in ("join", "straight_join")
    # EXTRACT and TRIM have a FROM too.
    clause = takewhile(lambda piece: piece.depth >= span[at - 1].depth, reversed(span[:at]))
    return any(piece.keyword == "select" and piece.depth == span[at - 1].depth for piece in clause)


def _views(engine: Engine, paths: Set[Path]) -> dict[Path, str]:
    """Their texts, which are empty for a user without SHOW VIEW."""
    # No table has a name beyond three bytes a character, and the catalogue refuses to compare one.
    paths = {
        path for path in paths if path[0].lower() not in SYSTEM_SCHEMAS and max("".join(path)) <= "\uffff"
    }
    if not paths:
        return {}
    schemas, names = (sorted({path[at] for path in paths}) for at in (0, 1))
    markers = [marker(number) for number in range(len(schemas) + len(names))]
    among = (
        f"table_schema IN ({', '.join(markers[: len(schemas)])}) "
        f"AND table_name IN ({', '.join(markers[len(schemas) :])})"
    )
    # The list of views has long texts, and takes twice as long even when it is empty.
    any_view = f"SELECT 1 FROM information_schema.tables WHERE {among} AND table_type = 'VIEW'"
    if not engine.fetch(any_view, *schemas, *names):
        return {}
    texts = f"SELECT table_schema, table_name, view_definition FROM information_schema.views WHERE {among}"
    found = engine.fetch(texts, *schemas, *names)
    wanted = {(schema.lower(), name.lower()) for schema, name in paths}
    return {
        (schema, name): text or "" for schema, name, text in found if (schema.lower(), name.lower()) in wanted
    }
