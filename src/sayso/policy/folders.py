"""Whether a path stays under a folder, by its text alone: the files may be on another machine."""

import re
import unicodedata
from typing import Any

# Windows drops trailing dots and spaces, and some servers decode URLs.
_TRAVERSAL = re.compile(r"(^|[/\\])\.\.[. ]*($|[/\\])|%2e|%2f|%5c|\x00", re.IGNORECASE)
_UNNORMALISED = re.compile(r"//|/\.(/|$)")
_ABSOLUTE = re.compile(r"/|[a-z]:/")


def is_under(value: Any, folder: str) -> bool:
    """`value` is a path, or a list of them that is not empty."""
    if isinstance(value, list):
        return bool(value) and all(isinstance(path, str) and is_under(path, folder) for path in value)
    if not isinstance(value, str) or not folder or _TRAVERSAL.search(value):
        return False
    root = folder.rstrip("/\\")
    separators = ("/", "\\") if re.match(r"[A-Za-z]:|\\\\", folder) else ("/",)
    return value == (root or folder) or value.startswith(tuple(root + separator for separator in separators))


def is_surely_under(value: Any, folder: str) -> bool:
    """`under()` in conditions. Raises if the text leaves it open, since a wrong "no" could get past a `deny`."""
    paths = value if isinstance(value, list) else [value]
    answers = {is_under(path, folder) for path in paths}
    if answers == {True}:
        return True
    if True in answers or not all(_is_surely_outside(path, folder) for path in paths):
        raise ValueError("the path may or may not be under the folder")
    return False


def _is_surely_outside(path: Any, folder: str) -> bool:
    if not isinstance(path, str) or _TRAVERSAL.search(path) or _UNNORMALISED.search(path.replace("\\", "/")):
        return False
    # Some file systems ignore case, and a relative path could start anywhere.
    tidy, tidy_folder = (
        unicodedata.normalize("NFC", each).casefold().replace("\\", "/") for each in (path, folder)
    )
    return bool(_ABSOLUTE.match(tidy) and _ABSOLUTE.match(tidy_folder)) and not is_under(tidy, tidy_folder)
