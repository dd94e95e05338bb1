"""What `sayso db` needs: findings from a catalogue, a commit's ticket, and the rows that are kept for an undo."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    for name in ("findings", "ticket", "undoes"):
        op.add_column("requests", sa.Column(name, sa.String(), nullable=True))
    only = sa.text("undoes IS NOT NULL")
    op.create_index("ix_requests_undoes", "requests", ["undoes"], sqlite_where=only, postgresql_where=only)
    op.create_table(
        "kept_rows",
        sa.Column("request_id", sa.String(), nullable=False),
        sa.Column("made_at", sa.Double(), nullable=False),
        sa.Column("findings", sa.String(), nullable=False),
        sa.Column("body", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["request_id"], ["requests.id"], name="fk_kept_rows_request_id"),
        sa.PrimaryKeyConstraint("request_id", name="pk_kept_rows"),
    )
    op.create_index("ix_kept_rows_made_at", "kept_rows", ["made_at"])
