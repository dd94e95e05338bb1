"""A request as an MCP task: following it through its rounds, answering its server, and cancelling it."""

import sqlalchemy as sa

from sayso.core import jsontext, lifecycle
from sayso.core.jsontext import Object
from sayso.core.lifecycle import Status
from sayso.core.protocol import RequestState
from sayso.core.roles import Actor
from sayso.service import records
from sayso.service.context import Service
from sayso.service.requests import relays, submissions
from sayso.store.tables import requests
from sayso.store.transaction import Row, Snapshot


def follow(
    service: Service,
    agent: Actor,
    relay_id: str,
    request_id: str,
    waiter: str,
    responses: Object | None,
    cancels: bool,
) -> RequestState:
    with service.change() as transaction:
        relay = relays.relay_of(transaction, agent, relay_id)
        request = _last_round(transaction, records.get(transaction, request_id, agent.name))
        if cancels and request.status in lifecycle.UNCLAIMED and request.server == relay.server:
            request = records.move(
                transaction,
                request,
                Status.WITHDRAWN,
                agent.name,
                reason="The agent cancelled its task.",
                decided_by=None,
            )
        input = _input(request, responses)
        return submissions.resume_within(service, transaction, agent, relay, request.id, waiter, input)


def _last_round(snapshot: Snapshot, request: Row) -> Row:
    while True:
        request = records.latest(snapshot, request)
        following = sa.select(requests).where(
            requests.c.first_round == request.first_round, requests.c.continues == request.id
        )
        if (later := snapshot.first(following)) is None:
            return request
        request = later


def _input(request: Row, responses: Object | None) -> Object | None:
    """Responses to a question that is no longer open are ignored. A round that asks for none goes on by itself."""
    if request.question is None:
        return None
    question, prefix = jsontext.parse(request.question), f"{request.id}."
    own = {
        key.removeprefix(prefix): value for key, value in (responses or {}).items() if key.startswith(prefix)
    }
    if question["methods"] and not own:
        return None
    input = {"requestState": question["state"], "inputResponses": own or None}
    return {key: value for key, value in input.items() if value is not None} or None
