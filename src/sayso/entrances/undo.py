"""Carries out an undo of files, on the machine that has its checkpoints. To the service it is a relay."""

from contextlib import closing

from sayso.client.attempt import Attempt
from sayso.config.home import Home
from sayso.core import local
from sayso.core.errors import SaysoError
from sayso.core.jsontext import Object
from sayso.core.preview_reading import failed
from sayso.core.protocol import Gate, PreviewRead, PreviewReply, Start
from sayso.entrances import checkpoints
from sayso.workspace import undo
from sayso.workspace.reversal import Spans


def carry_out(home: Home, gate: Gate, request_id: str) -> None:
    """Returns once the request, or the last that took its place, has ended."""
    states: list[str] = []

    def read(asked: PreviewRead) -> PreviewReply:
        try:
            plan = undo.plan(home.path, *_spans(asked["arguments"]))
        except SaysoError as error:
            return failed(" ".join(str(error).split())[:1000])
        states.append(plan.state)
        return local.reply_with(plan._asdict())

    start = Start(session=None, checkpoints=[], problem=None)
    with closing(Attempt(gate, local.UNDO_DEFINITION, read, lambda: start)) as attempt:
        attempt.resume(request_id)
        if (claim := attempt.wait_and_claim(None)) is None:
            return
        if not attempt.is_bound:
            attempt.record(
                "failed", reason="It was approved before its diff was shown, so nothing was changed."
            )
            return
        attempt.record(
            "unknown", reason="The undo was cut short. Ask for it again to see what is left to do."
        )
        try:
            own, others = _spans(claim["arguments"])
            spans = undo.apply(home.path, own, states[-1], others)
        except SaysoError as error:
            attempt.record("failed", local.reply_of_error(str(error)))
        else:
            attempt.record("succeeded", changes=checkpoints.changes_of(home, spans))


def _spans(arguments: Object) -> tuple[Spans, Spans]:
    return [tuple(span) for span in arguments["spans"]], [tuple(span) for span in arguments["others"]]
