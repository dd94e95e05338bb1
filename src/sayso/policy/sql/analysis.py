"""Judges a whole text: it is a read only if every statement in it is."""

from collections.abc import Iterable
from functools import lru_cache

from sayso.policy.sql import lexer, parser, statement, wording
from sayso.policy.sql.results import Analysis, Dialect, Facts, NotUnderstood, Statement

SIZE_LIMIT = 100_000  # characters
_MOST_SENTENCES = 10
_CACHED_TEXTS = 128


def analyse(text: str, dialect: Dialect, harmless: frozenset[str] = frozenset()) -> Analysis:
    """Never raises. `harmless` names the user's own functions, in lower case, as they will be spelled."""
    if len(text) > SIZE_LIMIT:
        return _held(f"The SQL is longer than {SIZE_LIMIT:,} characters, so it was not parsed.")
    return _analysis(text, dialect, harmless)


@lru_cache(_CACHED_TEXTS)
def _analysis(text: str, dialect: Dialect, harmless: frozenset[str]) -> Analysis:
    """Cached, since a held statement is looked at again for its preview, and for each card, vote and claim."""
    try:
        statements = [
            statement.understand(each, dialect, harmless) for each in lexer.statements(text, dialect)
        ]
    except NotUnderstood as error:
        return _held(str(error))
    except Exception:  # sqlglot raises all sorts on odd text, and its messages quote the text
        return _held(parser.UNPARSED)
    return _combined(statements) if statements else _held("The SQL has no statement.")


def _held(reason: str) -> Analysis:
    return Analysis(False, reason, None, ())


def _combined(statements: list[Statement]) -> Analysis:
    effects = [effect for each in statements for effect in each.effects]
    written = _once(table for effect in effects for table in effect.written_tables)
    facts = Facts(
        kinds=_once(effect.kind for effect in effects),
        tables=_once([*(table for each in statements for table in each.tables), *written]),
        written_tables=written,
        lacks_where=any(effect.lacks_where for effect in effects),
        functions=_once(function for each in statements for function in each.functions),
    )
    summary = [wording.sentence(each.effects) for each in statements[:_MOST_SENTENCES]]
    if len(statements) > _MOST_SENTENCES:
        summary.append(f"and {len(statements) - _MOST_SENTENCES} more")
    paths = tuple(dict.fromkeys(path for each in statements for path in each.paths))
    causes = [effect for effect in effects if not effect.is_read]
    reason = f"The SQL {wording.phrase(causes)}." if causes else "The SQL only reads."
    return Analysis(not causes, reason, facts, tuple(summary), paths)


def _once(items: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(items))
