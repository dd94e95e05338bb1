"""Keeps a page small, however large a call is. What is left out is counted, and loaded on demand.

A long text or diff is named by its digest. For more of it the page is laid out again, and only that part is sent.
"""

import hashlib
from collections.abc import Callable, Iterator

from markupsafe import Markup

from sayso.core import display
from sayso.core.differences import GAP, Line
from sayso.core.display import counted

_PAGE_CHARS = 150_000
_FIRST_CHARS, _LEAST_CHARS, _NEXT_CHARS = 60_000, 500, 200_000
_LINE_CHARS = 100  # what the markup of a diff's line costs
_LEAST_LINES, _LONGEST_LINE = 6, 4000


class Clipper:
    def __init__(self, can_load: bool = False, wanted: str | None = None, start: int = 0) -> None:
        self._can_load, self._wanted, self._start = can_load, wanted, start
        self._room = _PAGE_CHARS
        self.found: Markup | None = None
        """The part that was `wanted`, from `start` on."""

    def text(self, value: str, show: Callable[[str], Markup], most: int = _FIRST_CHARS) -> Markup:
        if len(value) <= _LEAST_CHARS:
            return show(value)

        def part(start: int, room: int) -> Markup:
            # An invisible character takes the room of its name.
            end = start + max(1, room * room // max(room, len(display.visible(value[start : start + room]))))
            return show(value[start:end]) + self._rest(value, end, len(value) - end, "character")

        return self._first(value, part, len(display.visible(value[:most])), most)

    def lines(self, lines: list[Line], show: Callable[[list[Line]], Markup]) -> Markup:
        """A diff. Its long lines go on in further ones, so that it can be cut anywhere."""
        if any(len(line.text) > _LONGEST_LINE for line in lines):
            lines = list(_folded(lines))
        text = "\n".join(sign + text for sign, text in lines)

        def part(start: int, room: int) -> Markup:
            end = start
            while end < len(lines) and (room > 0 or end - start < _LEAST_LINES):
                room, end = room - len(display.visible(lines[end].text)) - _LINE_CHARS, end + 1
            return show(lines[start:end]) + self._rest(text, end, len(lines) - end, "line")

        return self._first(
            text, part, len(display.visible(text[:_FIRST_CHARS])) + _LINE_CHARS * len(lines), _FIRST_CHARS
        )

    def _first(self, text: str, part: Callable[[int, int], Markup], size: int, most: int) -> Markup:
        if self._wanted:
            if self.found is None and _name(text) == self._wanted:
                self.found = part(self._start, _NEXT_CHARS)
            return Markup()
        room = max(_LEAST_CHARS, min(most, self._room))
        self._room -= min(room, size)
        return part(0, room)

    def _rest(self, text: str, start: int, size: int, unit: str) -> Markup:
        if size <= 0:
            return Markup()
        button = Markup(' <button type="button" data-part="{}" data-start="{}">Show more</button>')
        return Markup('<span class="rest">{} not shown.{}</span>').format(
            counted(size, f"more {unit}"), button.format(_name(text), start) if self._can_load else ""
        )


def _name(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:32]


def _folded(lines: list[Line]) -> Iterator[Line]:
    for sign, text in lines:
        yield Line(sign, text[:_LONGEST_LINE])
        for at in range(_LONGEST_LINE, len(text), _LONGEST_LINE):
            yield from (Line(GAP, "the same line goes on"), Line(sign, text[at : at + _LONGEST_LINE]))
