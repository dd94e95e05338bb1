"""A call's SQL as statements, each with what Sayso can tell of it from the text."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple

from sayso.core import limits
from sayso.core.errors import InvalidInput
from sayso.core.jsontext import Object
from sayso.core.lazy import cached_property
from sayso.database import values
from sayso.database.engine import marker
from sayso.effects.database import spans, writes
from sayso.effects.database.spans import Piece, Span
from sayso.policy.sql import lexer
from sayso.policy.sql.results import Dialect, NotUnderstood
from sayso.policy.sql.vocabulary import words

_QUERIES = words("( select values table explain describe desc show")
_WRITING_WORDS = words("insert update delete merge into")
_DEFINITIONS = words("create alter drop truncate rename comment grant revoke")
_ONE_TRANSACTION = (
    "Each call is one transaction, which Sayso begins and ends. Leave out ROLLBACK, savepoints and autocommit. "
    "To see what a write would do, send it: a person is shown its effect before it runs."
)
_CONTROLS_TRANSACTION = re.compile(
    r"(rollback|abort|savepoint|release|xa|commit|end|prepare transaction)\b|set\b.*\b(transaction|autocommit)\b"
)
_REFUSED: dict[Dialect, list[tuple[str, str]]] = {
    "postgres": [
        (r"copy\b.* (stdin|stdout)\b", "COPY cannot use the connection here. Use SELECT or INSERT."),
    ],
    "mysql": [(r"(un)?lock\b", "LOCK TABLES would end the transaction. Use SELECT ... FOR UPDATE.")],
    "sqlite": [
        (r"(at|de)tach\b", "Each `sayso db` has one database, so ATTACH is refused."),
        (r"pragma\b.* foreign_keys [=(]", "Foreign keys are always enforced here. Leave out that PRAGMA."),
    ],
}
_ALONE: dict[Dialect, re.Pattern[str]] = {
    "postgres": re.compile(
        r"vacuum\b|(create( unique)? index|drop index|reindex|alter table)\b.*\bconcurrently\b|alter system\b"
        r"|(create|drop) (database|tablespace|subscription)\b|reindex (database|system|schema)\b|cluster$"
    ),
    "mysql": re.compile(
        r"(create|drop)\b(?! temporary)|(alter|truncate|rename|grant|revoke|optimize|repair|check|flush"
        r"|analyze (tables?|local|no_write_to_binlog)|reset|install|uninstall|set password|set global)\b"
    ),
    "sqlite": re.compile(r"vacuum\b|pragma\b.* (journal_mode [=(]|wal_checkpoint)"),
}


class Kind(Enum):
    QUERY = auto()
    ROWS = auto()
    """INSERT, UPDATE or DELETE."""
    SCHEMA = auto()
    OTHER = auto()


@dataclass(frozen=True, eq=False)
class Statement:
    sql: str
    """As written, with a marker for each parameter."""
    span: Span
    """Empty if the text could not be split into tokens. The engine then takes it only as one statement."""
    kind: Kind = Kind.OTHER
    runs_alone: bool = False
    """It cannot run in a transaction."""

    @property
    def text(self) -> str:
        return re.sub(r"\0\d+\0", "1", self.sql)

    @property
    def is_inert(self) -> bool:
        """It is no query, and yet changes no row."""
        is_plain = not (_writes(self.span) or self.names & {"for", "select", "replace"})
        return is_plain and spans.keyword(self.span, 0) in ("set", "lock", "analyze", "notify")

    @cached_property
    def shape(self) -> str:
        """The same for statements that differ only in their values, of which a script can have thousands."""
        keywords = {piece.keyword for piece in self.span}
        # A number can mean an output, and to SQLite a string can be a table.
        if self.kind not in (Kind.ROWS, Kind.QUERY) or keywords & {"by", "distinct"}:
            return self.sql
        names_tables = bool(keywords & {"from", "in"})
        parts, previous = [], ""
        for piece in self.span:
            kind = piece.token.kind
            is_text = kind == "string" and (previous == "=" or (piece.depth > 0 and not names_tables))
            is_value = is_text or kind == "number" or piece.source[0] == "\0"
            parts.append(f"\0{kind}" if is_value else " " * piece.token.follows_gap + piece.source)
            previous = piece.keyword
        return "\0\0".join(parts)

    @cached_property
    def names(self) -> set[str]:
        whole = {piece.name for piece in self.span if piece.token.kind in ("word", "quoted")}
        return set(re.findall(r"\w+", self.sql.lower())) | whole


class Script(NamedTuple):
    statements: list[Statement]
    parameters: list[Any]

    @property
    def distinct(self) -> list[Statement]:
        """One of each shape."""
        several = len(self.statements) > 1
        return list({each.shape: each for each in self.statements}.values()) if several else self.statements

    @property
    def spans(self) -> list[Span]:
        return [each.span for each in self.distinct]


def of_call(arguments: Object, dialect: Dialect) -> Script:
    text, given = arguments.get("sql"), arguments.get("parameters")
    given = [] if given is None else given
    if not isinstance(text, str) or not isinstance(given, list) or arguments.keys() - {"sql", "parameters"}:
        raise InvalidInput("Give `sql` as text and, if it has placeholders, `parameters` as a list.")
    if len(text) > limits.SQL_CHARS:
        raise InvalidInput(
            f"The SQL is longer than {limits.SQL_CHARS:,} characters. Split it, or use parameters."
        )
    if "\0" in text:
        raise InvalidInput("The SQL holds a NUL character. Pass such a value as a parameter.")
    parameters = list(map(values.of_parameter, given))
    text = text.removeprefix("\ufeff")
    try:
        scanned = _within_limits(spans.pieces(lexer.scan(text, dialect, knows_settings=True)))
        split = spans.statements(_with_markers(scanned, len(parameters), dialect))
    except NotUnderstood as error:
        # Its placeholders cannot be found, and SQLite would not tell of a table that it drops.
        if parameters or dialect == "sqlite":
            raise InvalidInput(f"{error} Write it more plainly.") from None
        return Script([Statement(text, [])], [])
    statements = [_statement(text, span, dialect) for span in split if not spans.is_transaction_mark(span)]
    if not statements:
        raise InvalidInput(
            "The SQL has no statement. Each call is one transaction, so send all of it at once."
        )
    if len(statements) > 1 and (alone := next((each for each in statements if each.runs_alone), None)):
        verb = alone.span[0].keyword.upper()
        raise InvalidInput(f"That {verb} cannot run in a transaction. Send it in a call of its own.")
    return Script(statements, parameters)


def _within_limits(whole: Iterable[Piece]) -> Iterator[Piece]:
    ended = 0
    for piece in whole:
        if ended == limits.SQL_STATEMENTS:
            raise InvalidInput(
                f"The SQL has more than {limits.SQL_STATEMENTS:,} statements. Split it, or give one INSERT many rows."
            )
        if piece.depth > limits.SQL_DEPTH:
            raise InvalidInput(
                f"The SQL's brackets are more than {limits.SQL_DEPTH:,} deep. Write it more plainly."
            )
        ended += piece.keyword == ";"
        yield piece


def _with_markers(whole: Iterable[Piece], count: int, dialect: Dialect) -> Iterator[Piece]:
    numbers: list[int] = []
    for piece in whole:
        if piece.token.kind == "parameter" and not (dialect == "mysql" and piece.source != "?"):
            if piece.source != "?" and not piece.source[1:].isdigit():
                raise InvalidInput("Parameters have no names here. Write ? or ?1, and give a list.")
            numbers.append(int(piece.source[1:9] or len(numbers) + 1) - 1)
            # With no parameters, $1 belongs to a function's body or a PREPARE.
            piece = piece._replace(source=marker(numbers[-1])) if count else piece
        yield piece
    if set(numbers) != set(range(count)) and (count or dialect != "postgres"):
        form = "$1, $2" if dialect == "postgres" else "?"
        raise InvalidInput(
            f"The SQL has {len(set(numbers))} placeholders, written as {form}, and `parameters` has {count} values."
        )


def _statement(text: str, span: Span, dialect: Dialect) -> Statement:
    outline = " ".join([piece.keyword or "_" for piece in span])
    if _CONTROLS_TRANSACTION.match(outline):
        raise InvalidInput(_ONE_TRANSACTION)
    for pattern, why in _REFUSED[dialect]:
        if re.match(pattern, outline):
            raise InvalidInput(why)
    kind = _kind_of(span)
    if dialect == "postgres" and kind is Kind.OTHER and "track_counts" in spans.sql(span).lower():
        raise InvalidInput("Sayso needs track_counts to measure a write. Leave it as it is.")
    parts, position = [], span[0].token.start
    for piece in span:
        if piece.source[0] == "\0":
            parts += [text[position : piece.token.start], piece.source]
            position = piece.token.start + len(piece.token.text)
    last = span[-1]
    parts.append(
        text[position : last.token.start + len(last.token.text if last.source[0] == "\0" else last.source)]
    )
    return Statement("".join(parts), span, kind, bool(_ALONE[dialect].match(outline)))


def _kind_of(span: Span) -> Kind:
    verb = writes.verb_of(span)
    if verb in writes.KINDS:
        return Kind.ROWS
    if verb in _DEFINITIONS:
        return Kind.SCHEMA
    if verb == "explain" and not any(piece.name in ("analyze", "analyse") for piece in span):
        return Kind.QUERY
    is_query = verb in _QUERIES or (span[0].keyword == "with" and verb != "merge")
    return Kind.QUERY if is_query and not _writes(span) else Kind.OTHER


def _writes(span: Sequence[Piece]) -> bool:
    return any(piece.keyword in _WRITING_WORDS for piece in span)
