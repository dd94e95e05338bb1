"""Secrets that follow their name: variables, headers, parameters, and fields of JSON, YAML, XML or SQL."""

import re
from collections.abc import Iterator

from sayso.core.redaction import values
from sayso.core.redaction.names import is_secret_name
from sayso.core.redaction.values import Span

_QUOTE = r"""(?:\\{,7}["'`])"""
_NAMED = (
    rf"(?<![\w.-])(?P<name>[\w.-]++)(?P<closed>{_QUOTE}?\]?)"
    r"(?P<sign>[ \t]*+(?:=>|:=|={1,3}|:(?!:|//))[ \t]*+|>(?=[^<>]{1,2000}</)"
    r"""|(?:(?<=(?i:password))|(?<=SECRET))(?:\s++|\s*+\()(?=[EN]?["']|\$\w{,20}\$)|(?<=["'])\s*+,\s*+(?=["']))"""
)
# name: DB_PASSWORD, and then value: ...
_PAIRED = (
    rf"(?i)(?:name|key){_QUOTE}?\s{{,9}}[:=]\s{{,9}}{_QUOTE}?(?P<name>[\w./-]{{1,200}}+){_QUOTE}?[\s,]{{1,80}}+"
    rf"{_QUOTE}?\w{{,20}}value{_QUOTE}?\s{{,9}}(?P<sign>[:=])\s{{,9}}"
)
_CODE = (
    r"(?:await |new )?[A-Za-z_][\w.]{,80}(?:\((?:[^\n]{,200}\)|(?m:$))|\[[\"'])"
    r"|(?:str|string|int|bool|bytes)\b(?![^\s,;)])"
)
_INSERT = r"(?i)\((?P<columns>[^()]{1,5000}+)\)\s*+values\s*+(?=\()"
_SQL_TOKEN = r"""'(?>[^'\\]|\\.|'')*+'?|"[^"]*+"?|[(),;]|[^\s'"(),;]++"""


def find(text: str, include_ambiguous: bool) -> Iterator[Span]:
    is_env_file = "\n" in text and not re.search(r"(?m)^(?![ \t]*+(?:#|\r?$|[\w.]++=))", text)
    done = 0
    for found in re.finditer(_NAMED, text):
        if found.end() >= done and (span := _value_of(found, include_ambiguous, is_env_file)):
            done = span[1]
            yield span
    done = 0
    for found in re.finditer(_PAIRED, text):
        start = found.end()
        is_named = is_secret_name(found["name"], values.peek(text, start))
        if start >= done and is_named and not values.is_placeholder(text, start):
            is_word = found["sign"] == "=" or values.is_quoted(text, start)
            span = (
                values.word(text, start) if is_word else _in_yaml(text, start, _indent(text, found.start()))
            )
            done = span[1]
            yield span
    yield from _inserted(text)


