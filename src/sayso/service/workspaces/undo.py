"""The call that takes back changes to files, and why some cannot be."""

from collections.abc import Sequence
from typing import NamedTuple

from sayso.core import lifecycle, limits, local, times
from sayso.core.call import Call, Server
from sayso.core.database import UNDO
from sayso.core.jsontext import Object
from sayso.core.lifecycle import Status
from sayso.core.request import Request
from sayso.service.context import Service
from sayso.service.requests import records
from sayso.service.workspaces import changes
from sayso.store import contents, people, request_queries, runs
from sayso.store.runs import Run
from sayso.store.transaction import Snapshot

_LONGEST_CALL = 24 * limits.HOUR


def obstacle(snapshot: Snapshot, request: Request, run: Run) -> str | None:
    if request.status is Status.RUNNING:
        return "It is still running."
    if undo_id := changes.undone_by(snapshot, run):
        return f"Request {undo_id} has undone it already."
    if not run.spans:
        return "No checkpoint was taken before it ran."
    if run.is_reported and (run.changes is None or changes.has_only_losses(snapshot, run)):
        return "It changed no file that a checkpoint covers."
    if run.started_at + limits.UNDO_WINDOW <= snapshot.now:
        return f"Checkpoints are kept for {times.span(limits.UNDO_WINDOW)}."
    return None


class Selection(NamedTuple):
    taken_back: list[Run]
    unknown: Sequence[str] = ()
    """The calls that were never reported. What came after one may be a person's own work, so it is left out."""
    uncovered: Sequence[str] = ()
    """The commands and edits that had no checkpoint."""


def of_session(snapshot: Snapshot, session: str) -> Selection:
    found = runs.of_session(snapshot, session)
    undos = {run.undone_by for run in found}
    standing = [run for run in found if run.request_id not in undos and not changes.undone_by(snapshot, run)]
    unknown = [run.request_id for run in standing if run.spans and not run.is_reported]
    uncovered = [run.request_id for run in standing if not run.spans and _may_write(snapshot, run)]
    return Selection([run for run in standing if run.changes], unknown, uncovered)


def _may_write(snapshot: Snapshot, run: Run) -> bool:
    request = records.get(snapshot, run.request_id)
    context = records.call_of(snapshot, request).context
    return context["kind"] not in ("read", "other") if context else not request.undoes


def _others(snapshot: Snapshot, taken_back: list[Run]) -> list[list[str | None]]:
    """The spans of other calls that overlap theirs. Only the agent's machine can tell which were in its files."""
    own = {run.request_id for run in taken_back}
    times_taken = [(_moment(before), _moment(after)) for run in taken_back for before, after in run.spans]
    return [
        [before, after]
        for run in runs.that_may_have_changed(snapshot, taken_back[0].started_at - _LONGEST_CALL)
        if run.request_id not in own
        for before, after in run.spans
        if any(_moment(before) < end and _moment(after or before) > start for start, end in times_taken)
    ]


def _moment(checkpoint: str | None) -> str:
    """The second part of a checkpoint's id sorts by the time at which it was taken. None is later than all."""
    return checkpoint.partition("-")[2] if checkpoint else "~"


def call_for(snapshot: Snapshot, request: Request, selection: Selection, session: str | None) -> Call:
    """It has a server of its own, so that the agent's relay does not take it for one of its calls."""
    server = Server(request.server.name, local.FILES, request.server.label)
    arguments: Object = {
        "session": session,
        "requests": [run.request_id for run in selection.taken_back],
        "unknown": list(selection.unknown),
        "uncovered": list(selection.uncovered),
        "spans": [span for run in selection.taken_back for span in run.spans],
        "others": _others(snapshot, selection.taken_back),
    }
    return Call(request.agent, server, UNDO, local.UNDO_DEFINITION, arguments)


class Unclaimed(NamedTuple):
    request: Request
    checkpoint: str
    """One that tells on which machine it can run."""
    is_of_this_home: bool
    """Its agent's only key is in this home, so its checkpoints can be nowhere else."""


def unclaimed(service: Service) -> list[Unclaimed]:
    """The open undos of files."""
    with service.peek() as snapshot:
        return [
            Unclaimed(
                request,
                contents.value(snapshot, request.arguments)["spans"][0][0],
                _is_of_this_home(service, snapshot, request.agent),
            )
            for request in request_queries.needing_a_relay(snapshot)
            if request.server.is_files and request.status in lifecycle.UNCLAIMED
        ]


def _is_of_this_home(service: Service, snapshot: Snapshot, agent: str) -> bool:
    keys = [token for token in people.live_tokens(snapshot, service.clock()) if token.principal == agent]
    return len(keys) == 1 and service.home.agent_key_file(agent).exists()
