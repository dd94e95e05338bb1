"""Approvals: an agent asks people about an action that it will carry out itself."""

import sqlalchemy as sa

from sayso.core import lifecycle, limits, roles, times
from sayso.core.call import Call, Server, digest_of
from sayso.core.errors import InvalidInput, NotFound
from sayso.core.jsontext import Object
from sayso.core.lifecycle import Status
from sayso.core.roles import Actor, Permission
from sayso.core.shapes import Ask
from sayso.policy import ambiguity
from sayso.service import creating, panels, records, repeats
from sayso.service.context import Service
from sayso.service.controls import verdicts
from sayso.service.people import directory
from sayso.service.requests import approvers as addressing
from sayso.service.requests import timers
from sayso.store.tables import requests
from sayso.store.transaction import Row, Snapshot, Transaction

# The names by which a policy's rules can select these requests.
SERVER = Server("sayso", digest_of("approvals"), "None: the agent acts on the answer itself.")
TOOL = "request_approval"
_DEFINITION: Object = {"name": TOOL, "inputSchema": {"type": "object", "additionalProperties": True}}
_BRIEF = ("summary", "risk", "context", "reasoning", "recent_actions", "requested_by")
_APPROVALS = sa.select(requests).where(requests.c.relay_id.is_(None)).order_by(requests.c.number)


def ask(service: Service, agent: Actor, asked: Ask, idempotency_key: str | None = None) -> Object:
    service.require(agent, Permission.CALL)
    service.follow_policy()
    if asked.webhook_url is not None:
        _check_webhook(service, asked.webhook_url)
    key = idempotency_key and digest_of(["approval", idempotency_key])
    with service.change() as transaction:
        brief = {name: value for name in _BRIEF if (value := getattr(asked, name))}
        if asked.approvers:
            brief["meant_for"] = ", ".join(asked.approvers)
        about = {
            "brief": brief,
            "terms": digest_of([asked.expires_in_sec, asked.webhook_url]),
            **addressing.of(transaction, asked),
        }
        call = Call(agent.name, SERVER, TOOL, _DEFINITION, asked.payload, about)
        ambiguity.check_call(call)
        request = repeats.with_key(transaction, call, key) if key else None
        if request is None and asked.join:
            request = _joinable(transaction, call)
        if request is None:
            verdict = verdicts.verdict_on_approval(transaction, call)
            lifetime = min(asked.expires_in_sec, verdict.lifetime or asked.expires_in_sec)
            request = creating.create(
                transaction,
                None,
                call,
                verdict,
                idempotency_key=key,
                webhook_url=asked.webhook_url,
                expires_at=transaction.now + lifetime,
            )
        return describe(
            service, transaction, _collected(transaction, timers.expire_if_due(transaction, request))
        )


def get(service: Service, agent: Actor, request_id: str, collect: bool = True) -> Object:
    service.require(agent, Permission.CALL)
    with service.read() as snapshot:
        request = approval_of(snapshot, request_id, agent.name)
        if request.status in lifecycle.OPEN or request.collected_at or not collect:
            return describe(service, snapshot, request)
    with service.change() as transaction:
        return describe(
            service, transaction, _collected(transaction, approval_of(transaction, request_id, agent.name))
        )


def look(service: Service, actor: Actor, request_id: str) -> Object:
    """For an agent its own approval, and for a person any."""
    if Permission.CALL in actor.permissions:
        return get(service, actor, request_id)
    service.require(actor, Permission.VIEW)
    with service.read() as snapshot:
        return describe(
            service, snapshot, approval_of(snapshot, panels.visible(snapshot, actor, request_id).id)
        )


def list_approvals(
    service: Service, actor: Actor, status: str | None, after: int, limit: int
) -> list[Object]:
    query = _APPROVALS.where(requests.c.number > after).limit(limit)
    if Permission.CALL in actor.permissions:
        query = query.where(requests.c.agent == actor.name)
    else:
        service.require(actor, Permission.VIEW)
    if status is not None:
        stored = {"pending": lifecycle.UNCLAIMED, "approved": (Status.RELEASED,)}.get(status, (status,))
        query = query.where(requests.c.status.in_(stored))
    with service.read() as snapshot:
        if Permission.CALL not in actor.permissions:
            query = query.where(panels.seen_by(snapshot, actor))
        return [describe(service, snapshot, request) for request in snapshot.all(query)]


def approvers(service: Service) -> list[str]:
    with service.read() as snapshot:
        return sorted(person.name for person in directory.deciders(snapshot)) or [roles.OWNER]


def approval_id(service: Service, request_id: str) -> str:
    with service.read() as snapshot:
        return str(approval_of(snapshot, request_id).id)


def approval_of(snapshot: Snapshot, request_id: str, agent: str | None = None) -> Row:
    request = records.get(snapshot, request_id, agent)
    if not records.is_approval(request):
        raise NotFound(
            f"Request {request.id} is a held call, and no approval. An agent resumes it with sayso_resume."
        )
    return request


def describe(service: Service, snapshot: Snapshot, request: Row) -> Object:
    # While writes are paused, an approval is kept from the agent.
    is_open = request.status in lifecycle.OPEN
    payload = snapshot.json_content(request.original_arguments if is_open else request.arguments)
    return {
        "id": request.id,
        "number": request.number,
        "status": Status.PENDING if is_open else records.status_of(request),
        "approved": request.status == Status.RELEASED and payload is not None,
        "summary": records.brief_of(snapshot, request)["summary"],
        "payload": payload or {},
        "edited": not is_open and request.arguments != request.original_arguments,
        "erased": payload is None,
        "decided_by": None if is_open else request.decided_by,
        "decided_at": None if is_open else request.decided_at and times.iso(request.decided_at),
        "comment": None if is_open else snapshot.json_content(request.comment),
        "expires_at": times.iso(request.expires_at),
        "read_before": request.collected_at is not None,
        "url": f"{service.url}/requests/{request.id}",
    }


def _collected(transaction: Transaction, request: Row) -> Row:
    if request.status not in lifecycle.OPEN and request.collected_at is None:
        transaction.execute(
            requests.update().where(requests.c.id == request.id).values(collected_at=transaction.now)
        )
    return request


def _joinable(transaction: Transaction, call: Call) -> Row | None:
    """So that the retry of a client that gave up finds its request, and a rejected one pages nobody."""
    is_unread = requests.c.collected_at.is_(None) & (
        requests.c.ended_at > transaction.now - limits.APPROVAL_LIFETIME
    )
    was_just_rejected = (requests.c.status == Status.REJECTED) & (
        requests.c.ended_at > transaction.now - limits.REJECTION_MEMORY
    )
    same_payload = requests.c.first_round == call._replace(input=None).fingerprint()
    candidates = _APPROVALS.where(
        same_payload, requests.c.status.in_(lifecycle.OPEN) | is_unread | was_just_rejected
    )
    essence = digest_of(_essence(call.input or {}))
    return next(
        (
            each
            for each in transaction.all(candidates)
            if digest_of(_essence(transaction.json_content(each.input))) == essence
        ),
        None,
    )


def _essence(about: Object) -> Object:
    """A model that retries tells its story anew."""
    return {**about, "brief": {**about["brief"], "reasoning": None, "recent_actions": None}}


def _check_webhook(service: Service, url: str) -> None:
    webhooks = None if service.settings_problem() else service.settings().webhooks
    if webhooks is None or not webhooks.allows(url):
        raise InvalidInput(
            "webhook_url: it is not on the allow-list under `webhooks` in config.yaml. Leave it out, and poll."
        )
