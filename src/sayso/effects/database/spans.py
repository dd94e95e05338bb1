"""Runs of a statement's tokens. SQL is cut from these, so every expression reaches the engine as it was written."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from sayso.effects.plans import NoPreview
from sayso.policy.sql import lexer
from sayso.policy.sql.results import Dialect

UNUSUAL = "The statement has a form that Sayso does not preview."
TOO_LARGE = "The SQL is too large for a preview."

_MOST_REPEATED = 1_000_000  # tokens
_OF_BLOCKS = frozenset({"if", "loop", "while", "repeat", "for", "begin", "case", "end"})
_BODIED = ("trigger", "function", "procedure", "event")


class Piece(NamedTuple):
    """A token with its spelling."""

    token: lexer.Token
    source: str
    keyword: str  # the token's key, unless it follows a dot and so is a name
    depth: int  # a bracket counts as outside of itself

    @property
    def name(self) -> str:
        return self.token.text.lower() if self.token.kind in ("word", "quoted") else ""

    def identifier(self, dialect: Dialect) -> str:
        """As the catalogue has it."""
        is_folded = dialect == "postgres" and self.token.kind == "word"
        return self.token.text.encode().lower().decode() if is_folded else self.token.text


Span = list[Piece]


def pieces(scanned: Iterable[tuple[lexer.Token, str]]) -> Iterator[Piece]:
    depth, previous = 0, ""
    for token, source in scanned:
        key = keyword = token.key
        if key:
            depth -= key in (")", "]")
            if previous == "." and token.kind == "word":
                keyword = ""
            elif key == "from" and previous == "distinct":  # IS DISTINCT FROM starts no clause
                keyword = "distinct from"
        yield tuple.__new__(Piece, (token, source, keyword, depth))  # quicker than its own constructor
        depth += key in ("(", "[")
        previous = key


def statements(whole: Iterable[Piece]) -> list[Span]:
    """The semicolons in the BEGIN ... END of a trigger or a routine end no statement."""
    found: list[Span] = [[]]
    blocks = 0
    for piece in whole:
        current = found[-1]
        if piece.keyword == ";" and piece.depth == 0 and blocks <= 0:
            found.append([])
            blocks = 0
            continue
        current.append(piece)
        if piece.keyword not in _OF_BLOCKS:
            continue
        follows_end = keyword(current, len(current) - 2) == "end"
        if follows_end and piece.keyword in ("if", "loop", "while", "repeat", "for"):
            blocks += _has_a_body(current)
        elif piece.keyword in ("begin", "case", "end") and _has_a_body(current):
            blocks += -1 if piece.keyword == "end" else not follows_end
    return [span for span in found if span]


def _has_a_body(span: Span) -> bool:
    first = [piece.keyword for piece in span[:12]]
    kind = next((word for word in first if word in (*_BODIED, "table", "view", "index")), "")
    return first[0] == "create" and kind in _BODIED


def is_transaction_mark(span: Span) -> bool:
    """A BEGIN or a COMMIT. Between them, statements do what they would in one transaction."""
    words = [piece.keyword for piece in span]
    if words[0] in ("commit", "end"):
        return set(words[1:]) <= {"work", "transaction"}
    return words[:2] == ["start", "transaction"] or (words[0] == "begin" and "atomic" not in words)


def sql(span: Span) -> str:
    """The text as written, without comments, which could swallow what is appended."""
    if not span:
        raise NoPreview(UNUSUAL)
    return "".join([" " * piece.token.follows_gap + piece.source for piece in span]).lstrip(" ")


def check_repeats(times: int, tokens: int) -> None:
    """For a part of the statement that is looked at, or written out, again for each column."""
    if times * tokens > _MOST_REPEATED:
        raise NoPreview(TOO_LARGE)


def keyword(span: Span, at: int) -> str:
    return span[at].keyword if 0 <= at < len(span) else ""


def names(span: Span) -> list[tuple[int, Piece]]:
    """Its words and quoted names, each with its index. Large SQL is mostly values."""
    return [(at, piece) for at, piece in enumerate(span) if piece.token.kind in ("word", "quoted")]


def find(span: Span, *keywords: str) -> int:
    """The index of the first of these outside any brackets, or else the length."""
    for at, piece in enumerate(span):
        if piece.keyword in keywords and piece.depth == span[0].depth:
            return at
    return len(span)


def has(span: Span, word: str) -> bool:
    return find(span, word) < len(span)


def cut(span: Span, word: str) -> tuple[Span, Span]:
    """What is before the keyword and what is after it."""
    at = find(span, word)
    if at == len(span) - 1 >= 0:
        raise NoPreview(UNUSUAL)
    return span[:at], span[at + 1 :]


def split(span: Span) -> list[Span]:
    items: list[Span] = [[]]
    for piece in span:
        if piece.keyword == "," and piece.depth == span[0].depth:
            items.append([])
        else:
            items[-1].append(piece)
    return items


def without(span: Span, *prefix: str) -> Span:
    return span[len(prefix) :] if tuple(piece.keyword for piece in span[: len(prefix)]) == prefix else span


def is_bracketed(span: Span) -> bool:
    return keyword(span, 0) == "(" and find(span, ")") == len(span) - 1


def end_of_bracket(span: Span, at: int) -> int:
    """The index of the bracket that closes this one, or else the length."""
    found = (
        each
        for each in range(at + 1, len(span))
        if span[each].keyword == ")" and span[each].depth == span[at].depth
    )
    return next(found, len(span))


def is_query(span: Span) -> bool:
    return keyword(span, 0) in ("select", "with", "values", "table")


def path_at_start(span: Span) -> tuple[Span, Span]:
    """A name with its schema, dots included, and what follows it."""
    end = 1
    while keyword(span, end) == ".":
        end += 2
    if len(span) < end or not all(piece.name for piece in span[:end:2]):
        raise NoPreview(UNUSUAL)
    return span[:end], span[end:]


def columns(bracketed: Span) -> Span:
    items = split(bracketed[1:-1])
    if not all(len(item) == 1 and item[0].name for item in items):
        raise NoPreview(UNUSUAL)
    return [item[0] for item in items]


def argument_count(span: Span, at: int, most: int) -> int:
    """Of the function call at that index. It counts no further than it must to tell whether there are `most`."""
    depth, commas = span[at + 1].depth, 0
    for position in range(at + 2, len(span)):
        piece = span[position]
        if piece.keyword == ")" and piece.depth == depth:
            return 0 if position == at + 2 else commas + 1
        commas += piece.keyword == "," and piece.depth == depth + 1
        if commas + 1 >= most:
            break
    return commas + (len(span) > at + 2)


def quoted(name: str, dialect: Dialect) -> str:
    mark = "`" if dialect == "mysql" else '"'
    return mark + name.replace(mark, mark * 2) + mark
