"""Whether a path stays under a folder, by its text alone: the files may be on another machine."""

import re
from typing import Any

# Windows drops trailing dots and spaces, and some servers decode URLs.
_CLIMBS = re.compile(r"(^|[/\\])\.\.[. ]*($|[/\\])|%2e|%2f|%5c|\x00", re.IGNORECASE)


def is_under(value: Any, folder: str) -> bool:
    """`value` is a path, or a list of them that is not empty."""
    if isinstance(value, list):
        return bool(value) and all(isinstance(path, str) and is_under(path, folder) for path in value)
    if not isinstance(value, str) or not folder or _CLIMBS.search(value):
        return False
    root = folder.rstrip("/\\")
    separators = ("/", "\\") if re.match(r"[A-Za-z]:|\\\\", folder) else ("/",)
    return value == (root or folder) or value.startswith(tuple(root + separator for separator in separators))
