"""A person's request to take back a write, of rows or of files. From then on it is a request like any other."""

from sayso.core import lifecycle, limits, times
from sayso.core.call import FILE_SERVER_TOOLS, GATEWAY, Call
from sayso.core.errors import Conflict
from sayso.core.jsontext import Object
from sayso.core.lifecycle import Status
from sayso.core.request import Kind, Request
from sayso.core.roles import Actor, Permission
from sayso.core.verdict import Action, Verdict
from sayso.decision.claim import NO_CHECKPOINT
from sayso.effects.files import written_paths
from sayso.service.context import Service
from sayso.service.databases import commits
from sayso.service.databases import undo as rows
from sayso.service.people import credentials
from sayso.service.requests import creation, records
from sayso.service.requests.creation import Prints
from sayso.service.workspaces import undo as files
from sayso.store import contents, pins, relays, request_queries, runs
from sayso.store.transaction import Snapshot, Transaction

_CANNOT = {"is_open": False, "words": "Sayso cannot undo it."}


def ask(service: Service, person: Actor, request_id: str) -> str:
    """Returns the id of the undo, which may have been asked for before."""
    service.require(person, Permission.DECIDE)
    service.follow_policy()

    def work(transaction: Transaction) -> str:
        request = records.visible(transaction, person, request_id)
        if obstacle := _obstacle(transaction, request):
            raise Conflict(f"Request {request.id} cannot be undone. {obstacle}")
        run = runs.get(transaction, request.id)
        call = (
            files.call_for(transaction, request, files.Selection([run]), None)
            if run
            else rows.call_for(transaction, request)
        )
        return _request_for(transaction, person, request, call)

    undo_id = service.transact(work, records.lock_on(request_id))
    with service.peek() as snapshot:
        undo = records.get(snapshot, undo_id)
        relay = relays.latest_to(snapshot, undo.agent, undo.server) if undo.server.engine else None
    # It would adopt the undo by itself, but only after the card had said that nothing is connected.
    if relay:
        commits.adopt(service, relay)
    return undo_id


def ask_for_session(service: Service, person: Actor, request_id: str) -> str:
    """One undo for all that the request's session changed in files. It is filed under the last of those calls."""
    service.require(person, Permission.DECIDE)
    service.follow_policy()
    with service.read() as snapshot:
        run = runs.get(snapshot, records.visible(snapshot, person, request_id).id)
        if not (session := run and run.session):
            raise Conflict("This request ran in no session of a coding agent's.")
        standing, unknown, uncovered = selection = files.of_session(snapshot, session)
    if not standing:
        others = f" The changes of {', '.join(unknown[-10:])} are not known: try `sayso undo ID` on each."
        gaps = others * bool(unknown) + f" No checkpoint was taken for {', '.join(uncovered[-10:])}." * bool(
            uncovered
        )
        raise Conflict(f"Session {session} has no change left to undo.{gaps}")

    def work(transaction: Transaction) -> str:
        *_, last = (records.visible(transaction, person, run.request_id) for run in standing)
        return _request_for(transaction, person, last, files.call_for(transaction, last, selection, session))

    return service.transact(work, records.lock_on(standing[-1].request_id))


def _request_for(transaction: Transaction, person: Actor, request: Request, call: Call) -> str:
    credentials.check(transaction, person, Permission.DECIDE, transaction.now)
    for earlier in request_queries.undos_of(transaction, request.id):
        if (
            earlier.status in lifecycle.OPEN
            and contents.value(transaction, earlier.arguments) == call.arguments
        ):
            return earlier.id
    call = call._replace(requester=person.name)
    judged = creation.judge(transaction, call, is_for_people=True)
    if judged.verdict.action is Action.ALLOW:  # No rule can allow an undo.
        judged = judged._replace(verdict=Verdict(Action.ASK, "A person asks to undo an earlier write."))
    draft = creation.draft(transaction, call, Prints.of(call), judged, None)
    draft = draft._replace(kind=Kind.UNDO, undoes=request.id, needs_a_person=True, is_relay_gone=True)
    return records.save(transaction, None, creation.rule_on(transaction, draft)).id


def foresee(snapshot: Snapshot, request: Request, call: Call, preview: Object | None) -> Object | None:
    """For the card of a write that has yet to run: whether it could be taken back, and that in words."""
    if request.status not in lifecycle.UNCLAIMED or request.kind in (Kind.APPROVAL, Kind.CHANGE):
        return None
    preview, window = preview or {}, times.span(limits.UNDO_WINDOW)
    if request.server.engine:
        return (
            {"is_open": preview["can_be_undone"], "words": preview["undo"]} if preview.get("undo") else None
        )
    if request.reason.startswith(NO_CHECKPOINT):
        return _CANNOT
    kind = call.context["kind"] if call.context else None
    if kind == "edit" or request.undoes or _writes_local_files(snapshot, call):
        return {
            "is_open": True,
            "words": f"It can be undone for {window}, if a checkpoint can be taken first.",
        }
    if kind in ("shell", "script"):
        return {"is_open": False, "words": "Only its changes to the project's files can be undone."}
    return _CANNOT


def _writes_local_files(snapshot: Snapshot, call: Call) -> bool:
    """As `FileGate` finds it, which stands only before a server that the agent's own relay has started."""
    server = call.server
    if server.fingerprint.startswith(GATEWAY) or "://" in server.label.partition(" ")[0]:
        return False
    is_write = bool(written_paths(call.tool, call.arguments))
    return is_write and pins.of_server(snapshot, call.agent, server.name).keys() >= FILE_SERVER_TOOLS


def describe(snapshot: Snapshot, request: Request) -> Object | None:
    """For the card of a write that has run."""
    if run := runs.get(snapshot, request.id):
        kept_at = run.started_at
    elif request.server.engine and request.status is Status.SUCCEEDED:
        kept_at, _ = rows.kept(snapshot, request) or (0, None)
    else:
        return None
    earlier, obstacle = _last_undo(snapshot, request), _obstacle(snapshot, request)
    return {
        "until": None if obstacle else times.iso(kept_at + limits.UNDO_WINDOW),
        "obstacle": obstacle,
        "request": earlier and {"id": earlier.id, "status": earlier.status},
    }


def _last_undo(snapshot: Snapshot, request: Request) -> Request | None:
    return next(iter(request_queries.undos_of(snapshot, request.id)), None)


def _obstacle(snapshot: Snapshot, request: Request) -> str | None:
    if run := runs.get(snapshot, request.id):
        return (
            "Its content is erased."
            if records.is_erased(snapshot, request)
            else files.obstacle(snapshot, request, run)
        )
    if request.server.engine:
        return rows.obstacle(snapshot, request, _last_undo(snapshot, request))
    if request.status in (*lifecycle.UNCLAIMED, *lifecycle.NEVER_RAN):
        return "It has not run."
    return "Only a write through `sayso db`, a hook or a local filesystem server can be."
