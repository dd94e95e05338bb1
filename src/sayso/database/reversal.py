"""Whether a write could be undone."""

from collections.abc import Sequence, Set

from sayso.core import limits
from sayso.database import kept
from sayso.database.changes import TableChange
from sayso.database.engine import Engine
from sayso.database.tables import Path

_OPPOSITES = {"deleted": "insert", "updated": "update", "added": "delete"}


def why_no_undo(
    engine: Engine, changes: Sequence[TableChange], is_measured: bool, rekeyed: Set[Path] = frozenset()
) -> str | None:
    """`rekeyed` are the tables in which it may set a unique column, or delete a row and add it again."""
    if sum(each.size for each in changes) > limits.TRACKED_ROWS:
        return f"It changes more than {limits.TRACKED_ROWS:,} rows."
    for change in changes:
        table = change.table
        is_partly_seen = table.has_unseen_referrers and (
            change.size > change.updated or table.path in rekeyed
        )
        if not table.is_in_view or table.is_system or (is_measured and change.pairs is None):
            return f"Sayso cannot keep every row of {table.label} that it changes."
        if is_partly_seen:
            return f"This user cannot see every table that may refer to {table.label}."
        if any(hook.what.startswith("rule") for hook in table.hooks):
            return f"{table.label} has a rule, which would rewrite the undo."
        for done, opposite in _OPPOSITES.items():
            if getattr(change, done) and opposite not in table.privileges:
                return f"This user lacks the privilege {opposite.upper()} on {table.label}."
        if table.path in rekeyed and _trades_unique_values(engine, change):
            return f"Rows of {table.label} take each other's unique values."
    return None if kept.will_fit(changes) else "Its rows are too large to keep."


def _trades_unique_values(engine: Engine, change: TableChange) -> bool:
    """Row by row, a chain can be taken back and a ring cannot. PostgreSQL's one statement has no order."""
    table = change.table
    updated = [(engine.cells(old), engine.cells(new)) for old, new in change.pairs or () if old and new]
    indexes = () if table.defers_uniqueness else (*table.unique, *table.otherwise_unique)
    for names in indexes:
        # A condition such as `deleted_at IS NULL` takes rows in by their nulls.
        positions, is_indexed = table.positions(names), all if names in table.unique else any
        pairs = (tuple(tuple(cells[at] for at in positions) for cells in pair) for pair in updated)
        moves = {
            old: new for old, new in pairs if old != new and is_indexed(cell is not None for cell in old)
        }
        for value in moves.keys() - moves.values():
            while value in moves:
                value = moves.pop(value)
                if engine.dialect == "postgres":
                    break
        if moves:
            return True
    return False
