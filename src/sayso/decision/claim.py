"""The claim, which gives one relay the right to send a call once, and the report that ends it."""

from enum import Enum
from typing import NamedTuple

from sayso.core import lifecycle, roles
from sayso.core.call import digest_of
from sayso.core.lifecycle import Status
from sayso.core.protocol import Question
from sayso.core.records import Controls, Relay
from sayso.core.request import Request
from sayso.core.verdict import Action
from sayso.decision.change import Change, Notice, log, move, tool_changed
from sayso.decision.rule import Facts, Trigger, rule

NO_CHECKPOINT = "It could not be undone, since no checkpoint could be taken."
_UNLISTED = digest_of(None)


class Target(Enum):
    """What the relay found when it made the preview's reads again."""

    SAME = ""
    CHANGED = "had changed since it was approved"
    UNREADABLE = "could not be looked at again"


class Attempt(NamedTuple):
    relay: Relay
    definition: str | None
    """The digest of the tool as it is listed now. None if the server would not list its tools."""
    target: Target | None = None
    is_hook: bool = False
    """A hook leaves the call to its client, and may hear no outcome."""
    no_checkpoint: str | None = None
    """Why none could be taken."""
    spare_id: str = ""
    """For the request that takes this one's place if its target is not the same."""


class Outcome(NamedTuple):
    status: Status
    reason: str | None = None
    result: str | None = None
    question: Question | None = None
    effect: str | None = None
    """Whether the previewed effect was `seen`, `missing` or `exceeded` afterwards."""


def may_claim(request: Request, relay: Relay, controls: Controls) -> bool:
    """An approved call runs only while an agent waits for it, and only on its own relay while that lives."""
    if request.status is not Status.APPROVED or not request.is_awaited or controls.halt:
        return False
    return request.relay_id == relay.id or (request.server == relay.server and request.is_relay_gone)


def claim(request: Request, facts: Facts, attempt: Attempt, now: float) -> Change:
    if not may_claim(request, attempt.relay, facts.controls):
        return Change(request)
    if attempt.definition is None and request.definition != _UNLISTED:
        return Change(request)  # Nothing shows that the tool has changed, nor that it has not.
    if attempt.definition not in (None, request.definition):
        return tool_changed(request, now)
    change = rule(request, facts, Trigger.CALL, now)
    request = change.request
    if request.status is not Status.APPROVED:
        return change
    if attempt.no_checkpoint and not request.decided_by:
        reason = f"{NO_CHECKPOINT} {attempt.no_checkpoint}"
        held = facts._replace(verdict=facts.verdict._replace(action=Action.ASK, reason=reason))
        return change.then(rule(request._replace(needs_a_person=True), held, Trigger.CALL, now))
    if request.preview.approved and not request.server.engine:  # `sayso db` checks inside its transaction.
        if attempt.target is None:
            return change  # The answer tells the relay which reads to bring.
        if attempt.target is not Target.SAME:
            reason = (
                f"What the call acts on {attempt.target.value}. Request {attempt.spare_id} takes its place."
            )
            request = request._replace(asked_again_as=attempt.spare_id)
            return change.then(move(request, Status.STALE, roles.SAYSO, now, reason=reason))
        change = change.then(log(request, "preview.confirmed", roles.SAYSO, preview=request.preview.approved))
    request = request._replace(relay_id=attempt.relay.id, claimed_by=attempt.relay.id)
    status = Status.RELEASED if attempt.is_hook else Status.RUNNING
    return change.then(move(request, status, attempt.relay.agent, now))


def report(request: Request, outcome: Outcome, now: float) -> Change:
    """For a request that is running or released, or that has become `unknown` meanwhile."""
    if request.status is Status.UNKNOWN:
        request = request._replace(
            collected_at=None, reason="Its outcome was unknown until its relay reported."
        )
    change = move(
        request._replace(result=outcome.result, question=outcome.question),
        outcome.status,
        request.agent,
        now,
        reason=outcome.reason or None,
        content={"result": outcome.result} if outcome.result else None,
        asks=True if outcome.question else None,
        effect=outcome.effect,
    )
    return change.telling(Notice.EXCEEDED) if outcome.effect == "exceeded" else change


def correct(request: Request, outcome: Outcome, person: str) -> Change:
    """The relay's late report outranks what `person` had found. The log keeps both."""
    found = "ran" if request.status is Status.SUCCEEDED else "did not run"
    reason = f"{person} had found that it {found}. The relay has since reported that it {outcome.status}."
    collected_at = request.collected_at if outcome.status is request.status else None
    return log(
        request._replace(
            status=outcome.status, reason=reason, result=outcome.result, collected_at=collected_at
        ),
        "outcome.reported",
        request.agent,
        status=outcome.status,
        was=request.status,
        reason=reason,
        content={"result": outcome.result} if outcome.result else None,
    ).telling(Notice.CHANGED)


def after_restore(request: Request, now: float) -> Change:
    """The store is an older copy, so an approval in it may have been used since."""
    request = request._replace(question=None)  # Its answer would run under the approval of the first round.
    if request.status not in lifecycle.OPEN:
        return Change(request)
    change = log(request, "store.restored", roles.SAYSO)
    if request.status is Status.PENDING:
        return change._replace(request=request._replace(votes=(), needs_a_person=True))
    reason = "The store was restored from a backup, and this call may have run since that was made."
    if request.is_approval:
        return change.then(move(request, Status.EXPIRED, roles.SAYSO, now, reason=reason))
    if request.status is Status.APPROVED:
        change = change.then(
            move(request._replace(claimed_by=request.relay_id), Status.RUNNING, roles.SAYSO, now)
        )
    return change.then(move(change.request, Status.UNKNOWN, roles.SAYSO, now, reason=reason))
