"""What is known of a call that ran on an agent's machine: its session, its checkpoints and its changes."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.create_table(
        "runs",
        sa.Column("request_id", sa.String(), nullable=False),
        sa.Column("started_at", sa.Double(), nullable=False),
        sa.Column("session", sa.String(), nullable=True),
        sa.Column("spans", sa.LargeBinary(), nullable=False),
        sa.Column("is_reported", sa.Boolean(), nullable=False),
        sa.Column("changes", sa.String(), nullable=True),
        sa.Column("undone_by", sa.String(), nullable=True),
        sa.ForeignKeyConstraint(["request_id"], ["requests.id"], name="fk_runs_request_id"),
        sa.PrimaryKeyConstraint("request_id", name="pk_runs"),
    )
    op.create_index("ix_runs_session", "runs", ["session"])
