"""Whether an expression may give something else when its statement runs than it did for the preview."""

import re
from collections.abc import Set

from sayso.effects.database import spans
from sayso.effects.database.spans import Span
from sayso.policy.sql.results import Dialect
from sayso.policy.sql.vocabulary import words

CLOCK_KEYWORDS = words("""
    current_date current_time current_timestamp localtime localtimestamp utc_date utc_time utc_timestamp
""")
_CLOCK_CALLS = words(
    "clock_timestamp curdate curtime now statement_timestamp sysdate timeofday transaction_timestamp"
)
_CHANCE_CALLS = words("""
    array_sample array_shuffle changes connection_id current_setting gen_random_bytes gen_random_uuid gen_salt
    last_insert_id last_insert_rowid pgp_pub_encrypt pgp_pub_encrypt_bytea pgp_sym_encrypt pgp_sym_encrypt_bytea
    rand random random_bytes random_normal randomblob total_changes uuid uuid_generate_v1 uuid_generate_v1mc
    uuid_generate_v4 uuid_short uuidv4 uuidv7
""")
# With fewer arguments than this, these take the present time for the one that is missing.
_STABLE_FROM: dict[Dialect, dict[str, int]] = {
    "postgres": {"age": 2},
    "mysql": {"unix_timestamp": 1},
    "sqlite": {"date": 1, "time": 1, "datetime": 1, "julianday": 1, "unixepoch": 1, "strftime": 2},
}
_CLOCK_STRINGS: dict[Dialect, re.Pattern[str]] = {
    "postgres": re.compile(
        r"\W*([0-9:. ]*)(now|today|tomorrow|yesterday)([\s,t]+[0-9].*|\W*)", re.IGNORECASE
    ),
    "mysql": re.compile(r"(?!)"),
    "sqlite": re.compile("now|subsec|subsecond", re.IGNORECASE),
}


def uses_chance(span: Span) -> bool:
    """Or the connection."""
    return any(
        piece.keyword == "tablesample"
        or (
            spans.keyword(span, at + 1) == "("
            and (piece.name in _CHANCE_CALLS or piece.name.startswith("pg_"))
        )
        for at, piece in spans.names(span)
    )


def uses_clock(span: Span, dialect: Dialect) -> bool:
    for at, piece in enumerate(span):
        if piece.token.kind in ("number", "symbol"):
            continue
        if piece.keyword in CLOCK_KEYWORDS:
            return True
        if piece.name and spans.keyword(span, at + 1) == "(":
            needed = _STABLE_FROM[dialect].get(piece.name, 0)
            if piece.name in _CLOCK_CALLS or (needed and spans.argument_count(span, at, needed) < needed):
                return True
        # SQLite takes "now" for a string when no column has that name. Outside a call it is only a word.
        is_string = piece.token.kind == "string" or (piece.token.kind == "quoted" and dialect == "sqlite")
        may_be_a_time = is_string and (dialect != "sqlite" or len(span) > 1)
        if may_be_a_time and _CLOCK_STRINGS[dialect].fullmatch(piece.token.text):
            return True
    return False


def calls_any(span: Span, functions: Set[str]) -> bool:
    """PostgreSQL also reads `row.f` as a call."""
    return bool(functions) and any(
        piece.name in functions and (spans.keyword(span, at + 1) == "(" or spans.keyword(span, at - 1) == ".")
        for at, piece in spans.names(span)
    )


def reads(table: str, span: Span) -> bool:
    """Whether a subquery may name this table."""
    for at, piece in enumerate(span):
        is_name = piece.token.text.lower() == table.lower()  # in SQLite a string can name a table too
        is_placed = spans.keyword(span, at - 1) in ("from", "join", "in", ",", ".", "(")
        follows_in = any(each.keyword == "in" for each in span[max(at - 3, 0) : at])  # `x IN main.t`
        if is_name and is_placed and (piece.depth > 0 or follows_in) and spans.keyword(span, at + 1) != ".":
            return True
    return False
