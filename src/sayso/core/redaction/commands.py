"""Secrets that follow a flag."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from sayso.core.redaction import values
from sayso.core.redaction.names import is_secret_name
from sayso.core.redaction.values import Span


class _Flags(NamedTuple):
    """A program's flags that take a secret, though their names do not say so."""

    secret: str = "(?!)"
    login: str = "(?!)"
    """These take USER:PASSWORD."""
    pair: str = "(?!)"
    """These take NAME=SECRET."""


_PROGRAMS = {
    "curl": _Flags("-[sSfLkvi]*b", "--(?:proxy-)?user(?![\\w-])|--cert(?![\\w-])|-[sSfLkviIgGN]*[uUE]"),
    "https?|xh": _Flags(login="-a"),
    "smbclient|rpcclient": _Flags(login="-U|--user(?![\\w-])"),
    "mysql\\w{,12}|mariadb(?:-\\w{,12})?|7z[az]?|rar|unrar": _Flags("-p(?=\\S)"),
    "(?<!/)login|mongo\\w{,12}|cqlsh|cypher-shell|useradd|usermod": _Flags("-p"),
    "sshpass": _Flags("(?:(?<=sshpass )|(?<=sshpass -v ))-p"),  # A later -p is the port of ssh.
    "redis-cli|valkey-cli": _Flags("-a"),
    "sqlcmd|bcp|isql|zip|unzip|ipmitool|mosquitto_[ps]ub": _Flags("-P"),
    "ldap\\w{,12}": _Flags("-w"),
    "openssl": _Flags("-[kK](?= )"),
    "ssh-keygen": _Flags("-[NP]"),
    "secret set": _Flags("-b|--body(?![\\w-])"),
    "create secret": _Flags(pair="--from-literal"),
}
# Any wrapper or sentence can come before a command. So a program's name is in command position unless it follows
# one of these: a flag that takes a name, a wrapper that takes a container or a host first, or a program that runs none.
_BEFORE_AN_ARGUMENT = (
    r"(?:\s(?:--(?:name|net|network(?:-alias)?|host(?:name)?|link|user|label|volumes-from)|-[hku])"
    r"|\b(?:docker|podman|compose|kubectl) exec(?: -[ditT]{1,3})*|(?<![\w/-])ssh) +\Z"
    r"""|(?:^|[^\w \t-]|-m) *(?:mkdir|pytest|cp|scp|rsync) [^;|&\n"'`(]*\Z"""
)
_TOKENS = (
    r"""(?P<quote>\\?["']|\$\(|\))|(?P<end>&&|\|\||[;|&](?=\s)|(?<![\\\r])\r?\n)"""
    r"""|(?<![^\s"'])(?P<flag>--?[A-Za-z][\w.-]*+)"""
    rf"""|(?<![^\s"'/\\(`;|&])(?:{"|".join(f"(?P<p{n}>{each})" for n, each in enumerate(_PROGRAMS))})(?:\.exe)?(?=\s)"""
    r"|(?<!\S)(?:set|setx|setenv|ENV|config|--global)[ \t]++(?=(?P<set>[\w./:-]{1,200}+)[ \t]++[^\s=])"
)
_TAKES_NO_VALUE = r"--?(?:(?:no|ask|use|skip|require|show)-|pass-?(?i:with|through|on|env))|.*-stdin$"
_HTPASSWD = r"\bhtpasswd -[a-zA-Z]{,5}b[a-zA-Z]{,5} (?:[^\s;|&]{1,200}+ ){1,2}([^\s;|&]++)"
_GAP = r"(?>[ \t]|\\\r?\n)*+"


def find(text: str, include_ambiguous: bool) -> Iterator[Span]:
    """A program's flags count until its command ends, whatever other program an argument seems to name."""
    yield from (found.span(1) for found in re.finditer(_HTPASSWD, text))
    programs: list[_Flags] = []
    closing, done = "", 0
    for token in re.finditer(_TOKENS, text):
        kind, span = token.lastgroup or "", None
        if kind == "quote":
            closing = "" if closing == token[0] else closing or {"$(": ")", ")": ""}.get(token[0], token[0])
        elif kind == "end":
            programs = programs if closing else []
        elif token.start() < done:
            continue
        elif kind == "flag":
            span = _after_known_flag(token, programs) or _after_named_flag(token, include_ambiguous)
        elif kind == "set":
            if re.search("[_.A-Z]", token["set"]):
                span = _value_for(token["set"], text, token.end("set"), include_ambiguous=False)
        elif not re.compile(_BEFORE_AN_ARGUMENT).search(text, max(0, token.start() - 80), token.start()):
            closing = closing if programs else ""  # A quote around the whole command is not its own.
            programs = list(dict.fromkeys([*programs, list(_PROGRAMS.values())[int(kind[1:])]]))
        if span:
            done = span[1]
            yield span


def _after_known_flag(token: re.Match[str], programs: list[_Flags]) -> Span | None:
    text = token.string
    for flags in programs:
        for pattern, marks in ((flags.secret, ""), (flags.login, ":%"), (flags.pair, "=")):
            if found := re.compile(f"(?:{pattern})=?").match(text, token.start()):
                span = _next_word(text, found.end())
                return _second_part(text, span, marks) if span and marks else span
    return None


def _after_named_flag(token: re.Match[str], include_ambiguous: bool) -> Span | None:
    text, flag = token.string, token[0]
    if not text[token.end() : token.end() + 1].isspace() or re.match(_TAKES_NO_VALUE, flag):
        return None
    # `--key` names a file or a column at least as often.
    is_random = re.fullmatch(r"(?=.*\d)(?=.*[A-Za-z])[\w+=-]{6,}", _peek_next(text, token.end()))
    return _value_for(flag, text, token.end(), include_ambiguous or bool(is_random))


def _value_for(name: str, text: str, start: int, include_ambiguous: bool) -> Span | None:
    is_secret = is_secret_name(name, _peek_next(text, start), include_ambiguous=include_ambiguous)
    return _next_word(text, start) if is_secret else None


def _peek_next(text: str, start: int) -> str:
    return values.peek(text, values.end_of(_GAP, text, start))


def _next_word(text: str, start: int) -> Span | None:
    place = values.end_of(_GAP, text, start)
    is_flag = place > start and re.compile(r"--[a-z]|-[A-Za-z](?!\S)|[<>|;&]").match(text, place)
    return None if is_flag or values.is_placeholder(text, place) else values.word(text, place)


def _second_part(text: str, word: Span, marks: str) -> Span:
    start, end = word
    mark = re.compile(f"[{marks}]").search(text, start, end)
    if mark is None or values.is_placeholder(text, mark.end()):
        return end, end
    if values.is_quoted(text, mark.end()) and not values.is_quoted(text, start - 1):
        inner = values.word(text, mark.end())
        return inner[0], max(inner[1], end)
    return (mark.end(), end) if mark.end() < end else (start, mark.start())  # A key can stand as the user.
