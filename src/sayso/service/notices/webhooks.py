"""An agent's webhook. It is delivered at least once, with the same id each time."""

from sayso.core import jsontext, limits, redaction, roles, times
from sayso.notify import masking, webhook
from sayso.service import records
from sayso.service.context import Service
from sayso.service.requests import approvals
from sayso.store.tables import outbox
from sayso.store.transaction import Row

# The payload stays out: it may be secret, and the agent can fetch it.
_TOLD = ("id", "status", "approved", "edited", "decided_by", "decided_at")


def deliver(service: Service, notice: Row) -> None:
    with service.read() as snapshot:
        request = records.get(snapshot, notice.request_id)
        approval = approvals.describe(service, snapshot, request)
    event = {
        "type": "approval.decided",
        "timestamp": times.iso(request.ended_at),
        "data": {key: approval[key] for key in _TOLD}
        | {"comment": approval["comment"] and redaction.masked(approval["comment"], masking.MASK)},
    }
    webhooks = None if service.settings_problem() else service.settings().webhooks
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
