"""What an edit changes, line by line."""

import difflib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from sayso.core import display, jsontext
from sayso.core.jsontext import Object

GAP = "…"
_CONTEXT = 2
_MOST_MATCHED_LINES = 2000  # matching takes quadratic time


class Line(NamedTuple):
    sign: str
    """ "+", "-", " " for context, or `GAP` for unchanged lines that are left out."""
    text: str


def unpacked(lines: Iterable[str]) -> list[Line]:
    """From lines that start with their sign, as in a preview."""
    return [Line(line[:1], line[1:]) for line in lines]


def of_arguments(before: Object, after: Object) -> dict[str, list[Line]]:
    changed = {}
    for name in {**before, **after}:
        sides = [[side[name]] if name in side else [] for side in (before, after)]
        if jsontext.canonical(sides[0]) != jsontext.canonical(sides[1]):
            are_texts = all(isinstance(value, str) for side in sides for value in side)
            show = display.as_text if are_texts else display.json_text
            changed[name] = list(of_lines(*(show(side[0]).split("\n") if side else [] for side in sides)))
    return changed


def common_ends(old: list[str] | str, new: list[str] | str) -> tuple[int, int]:
    """How many items the two share at their start, and of the rest at their end."""
    shortest = min(len(old), len(new))
    start = next((index for index in range(shortest) if old[index] != new[index]), shortest)
    rest = shortest - start
    return start, next((index for index in range(rest) if old[-1 - index] != new[-1 - index]), rest)


def of_lines(old: list[str], new: list[str]) -> Iterator[Line]:
    start, end = common_ends(old, new)
    removed, added = old[start : len(old) - end], new[start : len(new) - end]
    yield from _unchanged(old[:start], before_change=True, after_change=False)
    if max(len(removed), len(added)) > _MOST_MATCHED_LINES:
        steps: list[tuple[str, int, int, int, int]] = [("replace", 0, len(removed), 0, len(added))]
    else:
        steps = list(difflib.SequenceMatcher(None, removed, added).get_opcodes())
    for step, old_start, old_end, new_start, new_end in steps:
        if step == "equal":
            yield from _unchanged(removed[old_start:old_end], before_change=True, after_change=True)
        else:
            yield from (Line("-", text) for text in removed[old_start:old_end])
            yield from (Line("+", text) for text in added[new_start:new_end])
    yield from _unchanged(old[len(old) - end :], before_change=False, after_change=True)


def _unchanged(lines: list[str], before_change: bool, after_change: bool) -> Iterator[Line]:
    head, tail = _CONTEXT * after_change, _CONTEXT * before_change
    left_out = len(lines) - head - tail
    if left_out <= 1:
        yield from (Line(" ", text) for text in lines)
        return
    yield from (Line(" ", text) for text in lines[:head])
    yield Line(GAP, f"{left_out:,} unchanged lines")
    yield from (Line(" ", text) for text in lines[len(lines) - tail :])
