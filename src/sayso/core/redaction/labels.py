"""Masks a server's command or URL for display. No decision rests on these, so anything doubtful is masked."""

import re

from sayso.core.redaction import formats, scanner
from sayso.core.redaction.names import is_secret_name

MASK = "***"
URL = r"(?P<scheme>\w+://)?(?P<user>[^/?#]*@)?(?P<host>[^/?#]*)(?P<path>[^?#]*)(?P<query>\?)?"

_RANDOM = r"(?<!\S)(?=[\w.-]*?\d)(?=[\w.-]*?[A-Za-z])(?=[\w.-]*?[A-Za-z0-9]{20})[\w.-]++(?!\S)"
# Some services put the key in the path. Only short words and versions are taken to be none.
_PLAIN_PART = r"(?=.{,24}$)([A-Z]?[a-z]{,15}\d{,2}[._-]){,3}[A-Z]?[a-z]{,15}\d{,2}|\$\{\w+\}"


def masked_url(url: str) -> str:
    found = re.match(
        URL, scanner.replaced(url, [each for each in formats.in_urls(url) if each[0] < each[1]], MASK)
    )
    assert found is not None
    parts = found["path"].split("/")
    path = "/".join(
        part
        if re.fullmatch(_PLAIN_PART, part) and not is_secret_name(before, part, include_ambiguous=True)
        else MASK
        for before, part in zip(["", *parts], parts, strict=False)
    )
    user, query = f"{MASK}@" if found["user"] else "", f"?{MASK}" if found["query"] else ""
    return f"{found['scheme'] or ''}{user}{found['host']}{path}{query}"


def masked_command(command: list[str]) -> list[str]:
    masked = (
        scanner.replaced(word, [*spans, *(found.span() for found in re.finditer(_RANDOM, word))], MASK)
        for word, spans in zip(command, scanner.in_words(command, include_ambiguous=True), strict=True)
    )
    return [re.sub(r"""https?://[^\s"']+""", lambda url: masked_url(url[0]), word) for word in masked]
