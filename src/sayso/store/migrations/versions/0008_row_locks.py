"""Writers no longer share the row of `head`: controls, unnumbered events, accounts, claims and challenges."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

_OLD_INDEXES = (
    "relays_agent_server_has_listed",
    "relays_server",
    "requests_asked_again_as",
    "requests_likeness_status",
    "requests_preview_state_status",
    "requests_relay_id",
    "requests_revision",
    "requests_status_escalate_at",
    "requests_status_remind_at",
)
_NEW_INDEXES = (
    ("requests", ["relay_id", "status"], None),
    ("requests", ["likeness", "number"], None),
    ("requests", ["likeness"], "status = 'unknown'"),
    ("requests", ["status", "remind_at"], "status = 'pending' AND remind_at IS NOT NULL"),
    ("requests", ["status", "escalate_at"], "status = 'pending' AND escalate_at IS NOT NULL"),
    ("requests", ["status", "preview_due"], "status = 'pending' AND preview_state = 'wanted'"),
    ("requests", ["asked_again_as"], "asked_again_as IS NOT NULL"),
    ("waiters", ["relay_id"], "NOT answered"),
)


def upgrade() -> None:
    for name in _OLD_INDEXES:
        op.drop_index(f"ix_{name}")
    _split_head()
    _requests()
    _relays()
    for table, columns, where in _NEW_INDEXES:
        only = where and sa.text(where)
        op.create_index(
            f"ix_{table}_{'_'.join(columns)}", table, columns, sqlite_where=only, postgresql_where=only
        )


def _split_head() -> None:
    op.create_table(
        "controls",
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("version", sa.BigInteger(), nullable=False),
        sa.Column("policy", sa.String()),
        sa.Column("policy_problem", sa.String()),
        sa.Column("paused_by", sa.String()),
        sa.Column("gate_revision", sa.BigInteger(), nullable=False),
        sa.CheckConstraint("id = 1", name="ck_controls_one_row"),
        sa.ForeignKeyConstraint(["policy"], ["policies.version"], name="fk_controls_policy"),
        sa.PrimaryKeyConstraint("id", name="pk_controls"),
    )
    op.execute(
        "INSERT INTO controls SELECT 1, revision, policy, policy_problem, paused_by, gate_revision FROM head"
    )
    with op.batch_alter_table("head") as head:
        for column in ("policy", "policy_problem", "paused_by", "gate_revision"):
            head.drop_column(column)
    # Requests were numbered by the size of the log, and approvals by the revision. One series goes on from both.
    op.execute("UPDATE head SET revision = revision + log_size")
    if op.get_bind().dialect.name == "postgresql":
        op.execute("CREATE SEQUENCE serials")
        op.execute("SELECT setval('serials', revision + 1, false) FROM head")
    op.create_table(
        "events",
        sa.Column("id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("body", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_events"),
    )
    op.drop_column("previews", "position")


def _requests() -> None:
    op.add_column("requests", sa.Column("kind", sa.String(), server_default="call", nullable=False))
    op.add_column("requests", sa.Column("judgement", sa.LargeBinary()))
    op.execute("UPDATE requests SET kind = 'approval' WHERE relay_id IS NULL")
    op.execute(
        "UPDATE requests SET needs_a_person = true WHERE status = 'pending' "
        "AND likeness IN (SELECT likeness FROM requests WHERE status = 'unknown')"
    )
    op.create_table(
        "claims",
        sa.Column("request_id", sa.String(), nullable=False),
        sa.Column("relay_id", sa.String(), nullable=False),
        sa.ForeignKeyConstraint(["request_id"], ["requests.id"], name="fk_claims_request_id"),
        sa.PrimaryKeyConstraint("request_id", name="pk_claims"),
    )
    op.execute(
        "INSERT INTO claims SELECT id, relay_id FROM requests "
        "WHERE kind = 'call' AND status IN ('running', 'released', 'succeeded', 'failed', 'unknown')"
    )
    # An account's total is first summed when it is first used.
    op.create_table(
        "accounts",
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("total", sa.String(), nullable=False),
        sa.Column("since", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("name", name="pk_accounts"),
    )
    op.execute(
        "DELETE FROM shares WHERE request_id IN "
        "(SELECT id FROM requests WHERE status IN ('rejected', 'expired', 'withdrawn', 'stale', 'denied'))"
    )


def _relays() -> None:
    op.create_table(
        "servers",
        sa.Column("agent", sa.String(), nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("has_listed", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("agent", "name", name="pk_servers"),
    )
    op.execute(
        "INSERT INTO servers SELECT agent, server, max(CASE WHEN has_listed THEN 1 ELSE 0 END) = 1 "
        "FROM relays GROUP BY agent, server"
    )
    for column in ("challenged", "answered"):
        op.add_column("relays", sa.Column(column, sa.BigInteger(), server_default="0", nullable=False))
    op.add_column(
        "waiters", sa.Column("is_superseded", sa.Boolean(), server_default=sa.false(), nullable=False)
    )
    op.create_table(
        "challenges",
        sa.Column("caller", sa.String(), nullable=False),
        sa.Column("relay_id", sa.String(), nullable=False),
        sa.Column("number", sa.BigInteger(), nullable=False),
        sa.Column("made_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("caller", "relay_id", name="pk_challenges"),
    )
