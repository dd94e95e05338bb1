"""The call that takes back a write of `sayso db`, and the rows that are kept for it."""

from sayso.core import limits
from sayso.core.call import Call
from sayso.core.database import UNDO
from sayso.core.lifecycle import Status
from sayso.core.request import Request
from sayso.service.context import Service
from sayso.store import contents, kept_rows
from sayso.store.transaction import Snapshot


def kept(snapshot: Snapshot, request: Request) -> tuple[float, str] | None:
    return kept_rows.summary(snapshot, request.id, snapshot.now - limits.UNDO_WINDOW)


def call_for(snapshot: Snapshot, request: Request) -> Call:
    found = kept(snapshot, request)
    assert found
    findings = contents.definition(snapshot, found[1])
    return Call(request.agent, request.server, UNDO, None, {"request": request.id}, findings=findings)


def obstacle(snapshot: Snapshot, request: Request, earlier: Request | None) -> str | None:
    if request.status is not Status.SUCCEEDED:
        return f"It is {request.status}." + " Settle it first." * (request.status is Status.UNKNOWN)
    if earlier and earlier.status is Status.SUCCEEDED:
        return f"Request {earlier.id} has undone it already."
    if earlier and earlier.status is Status.UNKNOWN:
        return f"Request {earlier.id} may have undone it. Settle that first."
    if kept(snapshot, request):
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
