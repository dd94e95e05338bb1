"""Narrow rules for the statements that sqlglot does not parse: SHOW, PRAGMA, SET and the like."""

import re

from sayso.policy.sql import vocabulary
from sayso.policy.sql.lexer import Token, key_at
from sayso.policy.sql.results import Dialect, Effect, NotUnderstood, Statement
from sayso.policy.sql.vocabulary import words
from sayso.policy.sql.wording import names

_OPAQUE = words("""
    analyze attach call checkpoint cluster comment copy deallocate declare detach discard do execute fetch
    flush handler kill listen load lock notify optimize pragma prepare refresh reindex rename repair reset
    set show unlock use vacuum
""")
_NAME = r"\S+(?: \. \S+)?"
_TRANSACTION = re.compile(
    r"(?:begin|start transaction|commit|end|rollback|abort)"
    r"(?: (?:work|transaction|deferred|immediate|exclusive|isolation|level|serializable|repeatable|read"
    r"|committed|uncommitted|only|write|,))*"
    r"|(?:savepoint|(?:release|rollback(?: work| transaction)? to)(?: savepoint)?) \S+"
)
_SET = re.compile(
    rf"set (?:session |local |global )?(?:(?!password){_NAME} (?:=|to)|time zone|names) (?:- )?\S+(?: , \S+)*"
)
_LOCK = re.compile(r"lock tables? (?:\S+ \. )?(?P<table>\S+)(?: in(?: [a-z]+){1,3} mode| read| write)?")
_ANALYZE = re.compile(
    r"analy[sz]e(?: verbose| table)?(?: (?:\S+ \. )?(?P<table>[^\s(]+)(?: \((?: \w+| ,)+ \))?)?"
)
_COMMENT = re.compile(
    r"comment on (?:(?:table|view|index) (?:\S+ \. )?(?P<table>\S+)|column (?:\S+ \. )?(?P<owner>\S+) \. \S+)"
    r" is (?:<string>|null)"
)
_POSTGRES_SHOW = re.compile(rf"show (?:{_NAME}|time zone|transaction isolation level|session authorization)")
_MYSQL_FILTER = r"(?: (?:from|in) \S+)?(?: like <string>| where \S+ (?:=|like) \S+)?"
_MYSQL_SHOW = re.compile(
    r"show (?:full |global |session )?(?:databases|schemas|tables|table status|variables|status|processlist"
    r"|warnings|errors|grants|engines|triggers|events|collation|character set|(?:procedure|function) status"
    r"|(?:(?:columns|fields|index|indexes|keys) (?:from|in)|create (?:table|view)) (?:\S+ \. )?(?P<table>\S+))"
    + _MYSQL_FILTER
)
_DESCRIBE = re.compile(r"(?:describe|desc) (?:\S+ \. )?(?P<table>\S+)")
_PRAGMA = re.compile(r"pragma (?:\S+ \. )?(?P<name>\w+)(?: \( (?P<table>\S+) \)| = (?P<value>(?:- )?\S+))?")
_EXPLAIN_OPTIONS = re.compile(
    r"(?:explain|describe|desc)(?: query plan| analy[sz]e| verbose| extended| format = \w+"
    r"| \((?: (?:analy[sz]e|verbose|costs|settings|generic_plan|buffers|wal|timing|summary|memory|format"
    r"|text|json|xml|yaml|true|false|on|off|<number>|,))+ \))*(?= )"
)


def _outline(tokens: list[Token]) -> str:
    """The tokens as words with one space between them, for the patterns above."""
    return " ".join(token.key or f"<{token.kind}>" for token in tokens)


def explained(tokens: list[Token]) -> tuple[list[Token], bool] | None:
    """The statement under an EXPLAIN, and whether it is run as well."""
    if tokens[0].key not in ("explain", "describe", "desc"):
        return None
    outline = _outline(tokens)
    match = _EXPLAIN_OPTIONS.match(outline)
    if match is None or _DESCRIBE.fullmatch(outline):
        return None
    return tokens[match.group().count(" ") + 1 :], "analy" in match.group()


def understand(tokens: list[Token], dialect: Dialect) -> Statement:
    outline = _outline(tokens)
    if _TRANSACTION.fullmatch(outline):
        return Statement((Effect("transaction", "starts, ends or marks a transaction"),))
    if _SET.fullmatch(outline):
        return Statement((Effect("set", "changes a setting"),))
    if match := _LOCK.fullmatch(outline):
        tables = _table(tokens, match)
        return Statement((Effect("lock", f"locks the table {names(tables)}"),), tables)
    if match := _ANALYZE.fullmatch(outline):
        return Statement((Effect("analyze", "gathers statistics for the planner"),), _table(tokens, match))
    if match := _COMMENT.fullmatch(outline):
        tables = _table(tokens, match, "table" if match["table"] else "owner")
        return Statement((Effect("comment", f"sets a comment in {names(tables)}", tables),), tables)
    if dialect == "postgres" and _POSTGRES_SHOW.fullmatch(outline):
        return Statement((Effect("show", "shows a setting", is_read=True),))
    if dialect == "mysql" and (match := _MYSQL_SHOW.fullmatch(outline) or _DESCRIBE.fullmatch(outline)):
        effect = Effect("show", "shows the catalogue or the server's state", is_read=True)
        return Statement((effect,), _table(tokens, match))
    if dialect == "sqlite" and (match := _PRAGMA.fullmatch(outline)):
        return _pragma(tokens, match)
    if key_at(tokens, 0) in _OPAQUE:
        raise NotUnderstood(f"Sayso cannot tell what this {tokens[0].key.upper()} statement does.")
    raise NotUnderstood("The SQL has a statement that Sayso does not know.")


def _pragma(tokens: list[Token], match: re.Match[str]) -> Statement:
    name = match["name"]
    is_bare = not (match["table"] or match["value"])
    if (name in vocabulary.READING_PRAGMAS and not match["value"]) or (
        name in vocabulary.SETTING_PRAGMAS and is_bare
    ):
        tables = _table(tokens, match) if name in vocabulary.PRAGMAS_ON_A_TABLE else ()
        return Statement((Effect("pragma", f"reads the pragma {name}", is_read=True),), tables)
    return Statement((Effect("pragma", f"runs the pragma {names([name])}, which may change the database"),))


def _table(tokens: list[Token], match: re.Match[str], group: str = "table") -> tuple[str, ...]:
    if not match[group]:
        return ()
    token = tokens[match.string.count(" ", 0, match.start(group))]
    return () if token.kind == "number" else (token.text.lower(),)
