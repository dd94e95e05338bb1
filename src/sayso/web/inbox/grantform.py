"""What the form for a grant offers for each argument. Its defaults are on the narrow side."""

import re
from typing import Any, NamedTuple

from sayso.core.jsontext import Object
from sayso.policy import folders

_ABSOLUTE = re.compile(r"/|[A-Za-z]:[/\\]")
_FREE_TEXTS = ("content", "contents", "text", "body", "message", "reason", "edits", "files")


class Bound(NamedTuple):
    name: str
    choice: str
    """ "any", "same" or "under"."""
    folder: str | None


def bounds(arguments: Object) -> list[Bound]:
    return [_bound(name, value) for name, value in arguments.items()]


def _bound(name: str, value: Any) -> Bound:
    if isinstance(value, str) and value.isprintable() and _ABSOLUTE.match(value):
        folder = re.sub(r"(?<=.)[/\\][^/\\]*$", "", value)
        if folders.is_under(value, folder):
            return Bound(name, "same" if re.search("repo|cwd|root", name.lower()) else "under", folder)
    return Bound(name, "any" if name.lower() in _FREE_TEXTS else "same", None)
