"""Empties the outbox. A notice is delivered at least once, with the same id each time."""

import logging
import threading
from concurrent.futures import ThreadPoolExecutor

import sqlalchemy as sa

from sayso.config import settings
from sayso.core import jsontext, limits, roles, times
from sayso.core.errors import InvalidInput, Unavailable
from sayso.notify import webhook
from sayso.service import asking, records
from sayso.service.context import Service
from sayso.service.wakeups import OUTBOX
from sayso.store.tables import outbox
from sayso.store.transaction import Row

_AT_ONCE = 8
_LOOK_SECONDS = 2
_DUE = (
    sa.select(outbox).where(outbox.c.due_at <= sa.bindparam("now")).order_by(outbox.c.due_at).limit(_AT_ONCE)
)
# The payload stays out: it may be secret, and the agent can fetch it.
_TOLD = ("id", "status", "approved", "edited", "decided_by", "decided_at", "comment")

_log = logging.getLogger("sayso")


def start(service: Service) -> None:
    threading.Thread(target=_deliver_for_ever, args=(service,), daemon=True).start()


def _deliver_for_ever(service: Service) -> None:
    woken = threading.Event()
    with service.wakeups.listening([OUTBOX], woken.set), ThreadPoolExecutor(_AT_ONCE) as senders:
        while not service.wakeups.closed:
            woken.clear()
            try:
                while due := _due(service):
                    list(senders.map(lambda notice: _deliver(service, notice), due))
            except Exception as error:  # The outbox keeps whatever was not delivered.
                _log.error(
                    "Notices were not delivered: %s", error, exc_info=not isinstance(error, Unavailable)
                )
            woken.wait(_LOOK_SECONDS)


def _due(service: Service) -> list[Row]:
    with service.read() as snapshot:
        return list(snapshot.all(_DUE, now=service.clock()))


def _deliver(service: Service, notice: Row) -> None:
    with service.read() as snapshot:
        request = records.get(snapshot, notice.request_id)
        approval = asking.describe(service, snapshot, request)
    event = {
        "type": "approval.decided",
        "timestamp": times.iso(request.ended_at),
        "data": {key: approval[key] for key in _TOLD},
    }
    try:
        webhooks = settings.load(service.home).webhooks
    except InvalidInput:
        webhooks = None
    failure: str | None = "The address is no longer on the allow-list, or config.yaml has a mistake."
    if webhooks and webhooks.allows(request.webhook_url):
        failure = webhook.send(
            request.webhook_url, webhooks.secret, f"msg_{notice.id}", jsontext.dump(event), service.clock()
        )

    this = outbox.c.id == notice.id
    with service.change() as transaction:
        if failure and notice.attempts < len(limits.WEBHOOK_RETRIES):
            due_at = transaction.now + limits.WEBHOOK_RETRIES[notice.attempts]
            transaction.execute(
                outbox.update().where(this).values(attempts=notice.attempts + 1, due_at=due_at)
            )
        else:
            transaction.execute(outbox.delete().where(this))
        records.log(
            transaction,
            request,
            "webhook.failed" if failure else "webhook.delivered",
            roles.SAYSO,
            reason=failure,
        )
