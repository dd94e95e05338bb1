"""Keys that are limited to servers, relays for clients with no session, and who removed a person."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("principals", sa.Column("removed_by", sa.String(), nullable=True))
    op.add_column("relays", sa.Column("is_pooled", sa.Boolean(), nullable=True))
    op.add_column("tokens", sa.Column("servers", sa.String(), nullable=True))
