"""The log becomes a Merkle tree whose entries cannot be changed, with keys, search and erasure."""

import json

import sqlalchemy as sa
from alembic import op

from sayso.audit import merkle
from sayso.core import times

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "log_keys",
        sa.Column("key", sa.String(), nullable=False),
        sa.Column("secret", sa.LargeBinary(), nullable=True),
        sa.Column("position", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("key", name=op.f("pk_log_keys")),
    )
    op.add_column("contents", sa.Column("erased_by", sa.BigInteger(), nullable=True))
    op.add_column("entries", sa.Column("hashes", sa.LargeBinary(), nullable=True))
    op.add_column("entries", sa.Column("time", sa.Double(), nullable=True))
    op.add_column("entries", sa.Column("event", sa.String(), nullable=True))
    op.add_column("entries", sa.Column("actor", sa.String(), nullable=True))
    op.add_column("entries", sa.Column("agent", sa.String(), nullable=True))
    op.add_column("entries", sa.Column("tool", sa.String(), nullable=True))
    op.add_column("entries", sa.Column("principal", sa.String(), nullable=True))
    op.create_index(op.f("ix_entries_principal"), "entries", ["principal"], unique=False)
    op.add_column("head", sa.Column("peaks", sa.LargeBinary(), nullable=True))
    op.add_column("head", sa.Column("checkpoint", sa.String(), nullable=True))
    op.add_column("head", sa.Column("expired_through", sa.BigInteger(), server_default="-1", nullable=False))
    _fill_in()
    _forbid_changes()


def _fill_in() -> None:
    database, tree = op.get_bind(), merkle.Frontier()
    read = sa.text("SELECT line FROM entries WHERE position >= :start ORDER BY position LIMIT 5000")
    write = sa.text(
        "UPDATE entries SET hashes = :hashes, time = :time, event = :event, actor = :actor, agent = :agent, "
        "tool = :tool, principal = :principal WHERE position = :index"
    )
    while lines := database.scalars(read, {"start": tree.size}).all():
        blank = dict.fromkeys(("agent", "tool", "principal"))
        rows = [{**blank, **json.loads(line), "hashes": tree.append(merkle.leaf(line))} for line in lines]
        database.execute(write, [{**row, "time": times.from_iso(row["time"])} for row in rows])
    database.execute(sa.text("UPDATE head SET peaks = :peaks"), {"peaks": b"".join(tree.peaks)})


def _forbid_changes() -> None:
    refusal = "'An entry of the log cannot be changed or deleted.'"
    if op.get_bind().dialect.name == "sqlite":
        # REPLACE deletes a row without firing a trigger for that.
        taken = "WHEN EXISTS (SELECT 1 FROM entries WHERE position = NEW.position)"
        for change, when in (("update", ""), ("delete", ""), ("insert", taken)):
            op.execute(
                f"CREATE TRIGGER entries_{change} BEFORE {change} ON entries {when} "
                f"BEGIN SELECT RAISE(ABORT, {refusal}); END"
            )
    else:
        op.execute(
            "CREATE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql AS "
            f"$$ BEGIN RAISE EXCEPTION {refusal}; END $$"
        )
        op.execute(
            "CREATE TRIGGER entries_change BEFORE UPDATE OR DELETE OR TRUNCATE ON entries "
            "FOR EACH STATEMENT EXECUTE FUNCTION refuse_change()"
        )
