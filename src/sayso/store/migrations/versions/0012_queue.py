"""A request's session, by which the queue is grouped, and the outcomes that nobody has seen yet."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    op.add_column("requests", sa.Column("session", sa.String(), nullable=True))
    is_pending = sa.text("status = 'pending'")
    op.create_index(
        "ix_requests_status_agent_session_number",
        "requests",
        ["status", "agent", "session", "number"],
        sqlite_where=is_pending,
        postgresql_where=is_pending,
    )
    op.create_table(
        "alerts",
        sa.Column("request_id", sa.String(), nullable=False),
        sa.ForeignKeyConstraint(["request_id"], ["requests.id"], name="fk_alerts_request_id"),
        sa.PrimaryKeyConstraint("request_id", name="pk_alerts"),
    )
    op.execute("INSERT INTO alerts (request_id) SELECT id FROM requests WHERE status = 'unknown'")
