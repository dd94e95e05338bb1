"""Says in a sentence how many rows of which tables change."""

from collections.abc import Sequence
from typing import NamedTuple

from sayso.core import display

_MOST_NAMED = 6
_VERBS = (("deleted", "deletes", "of"), ("updated", "updates", "of"), ("added", "adds", "to"))


class Counts(NamedTuple):
    name: str
    added: int = 0
    updated: int = 0
    deleted: int = 0

    @property
    def rows(self) -> int:
        return self.added + self.updated + self.deleted


def counted(number: int, noun: str = "row") -> str:
    return display.counted(number, noun)


def sentence(tables: Sequence[Counts], hedge: str = "") -> str:
    """`hedge` stands before each clause's first number, as in "at least"."""
    clauses = []
    for field, verb, preposition in _VERBS:
        found = [(count, each.name) for each in tables if (count := getattr(each, field))]
        parts = [f"{counted(count)} {preposition} {name}" for count, name in found[:_MOST_NAMED]]
        if rest := found[_MOST_NAMED:]:
            total = sum(count for count, _ in rest)
            parts.append(f"{counted(total)} {preposition} {counted(len(rest), 'more table')}")
        if parts:
            clauses.append(" ".join(filter(None, (verb, hedge, display.joined(parts)))))
    text = "; ".join(clauses)
    return f"{text[:1].upper()}{text[1:]}." if text else ""
