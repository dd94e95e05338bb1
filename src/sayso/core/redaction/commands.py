"""Secrets that follow a flag."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from sayso.core.redaction import values
from sayso.core.redaction.names import is_secret_name
from sayso.core.redaction.values import Span


class _Flags(NamedTuple):
    """Those of one program, where their names do not say that they take a secret."""

    secret: str = "(?!)"
    login: str = "(?!)"
    """These take USER:PASSWORD."""


_PROGRAMS = {
    "curl": _Flags("-[sSfLkvi]*b", "--(?:proxy-)?user(?![\\w-])|--cert(?![\\w-])|-[sSfLkviIgGN]*[uUE]"),
    "https?|xh": _Flags(login="-a"),
    "smbclient|rpcclient": _Flags(login="-U|--user(?![\\w-])"),
    "mysql\\w{,12}|mariadb(?:-\\w{,12})?|7z[az]?|rar|unrar": _Flags("-p(?=\\S)"),
    "sshpass|login|mongo\\w{,12}|cqlsh|cypher-shell|useradd|usermod": _Flags("-p"),
    "redis-cli|valkey-cli": _Flags("-a"),
    "sqlcmd|bcp|isql|zip|unzip|ipmitool|mosquitto_[ps]ub": _Flags("-P"),
    "ldap\\w{,12}": _Flags("-w"),
    "openssl": _Flags("-[kK](?= )"),
    "ssh-keygen": _Flags("-[NP]"),
    "secret set": _Flags("-b|--body(?![\\w-])"),
    "ssh|scp|sftp|rsync": _Flags(),  # After sshpass, their -p is a port.
}
_TOKENS = (
    r"""(?P<quote>["'])|(?P<end>[;|&]|(?<!\\)\n)|(?<![^\s"'])(?P<flag>--?[A-Za-z][\w.-]*+)"""
    rf"""|(?<![^\s"'/\\(`;|&])(?:{"|".join(f"(?P<p{n}>{each})" for n, each in enumerate(_PROGRAMS))})(?:\.exe)?(?=\s)"""
    r"|(?<!\S)(?:set|setx|setenv|ENV|config|--global)[ \t]++(?=(?P<set>[\w./:-]{1,200}+)[ \t]++[^\s=])"
)
_HTPASSWD = r"\bhtpasswd -[a-zA-Z]{,5}b[a-zA-Z]{,5} (?:[^\s;|&]{1,200}+ ){1,2}([^\s;|&]++)"
_GAP = r"(?:[ \t]|\\\r?\n)*+"


def find(text: str, is_setting: bool) -> Iterator[Span]:
    yield from (found.span(1) for found in re.finditer(_HTPASSWD, text))
    flags, open_quote, done = _Flags(), "", 0
    for token in re.finditer(_TOKENS, text):
        kind, span = token.lastgroup or "", None
        if kind == "quote":
            open_quote = "" if open_quote == token[0] else open_quote or token[0]
        elif kind == "end":
            flags = flags if open_quote else _Flags()
        elif token.start() < done:
            continue
        elif kind == "flag":
            span = _after_flag(token, flags, is_setting)
        elif kind == "set":
            if re.search("[_.A-Z]", token["set"]) and is_secret_name(token["set"]):
                span = _next_word(text, token.end("set"))
        elif not open_quote or flags == _Flags():
            flags, open_quote = list(_PROGRAMS.values())[int(kind[1:])], ""
        if span:
            done = span[1]
            yield span


def _after_flag(token: re.Match[str], flags: _Flags, is_setting: bool) -> Span | None:
    text, flag = token.string, token[0]
    if found := re.compile(f"(?:{flags.secret})=?").match(text, token.start()):
        return _next_word(text, found.end())
    if found := re.compile(f"(?:{flags.login})=?").match(text, token.start()):
        return _password_in(text, _next_word(text, found.end()))
    if not text[token.end() : token.end() + 1].isspace() or not is_secret_name(flag, is_setting=True):
        return None
    span = _next_word(text, token.end())
    if span is None or is_secret_name(flag, is_setting):
        return span
    # `--key` names a file or a column at least as often.
    is_random = re.fullmatch(r"(?=.*\d)(?=.*[A-Za-z])[\w+=-]{6,}", text[span[0] : span[1]])
    return span if is_random else (span[1], span[1])


def _next_word(text: str, start: int) -> Span | None:
    gap = re.compile(_GAP).match(text, start)
    assert gap is not None
    is_flag = gap[0] and re.compile(r"--[a-z]|-[A-Za-z](?!\S)|[<>|;&]").match(text, gap.end())
    return None if is_flag or values.is_placeholder(text, gap.end()) else values.word(text, gap.end())


def _password_in(text: str, login: Span | None) -> Span | None:
    if login is None:
        return None
    start, end = login
    mark = re.compile("[:%]").search(text, start, end)
    if mark is None or values.is_placeholder(text, mark.end()):
        return end, end
    if mark.end() == end and values.is_quoted(text, end) and not values.is_quoted(text, start - 1):
        return values.word(text, end)
    return (mark.end(), end) if mark.end() < end else (start, mark.start())  # A key can stand as the user.
