"""Indexes that keep a large store as quick as a small one."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_index(
        op.f("ix_relays_agent_server_has_listed"), "relays", ["agent", "server", "has_listed"], unique=False
    )
    op.create_index(op.f("ix_relays_server"), "relays", ["server"], unique=False)
    op.create_index(
        op.f("ix_requests_asked_again_as"),
        "requests",
        ["asked_again_as"],
        unique=False,
        sqlite_where=sa.text("asked_again_as IS NOT NULL"),
    )
    op.create_index(op.f("ix_requests_original_arguments"), "requests", ["original_arguments"], unique=False)
    op.create_index(
        op.f("ix_requests_relay_id"),
        "requests",
        ["relay_id"],
        unique=False,
        sqlite_where=sa.text("relay_id IS NOT NULL"),
    )
