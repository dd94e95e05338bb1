"""Secrets that are recognised by their format, or by the words around them."""

import re
from collections.abc import Iterator

from sayso.core.redaction import values
from sayso.core.redaction.values import Span

_TOKEN = (
    r"(?<![\w-])(?:(?:gh[pousr]_|github_pat_|gl(?:pat|rt|dt|ptt)-|xox[a-z][-.]|xapp-|[sr]k_(?:live|test)_|whsec_"
    r"|sk-(?:ant|proj|or|svcacct)-|pypi-Ag|dop_v1_|shp(?:at|ss|ca)_|lin_api_|sbp_|sntry[su]_|glsa_|dckr_pat_"
    r"|hv[sb]\.|ya29\.|GOCSPX-|AIza|ATATT|AGE-SECRET-KEY-|tskey-|sayso_[a-z]{1,12}_(?=[0-9a-f]{32}))[\w.+=-]{8,}+"
    r"|(?:sk-|npm_|hf_|ntn_|secret_|gsk_|xai-|r8_|dapi|SG\.)(?=[\w.-]{,40}?[A-Za-z0-9]{20})[\w.-]++"
    r"|A[KS]IA[A-Z0-9]{16}\b|eyJ[\w-]{8,}+\.[\w-]{2,}+\.[\w-]*+|(?:bot)?\d{8,10}:AA[\w-]{30,}+)"
)
# In each, the first group is the secret.
_IN_ONE_WORD = (
    f"({_TOKEN})",
    r"(?:hooks\.slack\.com/\w{1,20}|discord(?:app)?\.com/api/webhooks|\.office\.com/webhookb2)/([\w/@-]++)",
)
_FORMS = (
    *_IN_ONE_WORD,
    r"(?s)-----BEGIN [A-Z0-9 ]{,30}PRIVATE KEY(?: BLOCK)?-----((?>(?!-----END ).)*+)",
    r"(?i)\bbearer +(?=[\w.~+/-]{,200}?\d|[\w.~+/-]{20})([\w.~+/=-]{6,}+)",
    r"(?<![\w.-])[\w.-]{1,80}+:(\S{1,200}?)@(?:tcp|unix)\(",  # Go's MySQL driver
    r"(?:jdbc:oracle:\w{1,9}:|\bsqlplus (?:-\w )?)\w{1,80}/([^\s\"']{1,200})@",
    r"\b(?:machine|login) \S{1,200}+\s{1,20}+password[ \t]++(\S++)",  # .netrc
    r"(?i)\bpassword is ([\"'][^\"'\n]{1,200}[\"']|(?=\S{,200}?\d)\S++)",
    r"\b(?:vault login|net user \S{1,200}+|redis-cli (?:\S{1,200}+ ){,8}(?i:auth)) (?![-/$])(\S++)",
    r"(?i)%3A%2F%2F[\w.-]{,200}+%3A((?:[\w.~-]|%(?!2F)\w\w){1,200})%40",  # a URL inside a URL
    r"(?m)^[ \t]*+(?:requirepass|masterauth)[ \t]++(\S++)",
    r"""\b(?:echo|printf) (?:-n |['"]%s['"] )?["']?(?![$"'])([^|\n]{1,200}?)["']? ?\|[^|\n]{,200}?"""
    r"(?:--password-stdin|--with-token|sudo -S|chpasswd|passwd --stdin|secret (?:set|put|create))",
)
# Each is followed by a secret.
_OPENINGS = (
    r"(?i)\bidentified\s++(?:(?:with|via)\s++\S{1,60}+\s++)?(?:by|as|using)\s++(?:(?:password|values)\b[\s(]*+)?"
    r"(?!random\b)|\bset\s++password\s++for\s++[^\s=]{1,200}+\s*+=\s*+(?:password\s*+\()?"
    r"|(?<=['\"])\s++replace\s++(?=')|\bcrypt\(\s*+(?=')|\bConvertTo-SecureString\s++(?:-String\s++)?(?!-)"
)
_URL = r'(?P<web>http|https|ws|wss)?://(?P<rest>(?>(?!://)[^\s"])*+)'
_HOST_AFTER = r"@(?=(?:[\w-]{1,63}(?:\.[\w-]{1,63}){1,9}|localhost|[\w-]{1,63}(?=:\d))(?::\d{1,5})?[/?])"
_SHORTEST_KEY_AS_USER = 16


def in_plain_word(word: str) -> Iterator[Span]:
    return (found.span(1) for form in _IN_ONE_WORD for found in re.finditer(form, word))


def find(text: str) -> Iterator[Span]:
    for form in _FORMS:
        yield from (found.span(1) for found in re.finditer(form, text))
    done = 0
    for found in re.finditer(_OPENINGS, text):
        if found.end() >= done and not values.is_placeholder(text, found.end()):
            yield (span := values.word(text, found.end()))
            done = span[1]
    yield from in_urls(text)


def in_urls(text: str) -> Iterator[Span]:
    """People leave @ : / and # in a password as they are, so it ends at the last @ that can precede the host."""
    for found in re.finditer(_URL, text):
        rest, start = found["rest"], found.start("rest")
        host = re.search(_HOST_AFTER, rest)
        login = rest[: host.start() if host else max(rest.rfind("@"), 0)]
        user, colon, password = login.partition(":")
        if re.search(r"[/?#\[]", user) or (found["web"] and re.match(r"\d{1,5}[/?#]", password)):
            continue
        if len(user) >= _SHORTEST_KEY_AS_USER and "@" not in user and password in ("", "x-oauth-basic"):
            span = start, start + len(user)
        else:
            span = start + len(user) + len(colon), start + len(login)
        if not values.is_placeholder(text, span[0]):
            yield span
