"""The tables that a write may change beyond what is foreseen: those that its triggers, routines and views name."""

import re
from collections.abc import Sequence, Set

from sayso.database.engine import Engine, Expected
from sayso.database.mysql import catalogue
from sayso.database.tables import Path, Table

_EVENTS = {"insert", "update", "delete"}


class Reach:
    def __init__(self, engine: Engine, expected: Sequence[Expected], names: Set[str]) -> None:
        """`names` are the words of the statements whose effect is not foreseen."""
        self._engine, self._names = engine, set(names)
        self._reached: dict[Path, Table] = {}
        self.is_known = True
        """This user can read every body on the way, and none builds its SQL when it runs."""
        for each in expected:
            self._note_triggers(each.table, each.events)
            if not each.is_sure:
                self._add(each.table)
        if self._names:
            self._follow_names()
        self.tables = {path: table for path, table in self._reached.items() if table.kind == "table"}

    def _follow_names(self) -> None:
        listed, routines, seen = self._engine.listing(), catalogue.routines(self._engine), set[str]()
        while fresh := self._names - seen:
            seen |= fresh
            self.is_known &= "execute" not in fresh
            for body in (body for name in fresh for body in routines.get(name, ())):
                self._note(body)
            for schema, name, _ in listed:
                is_in_sight = schema == self._engine.address.database or _words(schema) <= self._names
                if (
                    is_in_sight
                    and _words(name) <= self._names
                    and (table := self._engine.table((schema, name)))
                ):
                    self._add(table)

    def _add(self, table: Table) -> None:
        if table.path not in self._reached:
            self._reached[table.path] = table
            self._note_triggers(table, _EVENTS)
            if table.kind == "view":
                self._note(table.definition)
            for key in table.referrers:
                if key.acts and (child := self._engine.table(key.child)):
                    self._add(child)

    def _note_triggers(self, table: Table, events: Set[str]) -> None:
        for hook in table.hooks:
            if events & set(hook.events):
                self._note(hook.body)

    def _note(self, text: str | None) -> None:
        self.is_known &= text is not None
        self._names |= _words(text or "")


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.lower()))
