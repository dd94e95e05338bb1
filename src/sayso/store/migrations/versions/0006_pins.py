"""The definition that a tool's allow rules hold for, and which known server the tool belongs to."""

import json

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("tools", sa.Column("accepted", sa.String(), nullable=True))
    op.add_column("tools", sa.Column("known_as", sa.String(), nullable=True))
    database = op.get_bind()
    database.execute(sa.text("UPDATE tools SET accepted = COALESCE(baseline, definition)"))
    # The baseline has moved if a read became a write, and a late tool has none. The log has the facts.
    lines = database.scalars(
        sa.text(
            "SELECT line FROM entries WHERE event IN ('tool.registered', 'tool.accepted') ORDER BY position"
        )
    )
    latest = {(entry["agent"], entry["server"], entry["tool"]): entry for entry in map(json.loads, lines)}
    if latest:
        database.execute(
            sa.text(
                "UPDATE tools SET accepted = :definition "
                "WHERE agent = :agent AND server = :server AND name = :tool AND change IS NOT NULL"
            ),
            list(latest.values()),
        )
    # A write that had changed and changed back was still marked, and has nothing to accept.
    database.execute(
        sa.text(
            "UPDATE tools SET change = NULL "
            "WHERE change = 'changed' AND definition = accepted AND definition = baseline"
        )
    )
