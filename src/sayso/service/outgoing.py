"""Puts notices into the outbox, in the transaction of the change that they tell of."""

import secrets
from enum import StrEnum

import sqlalchemy as sa

from sayso.config import channels
from sayso.service.wakeups import OUTBOX
from sayso.store.tables import outbox, posts
from sayso.store.transaction import Transaction

WEBHOOK = channels.WEBHOOK
_WAS_TOLD_OF = sa.select(
    sa.exists().where(posts.c.request_id == sa.bindparam("id"))
    | sa.exists().where(outbox.c.request_id == sa.bindparam("id"))
)


class Kind(StrEnum):
    HELD = "held"
    REMINDER = "reminder"
    ESCALATED = "escalated"
    CHANGED = "changed"
    ENDED = "ended"


def queue(
    transaction: Transaction,
    request_id: str | None,
    kind: str,
    channel: str | None = None,
    recipient: str | None = None,
) -> None:
    notice = {"request_id": request_id, "kind": kind, "channel": channel, "recipient": recipient}
    transaction.execute(
        outbox.insert(), {"id": secrets.token_hex(8), **notice, "attempts": 0, "due_at": transaction.now}
    )
    transaction.topics.add(OUTBOX)


def queue_notices(transaction: Transaction) -> None:
    for request_id, kind in sorted(transaction.notices):
        if kind != Kind.CHANGED or transaction.value(_WAS_TOLD_OF, id=request_id):
            queue(transaction, request_id, kind)
