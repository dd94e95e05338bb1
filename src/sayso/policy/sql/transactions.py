"""Whether SQL text ends inside a transaction. It needs only the first words of each statement."""

import re
from collections.abc import Iterator

from sayso.policy.sql import lexer
from sayso.policy.sql.analysis import SIZE_LIMIT
from sayso.policy.sql.results import Dialect, NotUnderstood

_OPENS = re.compile(
    r"begin(?: (?:work|tran|transaction|deferred|immediate|exclusive|isolation|read|deferrable|not deferrable)\b.*)?"
    r"|start transaction\b.*|xa (?:start|begin)\b.*|(?:commit|end|rollback|abort)\b.* and chain"
)
_CLOSES = re.compile(
    r"(?:commit|end|rollback|abort)(?: work| tran(?:saction)?(?: (?!to$)\S+)?)?(?: and no chain)?(?: no)?(?: release)?"
    r"|xa (?:commit|rollback)\b.*|prepare transaction\b.*"
)
_AUTOCOMMIT = re.compile(r"set\b.*\bautocommit (?:= |to )?(\w+).*")
_SAVEPOINT = re.compile(r"(savepoint|release(?: savepoint)?) (\S+)")
_HAS_A_BODY = re.compile(
    r"create(?: (?!table |view |index )\S+){,12}? (?:trigger|function|procedure|event) |begin not atomic\b"
)
_BEGINS_A_BLOCK = re.compile(r"\bbegin\b")
_ENDS_A_BLOCK = re.compile(r"end(?: (?!if|loop|while|repeat|case|for)\S+)?")
_MAY_OPEN = re.compile(r"begin|transaction|savepoint|autocommit|chain|\bxa\b", re.IGNORECASE)
# For text that the lexer does not take. Only where statements start matters, so a guess at its quotes will do.
_COMMENT = r"--[^\n]*|/\*.*?(?:\*/|\Z)"
_QUOTED_OR_COMMENT = {
    "mysql": rf"""'(?>[^'\\]|\\.)*+'?|"(?>[^"\\]|\\.)*+"?|#[^\n]*|{_COMMENT}""",
    "postgres": rf"""\be'(?>[^'\\]|\\.|'')*+'?|'[^']*+'?|"[^"]*+"?|{_COMMENT}|(\$\w{{,64}}\$).*?(?:\1|\Z)""",
    "sqlite": rf"""'[^']*+'?|"[^"]*+"?|{_COMMENT}""",
}
_OUTLINE_CHARS = 300


def leaves_open(text: str, dialect: Dialect) -> bool:
    if not _MAY_OPEN.search(text):
        return False
    is_open, commits_by_itself, outermost_savepoint = False, True, None
    for statement in _outside_bodies(_outlines(text, dialect)):
        statement = statement[:_OUTLINE_CHARS]
        if _OPENS.fullmatch(statement):
            is_open = True
        elif _CLOSES.fullmatch(statement):
            is_open, outermost_savepoint = False, None
        elif dialect == "mysql" and (setting := _AUTOCOMMIT.fullmatch(statement)):
            commits_by_itself = setting[1] not in ("0", "off", "false")
        elif dialect == "sqlite" and (point := _SAVEPOINT.fullmatch(statement)):
            # Outside a transaction, SQLite's SAVEPOINT starts one.
            if point[1] == "savepoint" and not is_open:
                is_open, outermost_savepoint = True, point[2]
            elif point[1] != "savepoint" and point[2] == outermost_savepoint:
                is_open, outermost_savepoint = False, None
    return is_open or not commits_by_itself


def _outlines(text: str, dialect: Dialect) -> Iterator[str]:
    """Each statement in lower case, with one space between tokens and nothing of its strings."""
    try:
        if len(text) > SIZE_LIMIT:
            raise NotUnderstood
        statements = lexer.statements(text, dialect)
    except NotUnderstood:
        bare = re.sub(_QUOTED_OR_COMMENT[dialect], " ", text.lower(), flags=re.DOTALL)
        return (" ".join(each[0].replace("=", " = ").split()) for each in re.finditer("[^;]+", bare))
    return (
        " ".join("_" if token.kind == "string" else token.text.lower() for token in tokens)
        for tokens in statements
    )


def _outside_bodies(statements: Iterator[str]) -> Iterator[str]:
    """The semicolons in a trigger's or a routine's BEGIN ... END part statements that do not run now."""
    depth = 0
    for statement in statements:
        if depth and _ENDS_A_BLOCK.fullmatch(statement):
            depth -= 1
        elif depth or _HAS_A_BODY.match(statement):
            depth += len(_BEGINS_A_BLOCK.findall(statement))
            depth -= statement.endswith("begin end")
        else:
            yield statement
