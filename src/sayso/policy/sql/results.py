"""The types that the analysis of SQL returns."""

from typing import Literal, NamedTuple

Dialect = Literal["postgres", "mysql", "sqlite"]


class Facts(NamedTuple):
    """What rules may ask about the text. They may overstate what it does, and never understate it."""

    kinds: tuple[str, ...]
    tables: tuple[str, ...]
    written_tables: tuple[str, ...]
    lacks_where: bool
    functions: tuple[str, ...]  # those not known to be harmless


class Analysis(NamedTuple):
    is_read: bool
    reason: str  # is logged for good, so it holds no literal
    facts: Facts | None  # None unless all of the text is understood
    summary: tuple[str, ...]
    paths: tuple[tuple[str, ...], ...] = ()  # of the tables, as spelled: with a schema only if they have one


class Effect(NamedTuple):
    """One thing that a statement does."""

    kind: str
    phrase: str  # completes "It ...", or is empty where another effect's phrase covers this one
    written_tables: tuple[str, ...] = ()
    lacks_where: bool = False
    is_read: bool = False
    has_empty_where: bool = False  # as in `WHERE 1 = 1`


class Statement(NamedTuple):
    effects: tuple[Effect, ...]
    tables: tuple[str, ...] = ()
    functions: tuple[str, ...] = ()
    paths: tuple[tuple[str, ...], ...] = ()


class NotUnderstood(Exception):
    """The message is shown and logged: it never quotes the text."""
