"""Takes one path or ref back through the changes that several calls made to it."""

from collections.abc import Callable, Sequence
from typing import TypeVar

_Value = TypeVar("_Value")


class Overlap(Exception):
    """Later work is in the way. The text says how, in a few words."""


def reverse_steps(
    steps: Sequence[tuple[_Value, _Value]], now: _Value, merge: Callable[[_Value, _Value, _Value], _Value]
) -> _Value:
    """`steps` are from and to, oldest first. `merge` gets such a pair and a value that is neither."""
    overlap = None
    stuck = steps[-1]
    for old, new in reversed(steps):
        if now == old:
            overlap = None
            continue
        if overlap:
            if new != stuck[0]:
                continue
            new = stuck[1]  # What cannot be reversed alone may be with the step before it.
        try:
            now = now if old == new else old if now == new else merge(old, new, now)
            overlap = None
        except Overlap as error:
            overlap, stuck = error, (old, new)
    if overlap:
        raise overlap
    return now
