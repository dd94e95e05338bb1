"""Reading a request, and the only code that changes one."""

import secrets
from typing import Any

import sqlalchemy as sa

from sayso.core import jsontext, lifecycle, limits
from sayso.core.call import Call, Server
from sayso.core.errors import Conflict, NotFound
from sayso.core.jsontext import Object
from sayso.core.lifecycle import Status
from sayso.service import outgoing
from sayso.service.outgoing import Kind
from sayso.service.wakeups import PEOPLE, agent_topic
from sayso.store.tables import drafts, previews, requests
from sayso.store.transaction import Row, Snapshot, Transaction

_ID_ALPHABET = "23456789abcdefghjkmnpqrstuvwxyz"  # nothing that is misread when typed
_ID_LENGTH = 10

_BY_ID = sa.select(requests).where(requests.c.id == sa.bindparam("id"))
_UPDATE_IF_UNCHANGED = (
    requests.update()
    .where(requests.c.id == sa.bindparam("same_id"), requests.c.status == sa.bindparam("same_status"))
    .returning(requests)
)
SHOWN_STATUS: sa.ColumnElement[str] = sa.case(
    (requests.c.relay_id.is_(None) & (requests.c.status == Status.RELEASED), Status.APPROVED.value),
    else_=requests.c.status,
)
"""`status_of`, in SQL."""


def new_id() -> str:
    return "".join(secrets.choice(_ID_ALPHABET) for _ in range(_ID_LENGTH))


def get(snapshot: Snapshot, request_id: str, agent: str | None = None) -> Row:
    """With `agent`, another agent's request looks like none at all."""
    tidy_id = request_id.strip().lower()
    request = snapshot.first(_BY_ID, id=tidy_id) if tidy_id.isalnum() else None
    if request is None or agent not in (None, request.agent):
        raise NotFound(f"There is no request {request_id[:40]!r}. Check the id.")
    return request


def latest(snapshot: Snapshot, request: Row) -> Row:
    """The request itself, or the one that a person has made by asking again."""
    while request.asked_again_as:
        request = get(snapshot, request.asked_again_as)
    return request


def is_approval(request: Row) -> bool:
    """A question to people, with no call behind it. Its arguments are the payload, and its input the brief."""
    return request.relay_id is None


def status_of(request: Row) -> str:
    """An approval is stored as released once it is approved, since that is final."""
    return (
        Status.APPROVED if is_approval(request) and request.status == Status.RELEASED else str(request.status)
    )


def server_of(row: Row) -> Server:
    return Server(row.server, row.server_fingerprint, row.server_label)


def server_columns(server: Server) -> dict[str, str]:
    return {"server": server.name, "server_fingerprint": server.fingerprint, "server_label": server.label}


def call_of(snapshot: Snapshot, request: Row) -> Call:
    """The call as it stands, edits included."""
    return Call(
        agent=request.agent,
        server=server_of(request),
        tool=request.tool,
        definition=snapshot.definition(request.definition),
        arguments=snapshot.json_content(request.arguments) or {},
        input=snapshot.json_content(request.input),
        preview=snapshot.json_content(request.preview_facts),
    )


def is_erased(snapshot: Snapshot, request: Row) -> bool:
    return request.status not in lifecycle.OPEN and snapshot.content(request.arguments) is None


def brief_of(snapshot: Snapshot, request: Row) -> Object:
    """What an approval's agent said of it."""
    return jsontext.object_at(snapshot.json_content(request.input), "brief") or {"summary": "(erased)"}


def original_call_of(snapshot: Snapshot, request: Row) -> Call:
    if is_erased(snapshot, request):
        raise Conflict(
            f"The content of request {request.id} has been erased. The agent must make the call anew."
        )
    return call_of(snapshot, request)._replace(
        arguments=snapshot.json_content(request.original_arguments), preview=None
    )


def announce(transaction: Transaction, agent: str) -> None:
    transaction.topics.update((PEOPLE, agent_topic(agent)))


def update(transaction: Transaction, request: Row, **values: Any) -> Row:
    """Change a request, if it still has the status that the caller saw, and wake those who follow it."""
    updated = transaction.first(
        _UPDATE_IF_UNCHANGED,
        same_id=request.id,
        same_status=request.status,
        revision=transaction.revision,
        **values,
    )
    if updated is None:
        raise Conflict(f"Request {request.id} changed meanwhile. Look at it again.")
    announce(transaction, request.agent)
    return updated


def log(transaction: Transaction, request: Row, event: str, actor: str, **facts: Any) -> None:
    transaction.log(
        event,
        actor,
        request=request.id,
        agent=request.agent,
        server=request.server,
        tool=request.tool,
        digest=request.digest,
        **facts,
    )


def move(
    transaction: Transaction,
    request: Row,
    target: Status,
    actor: str,
    facts: dict[str, Any] | None = None,
    /,
    **values: Any,
) -> Row:
    """One transition of the life cycle, with its log entry."""
    if not lifecycle.can_move(Status(request.status), target):
        raise Conflict(f"Request {request.id} is {request.status}, and cannot become {target}.")
    now = transaction.now
    times: dict[Status, dict[str, Any]] = {
        Status.PENDING: {"turn": None},
        Status.APPROVED: {"expires_at": now + limits.APPROVAL_LIFETIME, "turn": transaction.revision},
        Status.RUNNING: {"expires_at": now + limits.LEASE},
    }
    moved = update(transaction, request, status=target, **times.get(target, {"ended_at": now}), **values)
    if request.preview_state is not None:
        _drop_working_data(transaction, moved)
    content = {name: values[name] for name in ("comment", "result") if values.get(name)}
    log(
        transaction,
        moved,
        f"request.{target}",
        actor,
        reason=values.get("reason"),
        content=content or None,
        **(facts or {}),
    )
    transaction.notices.add((moved.id, Kind.CHANGED))
    if moved.webhook_url and moved.status not in lifecycle.OPEN:
        outgoing.queue(transaction, moved.id, Kind.ENDED, outgoing.WEBHOOK)
    return moved


def _drop_working_data(transaction: Transaction, request: Row) -> None:
    """What previews need only until the request is decided, or has ended."""
    transaction.execute(drafts.delete().where(drafts.c.request_id == request.id))
    if request.status not in lifecycle.OPEN:
        transaction.execute(
            previews.update().where(previews.c.request_id == request.id).values(baseline=None)
        )
