"""An agent's webhook. It is delivered at least once, with the same id each time."""

from sayso.core import jsontext, limits, redaction, roles, times
from sayso.decision.change import log
from sayso.notify import masking, webhook
from sayso.service.context import Service
from sayso.service.requests import approvals, records
from sayso.store import outbox
from sayso.store.outbox import Letter

# The payload stays out: it may be secret, and the agent can fetch it.
_TOLD = ("id", "status", "approved", "edited", "decided_by", "decided_at")


def deliver(service: Service, letter: Letter) -> None:
    with service.read() as snapshot:
        request = records.get(snapshot, letter.request_id or "")
        approval = approvals.describe(service, snapshot, request)
    event = {
        "type": "approval.decided",
        "timestamp": times.iso(request.ended_at or letter.due_at),
        "data": {key: approval[key] for key in _TOLD}
        | {"comment": approval["comment"] and redaction.masked(approval["comment"], masking.MASK)},
    }
    webhooks = None if service.settings_problem() else service.settings().webhooks
    failure: str | None = "The address is no longer on the allow-list, or config.yaml has a mistake."
    if webhooks and request.webhook_url and webhooks.allows(request.webhook_url):
        failure = webhook.send(
            request.webhook_url, webhooks.secret, f"msg_{letter.id}", jsontext.dump(event), service.clock()
        )

    with service.change() as transaction:
        if failure and letter.attempts < len(limits.WEBHOOK_RETRIES):
            due_at = transaction.now + limits.WEBHOOK_RETRIES[letter.attempts]
            outbox.update(transaction, letter._replace(attempts=letter.attempts + 1, due_at=due_at))
        else:
            outbox.remove(transaction, letter.id)
        transaction.events += log(
            request, "webhook.failed" if failure else "webhook.delivered", roles.SAYSO, reason=failure
        ).events
