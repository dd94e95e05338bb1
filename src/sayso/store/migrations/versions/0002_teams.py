"""Teams: who a request concerns, credentials that end, and notices for people."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "chores",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("due_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_chores")),
    )
    op.create_table(
        "audiences",
        sa.Column("request_id", sa.String(), nullable=False),
        sa.Column("member", sa.String(), nullable=False),
        sa.ForeignKeyConstraint(["request_id"], ["requests.id"], name=op.f("fk_audiences_request_id")),
        sa.PrimaryKeyConstraint("request_id", "member", name=op.f("pk_audiences")),
    )
    op.create_table(
        "posts",
        sa.Column("request_id", sa.String(), nullable=False),
        sa.Column("channel", sa.String(), nullable=False),
        sa.Column("handle", sa.String(), nullable=False),
        sa.Column("revision", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(["request_id"], ["requests.id"], name=op.f("fk_posts_request_id")),
        sa.PrimaryKeyConstraint("request_id", "channel", name=op.f("pk_posts")),
    )
    op.add_column("grants", sa.Column("request_id", sa.String(), nullable=True))
    op.add_column("outbox", sa.Column("kind", sa.String(), server_default="ended", nullable=False))
    op.add_column("outbox", sa.Column("channel", sa.String(), nullable=True))
    op.add_column("outbox", sa.Column("recipient", sa.String(), nullable=True))
    op.add_column("outbox", sa.Column("failure", sa.String(), nullable=True))
    with op.batch_alter_table("outbox") as outbox:
        outbox.alter_column("request_id", existing_type=sa.String(), nullable=True)
    op.execute("UPDATE outbox SET channel = 'webhook'")
    # Until now every approver saw every request.
    op.execute("INSERT INTO audiences (request_id, member) SELECT id, 'anyone' FROM requests")
    op.create_index(op.f("ix_outbox_request_id"), "outbox", ["request_id"], unique=False)
    op.add_column("principals", sa.Column("slack_id", sa.String(), nullable=True))
    op.add_column("principals", sa.Column("subject", sa.String(), nullable=True))
    op.add_column("principals", sa.Column("works_for", sa.String(), nullable=True))
    op.add_column("principals", sa.Column("removed_at", sa.Double(), nullable=True))
    op.add_column("requests", sa.Column("routing", sa.LargeBinary(), nullable=True))
    op.add_column("requests", sa.Column("requester", sa.String(), nullable=True))
    op.add_column("requests", sa.Column("remind_at", sa.Double(), nullable=True))
    op.add_column("requests", sa.Column("escalate_at", sa.Double(), nullable=True))
    op.add_column("requests", sa.Column("escalated_at", sa.Double(), nullable=True))
    op.create_index(
        op.f("ix_requests_status_escalate_at"), "requests", ["status", "escalate_at"], unique=False
    )
    op.create_index(op.f("ix_requests_status_remind_at"), "requests", ["status", "remind_at"], unique=False)
    op.add_column("sign_ins", sa.Column("token", sa.String(), nullable=True))
    op.add_column("sign_ins", sa.Column("lifetime", sa.Double(), nullable=True))
    op.add_column("tokens", sa.Column("expires_at", sa.Double(), nullable=True))
    op.add_column("tokens", sa.Column("revoked_at", sa.Double(), nullable=True))
