"""Passkeys, where credentials came from, letters to one person, and governance."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"

_TEXTS = {
    "principals": ("issued_by", "hands", "confirmed_by", "email_by", "slack_by"),
    "sign_ins": ("method", "credential_id", "made_by", "browser"),
}
_FLAGS = (
    ("principals", "is_reset"),
    ("votes", "is_signed"),
    ("votes", "is_provisional"),
    ("grants", "is_signed"),
    ("controls", "is_governed"),
)


def upgrade() -> None:
    for table, columns in _TEXTS.items():
        for column in columns:
            op.add_column(table, sa.Column(column, sa.String(), nullable=True))
    for table, column in _FLAGS:
        op.add_column(table, sa.Column(column, sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("principals", sa.Column("issued_at", sa.Double(), nullable=True))
    op.add_column("sign_ins", sa.Column("created_at", sa.Double(), nullable=True))
    op.add_column("outbox", sa.Column("message", sa.LargeBinary(), nullable=True))
    op.create_table(
        "passkeys",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("person", sa.String(), nullable=False),
        sa.Column("credential_id", sa.String(), nullable=False),
        sa.Column("public_key", sa.String(), nullable=False),
        sa.Column("site", sa.String(), nullable=False),
        sa.Column("label", sa.String(), nullable=False),
        sa.Column("sign_count", sa.BigInteger(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("removed_at", sa.Double(), nullable=True),
        sa.PrimaryKeyConstraint("id", name="pk_passkeys"),
        sa.UniqueConstraint("credential_id", name="uq_passkeys_credential_id"),
    )
    op.create_table(
        "ceremonies",
        sa.Column("hash", sa.String(), nullable=False),
        sa.Column("purpose", sa.String(), nullable=False),
        sa.Column("person", sa.String(), nullable=True),
        sa.Column("code_hash", sa.String(), nullable=True),
        sa.Column("tries", sa.Integer(), nullable=False),
        sa.Column("expires_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("hash", name="pk_ceremonies"),
    )
    op.create_index("ix_ceremonies_expires_at", "ceremonies", ["expires_at"])

    # Whoever has had a token, or has done anything, has had their first credential.
    op.execute(
        "UPDATE principals SET issued_at = created_at, issued_by = (SELECT created_by FROM tokens "
        "WHERE principal = principals.name ORDER BY tokens.created_at LIMIT 1) "
        "WHERE role <> 'agent' AND (subject IS NOT NULL "
        "OR name IN (SELECT principal FROM tokens) OR name IN (SELECT actor FROM entries))"
    )
    # Links went out in notices, and nothing tells who holds one, or a session that began with one.
    op.execute("DELETE FROM sign_ins WHERE token IS NULL AND person <> 'owner'")
    op.execute("UPDATE sign_ins SET method = CASE WHEN token IS NULL THEN 'terminal' ELSE 'token' END")
    op.execute("DELETE FROM outbox WHERE kind IN ('sign_in', 'sign_in_sent')")
