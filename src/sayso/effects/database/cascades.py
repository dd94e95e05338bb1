"""What the catalogue of another party's database adds to a write: cascades to count, and what cannot be counted."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sayso.core.jsontext import Object
from sayso.effects.database import spans
from sayso.effects.database.selects import Selects
from sayso.policy.sql.findings import resolve
from sayso.policy.sql.results import Dialect

_ACTIONS = ("cascade", "set null", "set default")
_MOST_PATHS = 40

_Name = tuple[str, str]


class Cascade(NamedTuple):
    table: str
    kind: str
    count: str  # type: ignore[assignment]  # hides tuple.count


class Reach:
    def __init__(self, writes: Sequence[Selects], findings: Object | None, dialect: Dialect) -> None:
        self._dialect, self._findings = dialect, findings or {}
        self.causes: list[str] = []
        """Why the write may change more than is counted."""
        self._conditions: dict[tuple[_Name, str], list[str]] = {}
        self._direct: set[_Name] = set()
        if not self._findings.get("is_catalogue"):
            self.causes.append(
                "Sayso could not read the catalogue, so cascades and triggers are not counted."
            )
        for write in writes:
            for relation in resolve(findings, write.selection.target.path):
                self._start(write, relation)
        self.causes = list(dict.fromkeys(self.causes))
        self.cascades = list(self._cascades())

    def _start(self, write: Selects, relation: Object) -> None:
        name, selection = (relation["schema"], relation["name"]), write.selection
        if relation["is_view"]:
            self.causes.append(f"{name[1]} is a view or another kind of table, behind which more can change.")
        self._note_hooks(name, write.kind)
        if write.kind in ("update", "delete") or (write.kind, self._dialect) == ("drop", "sqlite"):
            self._direct.add(name)
            if relation["has_unseen_referrers"]:
                self.causes.append(f"Foreign keys to {name[1]} may be out of this user's sight.")

            def selecting(columns: Sequence[str]) -> str:
                listed = ", ".join(f"{selection.target.reference}.{self._quoted(each)}" for each in columns)
                return f"SELECT * FROM ({selection.select(listed)}) AS sayso_parent"

            assigned = {column.lower() for column, _ in selection.values} if write.kind == "update" else None
            for key in self._referring(name, assigned):
                self._follow(key, selecting(key["referenced"]), assigned is None, [name])

    def _referring(self, name: _Name, assigned: set[str] | None) -> Iterator[Object]:
        family = {(name[0], name[1].lower())}
        for relation in resolve(self._findings, name):
            family |= {
                (schema, each.lower()) for schema, each in (*relation["ancestors"], *relation["descendants"])
            }
        for key in self._findings.get("keys", ()):
            is_changed = assigned is None or not assigned.isdisjoint(map(str.lower, key["referenced"]))
            action = key["on_delete" if assigned is None else "on_update"]
            if (key["parent"][0], key["parent"][1].lower()) in family and is_changed and action in _ACTIONS:
                yield key

    def _follow(self, key: Object, parents: str, is_deleted: bool, path: list[_Name]) -> None:
        child = (key["child"][0], key["child"][1])
        if child in path or child in self._direct or sum(map(len, self._conditions.values())) >= _MOST_PATHS:
            self.causes.append(f"Foreign keys lead on to more rows of {child[1]}, which are not counted.")
            return
        deletes = is_deleted and key["on_delete"] == "cascade"
        condition = f"({', '.join(map(self._quoted, key['columns']))}) IN ({parents})"
        self._conditions.setdefault((child, "delete" if deletes else "update"), []).append(condition)
        self._note_hooks(child, "delete" if deletes else "update")
        for further in self._referring(child, None if deletes else set(map(str.lower, key["columns"]))):
            columns = ", ".join(map(self._quoted, further["referenced"]))
            self._follow(
                further,
                f"SELECT {columns} FROM {self._quoted(*child)} WHERE {condition}",
                deletes,
                [*path, child],
            )

    def _note_hooks(self, name: _Name, event: str) -> None:
        for relation in resolve(self._findings, name):
            self.causes += [
                f"{name[1]} has the {what}." for what, events in relation["hooks"] if event in events
            ]
            self.causes += [f"{name[1]} calls the function {each}." for each in relation["calls"]]

    def _cascades(self) -> Iterator[Cascade]:
        for (child, kind), conditions in self._conditions.items():
            where = " OR ".join(conditions)
            if kind == "update" and (deleted := self._conditions.get((child, "delete"))):
                where = f"({where}) AND CASE WHEN {' OR '.join(deleted)} THEN 0 ELSE 1 END = 1"
            yield Cascade(child[1], kind, f"SELECT count(*) FROM {self._quoted(*child)} WHERE {where}")

    def _quoted(self, *path: str) -> str:
        return ".".join(spans.quoted(name, self._dialect) for name in path)
