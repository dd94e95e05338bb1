"""The claim, with which every approved call begins, and the report that ends it."""

from sayso.core import local, roles
from sayso.core.call import digest_of
from sayso.core.errors import Conflict
from sayso.core.lifecycle import Status
from sayso.core.protocol import Claim, ClaimAnswer, PreviewReply, Report
from sayso.core.roles import Actor, Permission
from sayso.service import outcomes, records, settling
from sayso.service.context import Service
from sayso.service.controls import tools
from sayso.service.people import credentials
from sayso.service.requests import feed, previews, relays, timers
from sayso.store.transaction import Row, Transaction


def claim(
    service: Service,
    agent: Actor,
    relay_id: str,
    request_id: str,
    definition_digest: str | None,
    sights: list[PreviewReply] | None = None,
) -> ClaimAnswer:
    """Give the right to send a call to one relay. That relay may ask again, should the answer be lost."""
    service.follow_policy()
    with service.change() as transaction:
        credentials.check_standing(transaction, agent, Permission.CALL, transaction.now)
        relay = relays.relay_of(transaction, agent, relay_id)
        request = records.get(transaction, request_id, agent.name)
        request = timers.expire_if_due(transaction, request)
        if feed.may_claim(transaction, request, relay, relays.Waiting(transaction, request)):
            request = _start(transaction, request, relay, definition_digest, sights)
        granted = None
        if request.status in (Status.RUNNING, Status.RELEASED) and request.relay_id == relay.id:
            call = records.call_of(transaction, request)
            granted = Claim(tool=call.tool, arguments=call.arguments, input=call.input)
        return ClaimAnswer(request=feed.state_of(service, transaction, request, relay), claim=granted)


def _start(
    transaction: Transaction,
    request: Row,
    relay: Row,
    definition_digest: str | None,
    sights: list[PreviewReply] | None,
) -> Row:
    if definition_digest is None and request.definition != digest_of(None):
        return request  # Nothing shows that the tool has changed, nor that it has not. The relay tries again.
    if definition_digest not in (None, request.definition):
        return records.move(transaction, request, Status.STALE, roles.SAYSO, reason=tools.TOOL_CHANGED)
    request = settling.settle(transaction, request)
    if request.status == Status.APPROVED and request.bound_to:
        if sights is None:
            return request  # The answer tells the relay which looks to bring.
        request = previews.look_again(transaction, request, sights)
    if request.status != Status.APPROVED:
        return request
    if local.context_of(
        transaction.json_content(request.input)
    ):  # A hook does not run the call, and hears no outcome.
        relays.answer_all(transaction, request)
        return records.move(transaction, request, Status.RELEASED, relay.agent, relay_id=relay.id)
    return records.move(transaction, request, Status.RUNNING, relay.agent, relay_id=relay.id)


def report(service: Service, agent: Actor, relay_id: str, request_id: str, outcome: Report) -> None:
    """Record how a claimed call ended."""
    with service.change() as transaction:
        relay = relays.relay_of(transaction, agent, relay_id)
        request = records.get(transaction, request_id, agent.name)
        was_claimed = request.status in (Status.RUNNING, Status.UNKNOWN, Status.SUCCEEDED, Status.FAILED)
        if request.relay_id != relay.id or not was_claimed:
            raise Conflict(f"This relay has no claim on request {request.id}.")
        if request.result is None:  # Otherwise this report has come before.
            outcomes.record(transaction, request, outcome)
        for waiter in outcome["answered"]:
            relays.detach(transaction, relay, waiter, answered=True)