def _value_of(found: re.Match[str], include_ambiguous: bool, is_env_file: bool) -> Span | None:
    text, name, sign, start = found.string, found["name"], found["sign"].strip(), found.end()
    before = text[max(0, found.start() - 80) : found.start()]
    is_in_query = sign == "=" and before.endswith(("?", "&", "&amp;", "#"))
    is_variable = sign == "=" and name.isupper() and not is_in_query
    is_two_words = name.lower() == "key" and re.search(r"(?i)\b(api|access|secret|private|pragma) \Z", before)
    include_ambiguous = include_ambiguous or is_in_query or is_variable
    value = values.peek(text, start).partition("</")[0]
    if not (is_two_words or is_secret_name(name, value, include_ambiguous=include_ambiguous)):
        return None
    if values.is_placeholder(text, start):
        return None
    if sign == ">":
        return values.until("<", text, start) if before.endswith("<") else None
    if sign == ",":  # setHeader("Authorization", "..."), but not a longer list of names
        span = values.word(text, start) if re.search(r"""[(\[]\s*["']\Z""", before) else None
        return span if span and text.startswith((")", "]"), span[1] + 1) else None
    if values.is_quoted(text, start):
        # In `echo "Password: " && x` this quote opens nothing.
        is_prompt = (
            not found["closed"] and before[-1:] == text[start] and text[start + 1 : start + 2].isspace()
        )
        return None if is_prompt else values.word(text, start)
    is_spaced = found["sign"] != sign
    if is_spaced and (sign.startswith("==") or re.compile(_CODE).match(text, start)):
        return None
    if text.startswith(("[", "{"), start) and (
        is_spaced or found["closed"] or "}" in text[start : start + 99]
    ):
        return start, values.word(text, values.bracketed(text, start)[1])[1]
    if login := re.compile(r"""\(["'][^"'\n]{,200}["'], ?(?=["'])""").match(
        text, start
    ):  # auth=("me", "...")
        return values.word(text, login.end())
    if sign == ":" and _is_no_field(found, before):
        return None
    is_header = sign == ":" and re.search("(?i)authorization$|cookie$", name)
    # `-e "PASSWORD=two words"`, but not `sh -c "PASSWORD=x psql"`
    if before.endswith(('"', "'")) and not found["closed"] and not re.search(r"""-\w*c \\?["']\Z""", before):
        quote = before[len(before[:-1].rstrip("\\")) :]
        end = (values.until if len(quote) == 1 else values.until_escaped)(quote, text, start)[1]
        others = re.compile(r"[&;] ?[\w. -]{1,40}=").search(text, start, end) if sign == "=" else None
        return (
            values.word(text, start) if others and " " not in text[start : others.start()] else (start, end)
        )
    is_first = bool(re.search(r"(?:\A|\n)[ \t>-]*[\"']?\Z", before))
    if is_first and sign == ":":
        return _in_yaml(text, start, _indent(text, found.start()))
    if is_header or (is_first and (is_spaced or is_env_file)):
        return values.until("", text, start)
    if sign == ":" and re.search(r"[{,] ?[\"']?\Z", before):
        return values.until(",}", text, start)
    if sign == "=" and before.endswith(";") and not name.isupper():  # A connection string.
        return values.until(";\"'", text, start)
    scheme = re.compile("(?i)(?:bearer|basic|token) +").match(text, start)
    end = values.word(text, scheme.end() if scheme else start)[1]
    # No other variable begins so.
    while is_variable and re.compile(r"[,;&][a-z]|,[\w.-]++(?! ?=)").match(text, end):
        end = values.word(text, end + 1)[1]
    return start, end


def _is_no_field(found: re.Match[str], before: str) -> bool:
    """`-v /run/secrets:/x`, `auth:8080` or `auth: fix the login`."""
    is_in_path = found["sign"] == ":" and re.search(r"\S/\Z", before)
    if found["name"].lower() != "auth":
        plain = r"/[\w./:-]*+(?![^\s\"'])" if is_in_path else "(?!)"
    elif found["sign"] == ":":
        plain = r"[a-z\d/.-]++(?![^\s\"'])" if is_in_path else r"(?:\d{1,5}|latest)\b"
    else:
        plain = r"(?!(?i:bearer|basic|token) )[A-Za-z]{1,20} [A-Za-z]{1,20}\b"
    return bool(re.compile(plain).match(found.string, found.end()))


def _indent(text: str, place: int) -> int:
    before = text[max(0, place - 200) : place]
    return len(before) - before.rfind("\n") - 1


def _in_yaml(text: str, start: int, depth: int) -> Span:
    _, end = values.until("", text, start)
    if re.fullmatch(r"(?:[|>][-+\d]{,2})?\s*", text[start:end]):
        return values.indented(text, end, depth)
    return start, end


def _inserted(text: str) -> Iterator[Span]:
    """INSERT INTO users (name, password) VALUES ('ann', '...')"""
    done = 0
    for found in re.finditer(_INSERT, text):
        secret = {place for place, name in enumerate(found["columns"].split(",")) if is_secret_name(name)}
        if found.end() < done or not secret:
            continue
        depth = column = 0
        for token in re.compile(_SQL_TOKEN, re.DOTALL).finditer(text, found.end()):
            if depth == 0 and token[0] not in "(,":
                break
            done = token.end()
            depth += (token[0] == "(") - (token[0] == ")")
            column = column + (token[0] == "," and depth == 1) if depth else 0
            if column in secret and token[0][0] in "'\"":
                yield token.start() + 1, token.end() - 1
            elif column in secret and token[0].isdecimal():
                yield token.span()
