"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "contents",
        sa.Column("digest", sa.String(), nullable=False),
        sa.Column("salt", sa.LargeBinary(), nullable=False),
        sa.Column("body", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("digest", name=op.f("pk_contents")),
    )
    op.create_table(
        "definitions",
        sa.Column("digest", sa.String(), nullable=False),
        sa.Column("body", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("digest", name=op.f("pk_definitions")),
    )
    op.create_table(
        "entries",
        sa.Column(
            "position",
            sa.BigInteger().with_variant(sa.Integer(), "sqlite"),
            autoincrement=False,
            nullable=False,
        ),
        sa.Column("request_id", sa.String(), nullable=True),
        sa.Column("line", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("position", name=op.f("pk_entries")),
    )
    op.create_index(op.f("ix_entries_request_id"), "entries", ["request_id"], unique=False)
    op.create_table(
        "policies",
        sa.Column("version", sa.String(), nullable=False),
        sa.Column("text", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("version", name=op.f("pk_policies")),
    )
    op.create_table(
        "principals",
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("folded_name", sa.String(), nullable=False),
        sa.Column("role", sa.String(), nullable=False),
        sa.Column("email", sa.String(), nullable=True),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("name", name=op.f("pk_principals")),
        sa.UniqueConstraint("folded_name", name=op.f("uq_principals_folded_name")),
    )
    op.create_table(
        "relays",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("agent", sa.String(), nullable=False),
        sa.Column("server", sa.String(), nullable=False),
        sa.Column("server_fingerprint", sa.String(), nullable=False),
        sa.Column("server_label", sa.String(), nullable=False),
        sa.Column("presence", sa.String(), nullable=False),
        sa.Column("lease_until", sa.Double(), nullable=False),
        sa.Column("has_listed", sa.Boolean(), nullable=False),
        sa.Column("reads_batch", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_relays")),
    )
    op.create_index(
        op.f("ix_relays_presence_lease_until"), "relays", ["presence", "lease_until"], unique=False
    )
    op.create_table(
        "sign_ins",
        sa.Column("hash", sa.String(), nullable=False),
        sa.Column("person", sa.String(), nullable=False),
        sa.Column("key_hash", sa.String(), nullable=True),
        sa.Column("expires_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("hash", name=op.f("pk_sign_ins")),
    )
    op.create_table(
        "grants",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("agent", sa.String(), nullable=False),
        sa.Column("server", sa.String(), nullable=False),
        sa.Column("server_fingerprint", sa.String(), nullable=False),
        sa.Column("tool", sa.String(), nullable=False),
        sa.Column("definition", sa.String(), nullable=False),
        sa.Column("bounds", sa.String(), nullable=False),
        sa.Column("uses", sa.Integer(), nullable=True),
        sa.Column("granted_by", sa.String(), nullable=False),
        sa.Column("revoked_by", sa.String(), nullable=True),
        sa.Column("expires_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(["definition"], ["definitions.digest"], name=op.f("fk_grants_definition")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_grants")),
    )
    op.create_index(op.f("ix_grants_expires_at"), "grants", ["expires_at"], unique=False)
    op.create_table(
        "head",
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("revision", sa.BigInteger(), nullable=False),
        sa.Column("inbox_revision", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("log_size", sa.BigInteger(), nullable=False),
        sa.Column("gate_revision", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("policy", sa.String(), nullable=True),
        sa.Column("policy_problem", sa.String(), nullable=True),
        sa.Column("paused_by", sa.String(), nullable=True),
        sa.CheckConstraint("id = 1", name=op.f("ck_head_one_row")),
        sa.ForeignKeyConstraint(["policy"], ["policies.version"], name=op.f("fk_head_policy")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_head")),
    )
    op.create_table(
        "memberships",
        sa.Column("principal", sa.String(), nullable=False),
        sa.Column("group_key", sa.String(), nullable=False),
        sa.ForeignKeyConstraint(["principal"], ["principals.name"], name=op.f("fk_memberships_principal")),
        sa.PrimaryKeyConstraint("principal", "group_key", name=op.f("pk_memberships")),
    )
    op.create_table(
        "requests",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("number", sa.BigInteger(), nullable=False),
        sa.Column("revision", sa.BigInteger(), nullable=False),
        sa.Column("status", sa.String(), nullable=False),
        sa.Column("reason", sa.String(), nullable=False),
        sa.Column("rules", sa.LargeBinary(), nullable=False),
        sa.Column("quorum", sa.LargeBinary(), nullable=False),
        sa.Column("grant_id", sa.String(), nullable=True),
        sa.Column("authority", sa.String(), nullable=False),
        sa.Column("agent", sa.String(), nullable=False),
        sa.Column("relay_id", sa.String(), nullable=True),
        sa.Column("webhook_url", sa.String(), nullable=True),
        sa.Column("collected_at", sa.Double(), nullable=True),
        sa.Column("server", sa.String(), nullable=False),
        sa.Column("server_fingerprint", sa.String(), nullable=False),
        sa.Column("server_label", sa.String(), nullable=False),
        sa.Column("tool", sa.String(), nullable=False),
        sa.Column("definition", sa.String(), nullable=False),
        sa.Column("fingerprint", sa.String(), nullable=False),
        sa.Column("idempotency_key", sa.String(), nullable=True),
        sa.Column("first_round", sa.String(), nullable=False),
        sa.Column("digest", sa.String(), nullable=False),
        sa.Column("original_arguments", sa.String(), nullable=False),
        sa.Column("arguments", sa.String(), nullable=False),
        sa.Column("input", sa.String(), nullable=True),
        sa.Column("comment", sa.String(), nullable=True),
        sa.Column("result", sa.String(), nullable=True),
        sa.Column("question", sa.LargeBinary(), nullable=True),
        sa.Column("continues", sa.String(), nullable=True),
        sa.Column("asked_again_as", sa.String(), nullable=True),
        sa.Column("abandoned_by", sa.String(), nullable=True),
        sa.Column("preview_state", sa.String(), nullable=True),
        sa.Column("preview_due", sa.Double(), nullable=True),
        sa.Column("looks", sa.String(), nullable=True),
        sa.Column("preview", sa.String(), nullable=True),
        sa.Column("preview_facts", sa.String(), nullable=True),
        sa.Column("bound_to", sa.String(), nullable=True),
        sa.Column("needs_a_person", sa.Boolean(), nullable=False),
        sa.Column("replaces", sa.String(), nullable=True),
        sa.Column("likeness", sa.String(), nullable=False),
        sa.Column("edited_by", sa.String(), nullable=True),
        sa.Column("decided_by", sa.String(), nullable=True),
        sa.Column("turn", sa.BigInteger(), nullable=True),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("decided_at", sa.Double(), nullable=True),
        sa.Column("ended_at", sa.Double(), nullable=True),
        sa.Column("expires_at", sa.Double(), nullable=False),
        sa.CheckConstraint(
            "status <> 'running' OR turn IS NOT NULL", name=op.f("ck_requests_runs_only_if_approved")
        ),
        sa.ForeignKeyConstraint(["asked_again_as"], ["requests.id"], name=op.f("fk_requests_asked_again_as")),
        sa.ForeignKeyConstraint(["continues"], ["requests.id"], name=op.f("fk_requests_continues")),
        sa.ForeignKeyConstraint(["definition"], ["definitions.digest"], name=op.f("fk_requests_definition")),
        sa.ForeignKeyConstraint(["relay_id"], ["relays.id"], name=op.f("fk_requests_relay_id")),
        sa.ForeignKeyConstraint(["replaces"], ["requests.id"], name=op.f("fk_requests_replaces")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_requests")),
        sa.UniqueConstraint("number", name=op.f("uq_requests_number")),
    )
    op.create_index(
        op.f("ix_requests_agent_idempotency_key"), "requests", ["agent", "idempotency_key"], unique=True
    )
    op.create_index(
        op.f("ix_requests_first_round_number"), "requests", ["first_round", "number"], unique=False
    )
    op.create_index(op.f("ix_requests_likeness_status"), "requests", ["likeness", "status"], unique=False)
    op.create_index(
        op.f("ix_requests_preview_state_status"), "requests", ["preview_state", "status"], unique=False
    )
    op.create_index(op.f("ix_requests_revision"), "requests", ["revision"], unique=False)
    op.create_index(op.f("ix_requests_status_agent"), "requests", ["status", "agent"], unique=False)
    op.create_index(op.f("ix_requests_status_expires_at"), "requests", ["status", "expires_at"], unique=False)
    op.create_table(
        "tokens",
        sa.Column("hash", sa.String(), nullable=False),
        sa.Column("principal", sa.String(), nullable=False),
        sa.Column("created_by", sa.String(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(["principal"], ["principals.name"], name=op.f("fk_tokens_principal")),
        sa.PrimaryKeyConstraint("hash", name=op.f("pk_tokens")),
    )
    op.create_table(
        "tools",
        sa.Column("agent", sa.String(), nullable=False),
        sa.Column("server", sa.String(), nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("definition", sa.String(), nullable=False),
        sa.Column("baseline", sa.String(), nullable=True),
        sa.Column("is_read", sa.Boolean(), nullable=False),
        sa.Column("change", sa.String(), nullable=True),
        sa.Column("server_label", sa.String(), nullable=False),
        sa.ForeignKeyConstraint(["baseline"], ["definitions.digest"], name=op.f("fk_tools_baseline")),
        sa.ForeignKeyConstraint(["definition"], ["definitions.digest"], name=op.f("fk_tools_definition")),
        sa.PrimaryKeyConstraint("agent", "server", "name", name=op.f("pk_tools")),
    )
    op.create_table(
        "outbox",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("request_id", sa.String(), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("due_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(["request_id"], ["requests.id"], name=op.f("fk_outbox_request_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_outbox")),
    )
    op.create_index(op.f("ix_outbox_due_at"), "outbox", ["due_at"], unique=False)
    op.create_table(
        "shares",
        sa.Column("request_id", sa.String(), nullable=False),
        sa.Column("account", sa.String(), nullable=False),
        sa.Column("amount", sa.String(), nullable=False),
        sa.Column("taken_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(["request_id"], ["requests.id"], name=op.f("fk_shares_request_id")),
        sa.PrimaryKeyConstraint("request_id", "account", name=op.f("pk_shares")),
    )
    op.create_index(op.f("ix_shares_account_taken_at"), "shares", ["account", "taken_at"], unique=False)
    op.create_table(
        "votes",
        sa.Column("request_id", sa.String(), nullable=False),
        sa.Column("person", sa.String(), nullable=False),
        sa.Column("revision", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(["request_id"], ["requests.id"], name=op.f("fk_votes_request_id")),
        sa.PrimaryKeyConstraint("request_id", "person", name=op.f("pk_votes")),
    )
    op.create_table(
        "waiters",
        sa.Column("relay_id", sa.String(), nullable=False),
        sa.Column("key", sa.String(), nullable=False),
        sa.Column("request_id", sa.String(), nullable=False),
        sa.Column("answered", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(["relay_id"], ["relays.id"], name=op.f("fk_waiters_relay_id")),
        sa.ForeignKeyConstraint(["request_id"], ["requests.id"], name=op.f("fk_waiters_request_id")),
        sa.PrimaryKeyConstraint("relay_id", "key", name=op.f("pk_waiters")),
    )
    op.create_index(op.f("ix_waiters_request_id"), "waiters", ["request_id"], unique=False)
    op.execute("INSERT INTO head (id, revision, log_size) VALUES (1, 0, 0)")
