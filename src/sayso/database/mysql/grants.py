"""The user's privileges, with those of its roles, from SHOW GRANTS."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

_NAME = r"\*|`(?:[^`]|``)+`|\"(?:[^\"]|\"\")+\"|\w+"
_GRANT = re.compile(rf"GRANT (.+?) ON ({_NAME})\.({_NAME}) TO ")
_KNOWN = frozenset({"select", "insert", "update", "delete", "trigger"})
_AS_GLOB = {"%": "*", "_": "?", r"\%": "%", r"\_": "_"}


class Grants:
    def __init__(self, lines: Iterable[str]) -> None:
        self._grants = [
            (_privileges(found[1]), _unquoted(found[2]), _unquoted(found[3]))
            for found in map(_GRANT.match, lines)
            if found
        ]

    def on(self, schema: str, table: str = "*") -> frozenset[str]:
        """With no table, those on all of the schema. One on some columns alone does not count."""
        return frozenset[str]().union(
            *(
                privileges
                for privileges, pattern, name in self._grants
                if name in ("*", table)
                and fnmatchcase(schema, re.sub(r"\\?[%_]", lambda sign: _AS_GLOB[sign[0]], pattern))
            )
        )


def _privileges(listed: str) -> frozenset[str]:
    return _KNOWN if listed == "ALL PRIVILEGES" else _KNOWN.intersection(listed.lower().split(", "))


def _unquoted(name: str) -> str:
    return name[1:-1].replace(name[0] * 2, name[0]) if name[0] in '`"' else name
