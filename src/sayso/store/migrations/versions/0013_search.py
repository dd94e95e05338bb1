"""The index of the history's search, and indexes by time for the overview.

Every request joins the queue, so a search finds it at once, and the service indexes it after the upgrade.
"""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    op.create_table(
        "search_terms",
        sa.Column("block", sa.BigInteger(), nullable=False),
        sa.Column("term", sa.BigInteger(), nullable=False),
        sa.Column("bits", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("block", "term", name="pk_search_terms"),
    )
    op.create_table(
        "search_queue",
        sa.Column("number", sa.BigInteger(), nullable=False),
        sa.Column("revision", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("number", "revision", name="pk_search_queue"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "search_sources",
        sa.Column("member", sa.String(), nullable=False),
        sa.Column("agent", sa.String(), nullable=False),
        sa.Column("server", sa.String(), nullable=False),
        sa.PrimaryKeyConstraint("member", "agent", "server", name="pk_search_sources"),
    )
    op.create_table(
        "search_state",
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("version", sa.BigInteger(), nullable=False),
        sa.CheckConstraint("id = 1", name=op.f("ck_search_state_one_row")),
        sa.PrimaryKeyConstraint("id", name="pk_search_state"),
    )
    op.execute("INSERT INTO search_state (id, version) VALUES (1, 0)")
    op.execute("INSERT INTO search_queue (number, revision) SELECT number, 0 FROM requests")
    op.create_index("ix_requests_created_at", "requests", ["created_at"])
    is_read = sa.text("event = 'read.passed'")
    op.create_index("ix_entries_time", "entries", ["time"], sqlite_where=is_read, postgresql_where=is_read)
