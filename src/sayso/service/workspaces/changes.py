"""Records what a call changed on its agent's machine, and tells people of it."""

from sayso.core import display, jsontext, limits, local, times
from sayso.core.errors import Conflict, InvalidInput, NotFound
from sayso.core.jsontext import Object
from sayso.core.lifecycle import Status
from sayso.core.protocol import FileChanges, ReportRelease, Start
from sayso.core.request import Request
from sayso.core.roles import Actor, Permission
from sayso.decision import claim
from sayso.decision.change import Change, log
from sayso.service.context import Service
from sayso.service.people import credentials
from sayso.service.requests import presence, records
from sayso.store import contents, runs
from sayso.store.runs import Run
from sayso.store.transaction import Snapshot, Transaction

_PAGE = 200
_LAST_TURN = 2**62


def note_start(transaction: Transaction, request: Request, start: Start) -> None:
    """An undo belongs to the session of what it takes back."""
    undone = runs.get(transaction, request.undoes) if request.undoes else None
    spans: list[list[str | None]] = [[each, None] for each in start["checkpoints"] or ()]
    session = undone.session if undone else start["session"]
    runs.add(transaction, Run(request.id, transaction.now, session, spans))


def note_end(
    transaction: Transaction, request: Request, found: FileChanges | None, status: str | None
) -> None:
    """Only the first report counts."""
    run = runs.get(transaction, request.id)
    if run is None or run.is_reported or found is None or records.is_erased(transaction, request):
        return
    digest = None
    if found["files"] or found["refs"]:
        digest = contents.keep(transaction, {key: value for key, value in found.items() if key != "spans"})
        told = log(request, "files.changed", request.agent, count=found["count"], content={"changes": digest})
        transaction.events += told.events
    spans: list[list[str | None]] = [[*span] for span in found["spans"]]
    spans = spans or [[before, before] for before, _ in run.spans]  # It turned out not to run.
    runs.update(transaction, run._replace(spans=spans, is_reported=True, changes=digest))
    if request.undoes and status == Status.SUCCEEDED:
        named = (
            runs.get(transaction, each) for each in contents.value(transaction, request.arguments)["requests"]
        )
        undone = [each.request_id for each in named if each and not has_only_losses(transaction, each)]
        runs.mark_undone(transaction, undone, request.id)


def _file(path: str, change: str) -> Object:
    how, _, gap = change.partition(", ")
    return {"path": path, "change": how} | ({"is_lost": True} if gap else {})


def has_only_losses(snapshot: Snapshot, run: Run) -> bool:
    """Whether no checkpoint covers anything that it changed."""
    found = contents.value(snapshot, run.changes)
    if not found or found["refs"] or found["count"] > len(found["files"]):
        return False
    return all(_file(*file).get("is_lost") for file in found["files"])


def report_release(service: Service, agent: Actor, reported: ReportRelease) -> None:
    """A hook has heard how its client's call ended."""

    def work(transaction: Transaction) -> None:
        request = records.get(transaction, reported.request, agent.name)
        credentials.check(transaction, agent, Permission.CALL, transaction.now)
        presence.check_reach(agent, request.server.name)
        if request.is_approval or runs.get(transaction, request.id) is None:
            raise Conflict(f"Request {request.id} was not released to a hook.")
        if request.status is Status.RELEASED:
            note_end(transaction, request, reported.changes, reported.status)
            outcome = reported.status and claim.Outcome(Status(reported.status), reported.reason)
            change = claim.report(request, outcome, transaction.now) if outcome else Change(request)
            records.save(transaction, request, change)

    service.transact(work, records.lock_on(reported.request))


def undone_by(snapshot: Snapshot, run: Run) -> str | None:
    """The undo that stands. One that was itself undone does not."""
    chain = [run]
    while (later := chain[-1].undone_by) and (undo := runs.get(snapshot, later)):
        chain.append(undo)
    return None if len(chain) % 2 else run.undone_by


def session_named(snapshot: Snapshot, person: Actor, typed: str) -> str:
    start = typed.strip()
    found = runs.sessions_from(snapshot, records.audiences_of(snapshot, person), start) if start else []
    if not found:
        raise NotFound(f"No session {typed[:80]!r} has changed anything. `sayso changes` lists them.")
    if len(found) > 1 and found[0] != start:
        raise InvalidInput(f"Several sessions start with {start[:80]!r}. Give more of the id.")
    return found[0]


def of_request(snapshot: Snapshot, request: Request) -> Object | None:
    """None unless the call ran where Sayso could look at its files."""
    run = runs.get(snapshot, request.id)
    if run is None:
        return None
    found = contents.value(snapshot, run.changes) or {}
    return {
        "session": run.session,
        "is_known": run.is_reported and bool(run.spans) and bool(found or not run.changes),
        "files": [_file(*file) for file in found.get("files", ())],
        "file_count": found.get("count", 0),
        "refs": [
            {"name": name, "from": old, "to": new, "words": local.ref_move(name or "", old, new)}
            for name, old, new in found.get("refs", ())
        ],
        "left_out": found.get("left_out", []),
        "undone_by": undone_by(snapshot, run),
    }


def listed(service: Service, person: Actor, session: str | None, since: float, before: int | None) -> Object:
    """A page of the calls that ran, newest first. `next` is the `before` of the page after it."""
    service.require(person, Permission.VIEW)
    with service.read() as snapshot:
        named = None if session is None else session_named(snapshot, person, session)
        theirs = records.audiences_of(snapshot, person)
        found = runs.sent(snapshot, theirs, named, since, before or _LAST_TURN, _PAGE)
        return {
            "changes": [_line(snapshot, request) for request in found],
            "next": found[-1].turn if len(found) == _PAGE else None,
        }


def _project(snapshot: Snapshot, request: Request, context: local.Context | None) -> str | None:
    """An undo is in the project of what it takes back."""
    while request.undoes:
        request = records.get(snapshot, request.undoes)
        context = records.call_of(snapshot, request).context
    return context["workspace"] if context else None


def _line(snapshot: Snapshot, request: Request) -> Object:
    call = records.call_of(snapshot, request)
    context, command = call.context, call.arguments.get("command")
    is_command = context is not None and context["kind"] == "shell" and isinstance(command, str)
    arguments = None if is_command or request.undoes else jsontext.dump(call.arguments).decode()
    return {
        "id": request.id,
        "time": times.iso(request.ended_at or request.created_at),
        "status": request.status,
        "agent": request.agent,
        "server": request.server.name,
        "tool": request.tool,
        "project": _project(snapshot, request, context),
        "mode": context and context.get("mode"),
        "command": display.shortened(str(command), limits.EXCERPT_CHARS) if is_command else None,
        "paths": context["paths"] if context else [],
        "arguments": arguments and display.shortened(arguments, limits.EXCERPT_CHARS),
        "decided_by": request.decided_by,
        "undoes": call.arguments.get("requests", [request.undoes]) if request.undoes else [],
        **(of_request(snapshot, request) or {"session": None, "is_known": False, "files": [], "refs": []}),
    }
