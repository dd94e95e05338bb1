"""A group that is repeated possessively must be atomic: `(?>ab|c)*+`, never `(?:ab|c)*+`.

Before Python 3.11.5 (Debian 12 has 3.11.2), such a repeat ends wherever its last, failed try stopped
(CPython gh-100061, gh-106052). Parsers then loop for ever or misread, and no test on a later Python shows it.
An atomic group puts the position back. `(?>(?:ab|c)*)` is right too, but takes memory for each repeat.
"""

import ast
import re
from collections.abc import Iterator
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[2] / "src"
FIELD = "\ue000"  # Stands for a field of an f-string, which may hold a group.
TOKEN = re.compile(
    r"\\.|\[\^?\]?(?:\\.|[^\\\]])*\]|\(\)|(?P<opening>\((?:\?>)?)"
    rf"|(?P<end>[){FIELD}])(?P<possessive>(?:[*+?]|\{{[\d,{FIELD}]+\}})\+)?",
    re.DOTALL,
)


def strings(node: ast.AST) -> Iterator[tuple[int, str]]:
    """All of them, since many patterns are put together from parts, or compiled only when needed."""
    if isinstance(node, ast.JoinedStr):
        parts = (str(part.value) if isinstance(part, ast.Constant) else FIELD for part in node.values)
        yield node.lineno, "".join(parts)
    elif isinstance(node, ast.Constant) and isinstance(node.value, str | bytes):
        yield node.lineno, node.value if isinstance(node.value, str) else node.value.decode("latin-1")
    else:
        for child in ast.iter_child_nodes(node):
            yield from strings(child)


def is_faulty(pattern: str) -> bool:
    openings = []
    for token in TOKEN.finditer(pattern):
        if token["opening"]:
            openings.append(token["opening"])
        elif token["end"]:
            opening = openings.pop() if token["end"] == ")" and openings else None
            if token["possessive"] and opening != "(?>":
                return True
    return False


def faulty_lines(code: str) -> list[int]:
    return [line for line, text in strings(ast.parse(code)) if is_faulty(text)]


def test_each_group_that_is_repeated_possessively_is_atomic() -> None:
    files = sorted(SOURCE.rglob("*.py"))
    assert files
    assert [f"{file}:{line}" for file in files for line in faulty_lines(file.read_text("utf-8"))] == []


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        (r'r"(?:ab?c)*+"', [1]),
        (r'rb"(?>(a[)]\))++)"', [1]),
        (r'r"(?:(?>a)|" r"b){1,2}+"', [1]),
        (r'rf"{GROUP}?+"', [1]),
        (r'rf"(?>{GROUP}|(?:a)*)*+[()*+]\)++a*+"', []),
    ],
)
def test_the_check_finds_the_fault(code: str, expected: list[int]) -> None:
    assert faulty_lines(code) == expected
