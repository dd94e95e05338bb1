"""Keeps a project's modules out of Sayso, though PYTHONPATH or the current folder names them.

`sayso.pth` runs this before Python looks for `sayso` or `sitecustomize`. So it stands outside the package,
and imports nothing that a project could shadow.
"""

import os
import sys

STARTED_BY_A_CLIENT = ("run", "db", "hook", "mcp", "composio")
PACKAGE_FOLDER = os.path.dirname(__file__)
"""The one that holds `sayso`."""


def named_folders() -> list[str]:
    named = os.environ.get("PYTHONPATH")
    return [os.path.abspath(each) for each in named.split(os.pathsep)] if named else []


def is_found_by_pythonpath() -> bool:
    """Then so are Sayso's dependencies, and all of PYTHONPATH must stay."""
    return PACKAGE_FOLDER in named_folders() and not _is_pythons(PACKAGE_FOLDER)


def clean() -> None:
    named = [] if is_found_by_pythonpath() else named_folders()
    if sys.orig_argv[-len(sys.argv) - 1 : -len(sys.argv)] == ["-m"]:
        named.append(os.getcwd())
    sys.path[:] = [
        each for each in sys.path if each not in named or each == PACKAGE_FOLDER or _is_pythons(each)
    ]


def _is_pythons(folder: str) -> bool:
    is_site = folder.endswith(("site-packages", "dist-packages")) and folder.startswith(sys.prefix + os.sep)
    return is_site or (folder + os.sep).startswith(os.path.dirname(os.__file__) + os.sep)


def clean_at_start() -> None:
    if os.path.basename(sys.argv[0]).lower() in ("sayso", "sayso.exe") and sys.argv[1] in STARTED_BY_A_CLIENT:
        clean()
