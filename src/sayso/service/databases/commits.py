"""The moment before `sayso db` commits, and what becomes of a write whose relay is lost around it."""

from sayso.core import protocol
from sayso.core.call import Server
from sayso.core.errors import Conflict
from sayso.core.lifecycle import Status
from sayso.core.protocol import PreviewReply
from sayso.core.records import Presence, Relay
from sayso.core.request import Request
from sayso.core.roles import Actor, Permission
from sayso.decision import commit
from sayso.effects.plans import reply_of
from sayso.service.context import Service
from sayso.service.people import credentials
from sayso.service.requests import presence, records
from sayso.store import contents, kept_rows, relays, request_queries, requests
from sayso.store.transaction import Transaction

OUTCOME = "outcome:"
"""Starts the stamp of the read that asks the engine whether a write was committed."""


def prepare(service: Service, agent: Actor, relay_id: str, prepared: protocol.Prepare) -> None:
    """Only after this may the relay commit. Until then, a request can still end with nothing changed."""
    from sayso.effects.database import guarded

    relay = presence.relay_of(service, agent, relay_id)
    findings = guarded.checked_findings(prepared.findings or {})

    def work(transaction: Transaction) -> None:
        request = records.get(transaction, prepared.request, agent.name)
        credentials.check(transaction, agent, Permission.CALL, transaction.now)
        if (
            request.claimed_by != relay.id
            or request.status is not Status.RUNNING
            or not request.server.engine
        ):
            raise Conflict(f"Request {request.id} is {request.status}, so it was not committed.")
        if request.ticket is None:
            records.save(transaction, request, commit.prepare(request, prepared.ticket), told=relay.id)
            if prepared.rows:
                kept_rows.put(
                    transaction, request.id, contents.keep_definition(transaction, findings), prepared.rows
                )

    service.transact(work, records.lock_on(prepared.request))


def adopt(service: Service, relay: Relay) -> None:
    """An undo needs some relay to its database, and so does the question whether a lost write was committed."""
    with service.peek() as snapshot:
        found = [
            each.id
            for each in request_queries.needing_a_relay(snapshot, relay.agent)
            if _changes(each, relay)
        ]
    if found:
        with service.change() as transaction:
            status = relays.get(transaction, relay.id)
            for request in requests.lock(
                transaction, found if status and status.presence is Presence.HERE else []
            ):
                records.save(transaction, request, commit.adopt(request, relay, transaction.now))


def unattended(service: Service) -> set[tuple[str, Server]]:
    """The agents and the servers of those requests whose relay is gone."""
    with service.peek() as snapshot:
        return {
            (each.agent, each.server)
            for each in request_queries.needing_a_relay(snapshot)
            if each.is_relay_gone
        }


def _changes(request: Request, relay: Relay) -> bool:
    return commit.adopt(request, relay, 0).request != request


def take_outcome(
    service: Service, agent: Actor, relay_id: str, request_id: str, replies: list[PreviewReply]
) -> None:
    answer = reply_of(replies[0]).data if replies else None
    has_committed = answer.get("has_committed") if isinstance(answer, dict) else None

    def work(transaction: Transaction) -> None:
        request = records.get(transaction, request_id, agent.name)
        if commit.is_in_doubt_for(request, relay_id) and isinstance(has_committed, bool):
            records.save(transaction, request, commit.resolve(request, has_committed, transaction.now))

    service.transact(work, records.lock_on(request_id))
