"""Previews that retention can find, a digest for the second look, and edits that are previewed first."""

import hashlib
import json

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"

_BATCH = 1000


def upgrade() -> None:
    op.add_column("requests", sa.Column("seen_before_edit", sa.String(), nullable=True))
    previews = op.create_table(
        "previews",
        sa.Column("digest", sa.String(), nullable=False),
        sa.Column("request_id", sa.String(), nullable=False),
        sa.Column("position", sa.BigInteger(), nullable=False),
        sa.Column("made_at", sa.Double(), nullable=False),
        sa.Column("baseline", sa.LargeBinary(), nullable=True),
        sa.ForeignKeyConstraint(["request_id"], ["requests.id"], name=op.f("fk_previews_request_id")),
        sa.PrimaryKeyConstraint("digest", name=op.f("pk_previews")),
    )
    op.create_index(op.f("ix_previews_request_id"), "previews", ["request_id"])
    op.create_index(op.f("ix_previews_made_at"), "previews", ["made_at"])
    op.create_table(
        "drafts",
        sa.Column("request_id", sa.String(), nullable=False),
        sa.Column("person", sa.String(), nullable=False),
        sa.Column("stamp", sa.String(), nullable=False),
        sa.Column("arguments", sa.String(), nullable=False),
        sa.Column("looks", sa.LargeBinary(), nullable=False),
        sa.Column("preview", sa.LargeBinary(), nullable=True),
        sa.ForeignKeyConstraint(["request_id"], ["requests.id"], name=op.f("fk_drafts_request_id")),
        sa.PrimaryKeyConstraint("request_id", "person", name=op.f("pk_drafts")),
    )
    database, after = op.get_bind(), -1
    made = sa.text(
        "SELECT position, time, line, request_id, status FROM entries JOIN requests ON id = request_id "
        f"WHERE event = 'preview.made' AND position > :after ORDER BY position LIMIT {_BATCH}"
    )
    while found := database.execute(made, {"after": after}).all():
        rows = []
        for entry in found:
            digest = json.loads(entry.line)["content"]["preview"]
            is_unclaimed = entry.status in ("pending", "approved")
            rows.append(
                {
                    "digest": digest,
                    "request_id": entry.request_id,
                    "position": entry.position,
                    "made_at": entry.time,
                    "baseline": _baseline(database, digest) if is_unclaimed else None,
                }
            )
        database.execute(previews.insert(), rows)
        after = found[-1].position


def _baseline(database: sa.Connection, digest: str) -> bytes | None:
    """Such a preview holds the whole state of its target, as text."""
    body = database.scalar(sa.text("SELECT body FROM contents WHERE digest = :digest"), {"digest": digest})
    target = json.loads(body).get("target") if body else None
    if target is None:
        return None
    state = hashlib.sha256(target.encode(errors="replace")).hexdigest()
    return json.dumps([state, "", [], None]).encode()
