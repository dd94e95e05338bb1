"""What an engine's catalogue says of a table, in terms that all engines share."""

import re
from collections.abc import Sequence, Set
from typing import Literal, NamedTuple

Path = tuple[str, ...]
ACTIONS = ("cascade", "set null", "set default")


class Column(NamedTuple):
    name: str
    type: str
    is_nullable: bool = True
    default: str | None = None
    """Of a generated column, its expression."""
    is_generated: bool = False
    is_hidden: bool = False
    """`*` leaves it out."""


class ForeignKey(NamedTuple):
    child: Path
    columns: Sequence[str]
    parent: Path
    referenced: Sequence[str]
    on_delete: str
    """One of `ACTIONS`, or anything else for none."""
    on_update: str

    @property
    def acts(self) -> bool:
        return self.on_delete in ACTIONS or self.on_update in ACTIONS


class Hook(NamedTuple):
    """A trigger, a rule or a row policy: it can make a write do more than its text and the keys say."""

    what: str
    events: Sequence[str]
    body: str | None = None


class Table(NamedTuple):
    path: Path
    label: str
    """For people: with its schema, unless that is the default."""
    sql: str
    """For a FROM."""
    kind: Literal["table", "view", "virtual"]
    """The engine does not hold the rows of a virtual or foreign table."""
    columns: Sequence[Column]
    key: Sequence[str] = ()
    unique: Sequence[Sequence[str]] = ()
    otherwise_unique: Sequence[Sequence[str]] = ()
    """For each unique index that has an expression or a condition, the columns on which it depends."""
    references: Sequence[ForeignKey] = ()
    referrers: Sequence[ForeignKey] = ()
    hooks: Sequence[Hook] = ()
    definition: str | None = None
    """A view's query, if this user may see it."""
    ancestors: Sequence[Path] = ()
    descendants: Sequence[Path] = ()
    root: Path | None = None
    """Of a partition: the table of which its rows are counted."""
    is_transactional: bool = True
    is_in_view: bool = True
    """This user can read all of its rows."""
    has_unseen_referrers: bool = False
    """Tables that this user cannot see may refer to it, and the engine will not tell of their cascades."""
    privileges: Set[str] = frozenset({"insert", "update", "delete"})
    defers_uniqueness: bool = False
    is_system: bool = False
    id: int = 0

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def unique_columns(self) -> set[str]:
        """All on which some unique index depends."""
        named = {name for names in (*self.unique, *self.otherwise_unique) for name in names}
        computed = " ".join(
            each.default or "" for each in self.columns if each.is_generated and each.name in named
        )
        return named | {name for name in self.names if mentions(computed, name)}

    def position(self, name: str) -> int | None:
        names = self.names
        if name in names:
            return names.index(name)
        return next((at for at, each in enumerate(names) if each.lower() == name.lower()), None)

    def positions(self, names: Sequence[str]) -> list[int]:
        return [at for name in names if (at := self.position(name)) is not None]


class Size(NamedTuple):
    rows: int | None
    """An estimate."""
    bytes: int | None


def mentions(sql: str, name: str) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", sql, re.IGNORECASE))
