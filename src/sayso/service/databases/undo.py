"""A person's request to take back a write of `sayso db`. From then on it is a request like any other."""

from sayso.core import lifecycle, limits, times
from sayso.core.call import Call
from sayso.core.database import UNDO
from sayso.core.errors import Conflict
from sayso.core.jsontext import Object
from sayso.core.lifecycle import Status
from sayso.core.request import Kind, Request
from sayso.core.roles import Actor, Permission
from sayso.service.context import Service
from sayso.service.databases import commits
from sayso.service.people import credentials
from sayso.service.requests import creation, records
from sayso.service.requests.creation import Prints
from sayso.store import contents, kept_rows, relays, request_queries
from sayso.store.transaction import Snapshot, Transaction


def ask(service: Service, person: Actor, request_id: str) -> str:
    """Returns the id of the undo, which may have been asked for before."""
    service.require(person, Permission.DECIDE)
    service.follow_policy()

    def work(transaction: Transaction) -> str:
        request = records.visible(transaction, person, request_id)
        credentials.check(transaction, person, Permission.DECIDE, transaction.now)
        earlier = _last_undo(transaction, request)
        if earlier and earlier.status in lifecycle.OPEN:
            return earlier.id
        kept = _kept(transaction, request)
        if obstacle := _obstacle(transaction, request, earlier):
            raise Conflict(f"Request {request.id} cannot be undone. {obstacle}")
        assert kept
        findings = contents.definition(transaction, kept[1])
        call = Call(
            request.agent,
            request.server,
            UNDO,
            None,
            {"request": request.id},
            findings=findings,
            requester=person.name,
        )
        draft = creation.draft(transaction, call, Prints.of(call), creation.judge(transaction, call), None)
        draft = draft._replace(kind=Kind.UNDO, undoes=request.id, needs_a_person=True, is_relay_gone=True)
        return records.save(transaction, None, creation.rule_on(transaction, draft)).id

    undo_id = service.transact(work, records.lock_on(request_id))
    with service.peek() as snapshot:
        undo = records.get(snapshot, undo_id)
        relay = relays.latest_to(snapshot, undo.agent, undo.server)
    if (
        relay
    ):  # It would adopt the undo by itself, but only after the card had said that nothing is connected.
        commits.adopt(service, relay)
    return undo_id


def describe(snapshot: Snapshot, request: Request) -> Object | None:
    """For the card of a write that has run."""
    if not request.server.engine or request.status is not Status.SUCCEEDED:
        return None
    earlier, kept = _last_undo(snapshot, request), _kept(snapshot, request)
    obstacle = _obstacle(snapshot, request, earlier)
    return {
        "until": times.iso(kept[0] + limits.UNDO_WINDOW) if kept and not obstacle else None,
        "obstacle": obstacle,
        "request": earlier and {"id": earlier.id, "status": earlier.status},
    }


def _kept(snapshot: Snapshot, request: Request) -> tuple[float, str] | None:
    return kept_rows.summary(snapshot, request.id, snapshot.now - limits.UNDO_WINDOW)


def _last_undo(snapshot: Snapshot, request: Request) -> Request | None:
    return next(iter(request_queries.undos_of(snapshot, request.id)), None)


def _obstacle(snapshot: Snapshot, request: Request, earlier: Request | None) -> str | None:
    if not request.server.engine:
        return "Only a write through `sayso db` can be."
    if request.status is not Status.SUCCEEDED:
        return f"It is {request.status}." + " Settle it first." * (request.status is Status.UNKNOWN)
    if earlier and earlier.status is Status.SUCCEEDED:
        return f"Request {earlier.id} has undone it already."
    if earlier and earlier.status is Status.UNKNOWN:
        return f"Request {earlier.id} may have undone it. Settle that first."
    if _kept(snapshot, request):
        return None
    preview = contents.value(snapshot, request.preview.approved) or {}
    if said := preview.get("undo", "").partition("It cannot be undone. ")[2]:
        return str(said)
    return "No rows of it are kept: it changed none or too many, or they were erased or have expired."


def expire(service: Service) -> None:
    """A shorter retention holds for these rows too."""
    retention = None if service.settings_problem() else service.settings().audit.retention
    with service.peek() as snapshot:
        old = kept_rows.older_than(
            snapshot, service.clock() - min(limits.UNDO_WINDOW, retention or limits.UNDO_WINDOW)
        )
    for request_id in old:
        with service.change() as transaction:
            kept_rows.remove(transaction, [request_id])
