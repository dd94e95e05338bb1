"""What an edit changes, line by line."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from sayso.core import display, jsontext
from sayso.core.jsontext import Object

GAP = "…"
_CONTEXT = 2


class Line(NamedTuple):
    sign: str
    """ "+", "-", " " for context, or `GAP` for a remark, such as that unchanged lines are left out."""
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


def of_files(old: str, new: str) -> Iterator[Line]:
    """Counts lines as git does: a line's end is part of it."""
    before, after = _with_ends(old), _with_ends(new)
    # A last line with no end needs a remark only where that is a difference.
    needs_remark = bool(old and new) and (
        old.endswith("\n") != new.endswith("\n") or f"{before[-1]}\n" in after or f"{after[-1]}\n" in before
    )
    for sign, text in of_lines(before, after):
        yield Line(sign, text.removesuffix("\n"))
        if needs_remark and sign in "+-" and not text.endswith("\n"):
            yield Line(GAP, "no line end after this line")


def _with_ends(text: str) -> list[str]:
    *lines, rest = text.split("\n")
    return [f"{line}\n" for line in lines] + [rest] * bool(rest)


def of_lines(old: list[str], new: list[str], *, context: int = _CONTEXT) -> Iterator[Line]:
    from sayso.core import matching  # rapidfuzz is slow to import

    start, end = common_ends(old, new)
    # The last byte ends the search for the next line that stays.
    in_old, in_new = (
        b"\1" * start + kept + b"\1" * (end + 1)
        for kept in matching.kept(old[start : len(old) - end], new[start : len(new) - end])
    )
    at_old = at_new = 0
    old_change = new_change = -1
    while True:
        if old_change < at_old:
            old_change = _next_change(in_old, at_old)
        if new_change < at_new:
            new_change = _next_change(in_new, at_new)
        same = min(old_change - at_old, new_change - at_new)
        is_first, is_last = at_old + at_new == 0, (at_old + same, at_new + same) == (len(old), len(new))
        yield from _unchanged(old[at_old : at_old + same], context * (not is_first), context * (not is_last))
        if is_last:
            return
        old_from, new_from = at_old + same, at_new + same
        at_old, at_new = in_old.index(1, old_from), in_new.index(1, new_from)
        yield from (Line("-", text) for text in old[old_from:at_old])
        yield from (Line("+", text) for text in new[new_from:at_new])


def _next_change(kept: bytes, start: int) -> int:
    found = kept.find(0, start)
    return found if found >= 0 else len(kept) - 1


def _unchanged(lines: list[str], head: int, tail: int) -> Iterator[Line]:
    left_out = len(lines) - head - tail
    if left_out <= 1:
        yield from (Line(" ", text) for text in lines)
        return
    yield from (Line(" ", text) for text in lines[:head])
    yield Line(GAP, f"{left_out:,} unchanged lines")
    yield from (Line(" ", text) for text in lines[len(lines) - tail :])
