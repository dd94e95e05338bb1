"""The choices for each argument in the grant form. By default a grant covers only this exact call."""

import re
from typing import Any, NamedTuple

from sayso.core import jsontext
from sayso.core.jsontext import Object
from sayso.policy import folders

_LONGEST_PATH = 4096
_ABSOLUTE = re.compile(r"/|[A-Za-z]:[/\\]")


class Bound(NamedTuple):
    name: str
    is_given: bool
    folder: str | None
    """If the value is a path, its folder, which the form offers in place of the exact value."""


def bounds(arguments: Object, schema: Object) -> list[Bound]:
    names = {**arguments, **jsontext.object_at(schema, "properties")}
    return [Bound(name, name in arguments, _folder_of(arguments.get(name))) for name in names]


def _folder_of(value: Any) -> str | None:
    if not (
        isinstance(value, str)
        and len(value) <= _LONGEST_PATH
        and value.isprintable()
        and _ABSOLUTE.match(value)
    ):
        return None
    folder = re.sub(r"(?<=.)[/\\][^/\\]*$", "", value)
    return folder if folders.is_under(value, folder) else None
