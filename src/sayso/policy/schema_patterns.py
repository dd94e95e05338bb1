"""A schema's regular expressions. Unlike `re`, `regex` can time out, and knows JavaScript's `\\p{...}`."""

import re
from collections.abc import Callable

import regex

_LONGEST_SEARCH, _FIRST_TRY, _SECONDS_A_CHARACTER = 0.5, 0.000_05, 0.000_000_03
_WITHOUT_PAUSE = 0.001  # Giving up Python's global lock for less would cost more than the search.
_LARGEST, _LARGEST_CACHED = 50_000, 300
_PIECE = re.compile(
    r"\\[pPN]\{[\w =-]*\}|\\.|\[\^?\]?(?>\\.|\[:\^?\w+:\]|[^\]\\])*+\]|\{(?P<least>\d+)|.", re.DOTALL
)
_OWN_SYNTAX = re.compile(
    r"\(\?(#|[\w-]{0,20}(x|V1))"
)  # It changes what a bracket means, and JavaScript has none.


class Patterns:
    """Those of one check. `spend` is given the microseconds that a piece of work may take, before it is done."""

    def __init__(self, spend: Callable[[int], None]) -> None:
        self._spend = spend
        self._compiled: dict[str, regex.Pattern[str]] = {}

    def search(self, pattern: str, text: str) -> bool:
        """It tries for ten times as long each time, so the charge is near what it took, and no clock is read."""
        compiled = self._compiled.get(pattern) or self._compile(pattern)
        seconds = min(_FIRST_TRY + len(text) * _SECONDS_A_CHARACTER, _LONGEST_SEARCH)
        self._spend(int(seconds * 1e6) // 4)
        while True:
            try:
                return bool(compiled.search(text, timeout=seconds, concurrent=seconds > _WITHOUT_PAUSE))
            except TimeoutError:
                if seconds == _LONGEST_SEARCH:
                    raise TimeoutError("a pattern takes too long") from None
            seconds = min(seconds * 10, _LONGEST_SEARCH)
            self._spend(int(seconds * 1e6) // 2)

    def _compile(self, pattern: str) -> regex.Pattern[str]:
        self._spend(10 * len(pattern))
        size = _unrolled_size(pattern)
        if size > _LARGEST:
            raise ValueError("a pattern is too large")
        self._spend(size)
        compiled = self._compiled[pattern] = regex.compile(pattern, cache_pattern=size <= _LARGEST_CACHED)
        return compiled


def _unrolled_size(pattern: str) -> int:
    """The library makes a copy for each required repeat: `((ab){1000}){1000}` would take 300 MB."""
    if len(pattern) > _LARGEST // 5 or _OWN_SYNTAX.search(pattern):
        return _LARGEST + 1
    groups, last = [0], 0
    for piece in _PIECE.finditer(pattern):
        if piece[0] == "(":
            groups.append(0)
        elif piece[0] == ")" and len(groups) > 1:
            last = groups.pop() + 1
            groups[-1] += last
        elif piece[0] == "+" or piece["least"]:
            copies = int((piece["least"] or "1").lstrip("0")[:9] or 0)
            groups[-1] += last * copies
            last = 0
        else:
            last = 1 + len(piece[0]) // 4
            groups[-1] += last
    return sum(groups)
