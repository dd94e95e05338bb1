"""Tells a call's own changes from those of other calls that ran at the same time."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Generic, NamedTuple, TypeVar

from sayso.workspace.records import Checkpoint

_Value = TypeVar("_Value")


class Window(NamedTuple):
    before: Checkpoint
    after: Checkpoint
    is_reported: bool = True

    @property
    def vagueness(self) -> tuple[bool, float]:
        """A change that two calls saw is more likely of the one that named the file, or else of the shorter."""
        length = self.after.taken_at - self.before.taken_at
        return self.before.scope.is_workspace, length if self.is_reported else math.inf


class Beside:
    """The calls that are outside an undo."""

    def __init__(self, spans: Sequence[tuple[Checkpoint, Checkpoint | None]]) -> None:
        self._spans = sorted(spans, key=lambda span: span[0].taken_at)
        self.spared: set[str] = set()
        self.disputed: set[str] = set()
        """What a longer command may have changed instead."""

    def during(self, own: Window) -> list[Window]:
        """A call that was never reported may have ended long ago, so it counts only if it began meanwhile."""
        start, end = own.before.taken_at, own.after.taken_at
        return [
            Window(before, after or own.after, after is not None)
            for before, after in self._spans
            if before.taken_at < end and (after or before).taken_at > start
        ]


class Sorter(Generic[_Value]):
    """For the files, or the refs, of one call."""

    def __init__(
        self,
        beside: Beside,
        own: Window,
        compare: Callable[[Checkpoint, Checkpoint], Mapping[str, tuple[_Value, _Value]]],
    ) -> None:
        self._beside, self._own = beside, own
        self._others = [(other, compare(other.before, other.after)) for other in beside.during(own)]

    def own_steps(self, name: str, change: tuple[_Value, _Value]) -> list[tuple[_Value, _Value]]:
        """What is left of the change, around what the others did."""
        own, steps = self._own, []
        value, moment = change[0], own.before.taken_at
        for other, changes in self._others:
            if name not in changes or other.after.taken_at <= moment:
                continue
            if other.vagueness >= own.vagueness:
                if other.vagueness[0] == own.vagueness[0]:
                    self._beside.disputed.add(name)
                continue
            if other.before.taken_at > moment:
                steps.append((value, changes[name][0]))
            value, moment = changes[name][1], other.after.taken_at
        if moment < own.after.taken_at:
            steps.append((value, change[1]))
        if (steps := [(old, new) for old, new in steps if old != new]) != [change]:
            self._beside.spared.add(name)
        return steps
