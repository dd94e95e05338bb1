"""The only code that approves. It gives an unclaimed request the status that its facts call for.

In this order:
1. A denial ends the request.
2. It waits for a preview that its rules or an edit's votes depend on.
3. Enough votes approve it.
4. A rule allows it, if its budgets have room and no call like it has an unknown outcome.
5. A grant allows it, on the same conditions.
6. Otherwise it waits for people.
"""

from collections.abc import Mapping
from decimal import Decimal
from enum import Enum, auto
from typing import NamedTuple

from sayso.core import limits, roles, times
from sayso.core.events import Details
from sayso.core.lifecycle import Status
from sayso.core.records import Controls, Grant
from sayso.core.request import Judgement, PreviewState, Request, Share
from sayso.core.verdict import Action, Verdict
from sayso.decision import approvers
from sayso.decision.change import Change, log, move
from sayso.policy.quorum import People


class Facts(NamedTuple):
    """What holds for one request, at one version of the controls."""

    controls: Controls
    verdict: Verdict
    """The policy's, on the call as it stands."""
    people: People = {}
    """Everyone who can decide, with their groups."""
    grants: tuple[Grant, ...] = ()
    """Those that are not revoked, and whose tool and bounds fit the call."""
    spent: Mapping[str, Decimal] = {}
    """What other requests have taken from each of `accounts`."""


class Trigger(Enum):
    """Why a request is ruled on. That says what may approve it if it is pending."""

    CALL = auto()
    """The agent has made, repeated or claimed its call, or a grant has been given: a rule or a grant may."""
    VOTE = auto()
    """Only votes may. They count only as one is cast, since those who voted under a larger quorum relied on others."""
    PREVIEW = auto()
    """The preview that it waited for has come: any of them may."""
    REVIEW = auto()
    """The controls or the call have changed: nothing may. A request that people were asked about stays theirs."""


class _Ruling(NamedTuple):
    status: Status
    verdict: Verdict
    voters: tuple[str, ...] = ()
    grant: Grant | None = None
    takes: Mapping[str, Decimal] | None = {}
    """None leaves the request's shares as they are."""


def budget_account(rule_name: str) -> str:
    return f"budget:{rule_name}"


def grant_account(grant_id: str) -> str:
    return f"grant:{grant_id}"


def is_for(grant: Grant, request: Request) -> bool:
    """Whether it is for the same agent and the same tool, unchanged, on the same server."""
    tool = (request.agent, request.server.name, request.server.fingerprint, request.tool, request.definition)
    return (grant.agent, grant.server, grant.server_fingerprint, grant.tool, grant.definition) == tool


def accounts(verdict: Verdict, grants: tuple[Grant, ...], now: float) -> dict[str, float]:
    """The accounts that a ruling may take from, each with the time after which a share counts."""
    budgets = {budget_account(charge.rule): now - charge.window for charge in verdict.charges}
    return budgets | {grant_account(grant.id): 0 for grant in grants}


def create(request: Request, facts: Facts, now: float) -> Change:
    verdict = _within_budgets(facts)
    request = _under(request, verdict)
    if verdict.lifetime:  # A rule can only shorten the time that an agent has asked for.
        ends = now + verdict.lifetime
        request = request._replace(expires_at=min(ends, request.expires_at) if request.is_approval else ends)
    change = log(
        approvers.involve(request, request.requester) if request.requester else request,
        "request.created",
        (request.is_asked_by_a_person and request.requester) or request.agent,
        **Details(verdict=verdict.action, reason=verdict.reason)
        | _grounds(facts, verdict)
        | Details(
            server_fingerprint=request.server.fingerprint,
            definition=request.definition,
            continues=request.continues,
            undoes=request.undoes,
            covered=request.is_covered or None,
            requester=request.requester,
            content={"arguments": request.arguments} | ({"input": request.input} if request.input else {}),
        ),
    )
    change = change.then(_apply(change.request, facts, Trigger.CALL, now, roles.SAYSO))
    return (
        change.then(approvers.ask(change.request, now)) if change.request.status is Status.PENDING else change
    )


def rule(request: Request, facts: Facts, trigger: Trigger, now: float, actor: str = roles.SAYSO) -> Change:
    """With no good policy nothing is claimed, so the request can stay as it is until there is one."""
    return _apply(request, facts, trigger, now, actor) if facts.controls.policy else Change(request)


def _decide(request: Request, facts: Facts, trigger: Trigger, now: float) -> _Ruling:
    verdict, was_approved = facts.verdict, request.status is Status.APPROVED
    if verdict.action is Action.DENY:  # 1
        return _Ruling(Status.DENIED, verdict, takes=None)

    preview = request.preview  # 2
    if preview.seen_before_edit or (verdict.uses_preview and preview.state is PreviewState.WANTED):
        return _Ruling(Status.PENDING, _within_budgets(facts), takes=None)

    if was_approved or request.is_covered or trigger in (Trigger.VOTE, Trigger.PREVIEW):  # 3
        judged = _under(request, verdict)
        asked, voters = approvers.of(judged), approvers.voters(judged, facts.people)
        if asked.is_met(voters):
            return _Ruling(
                Status.APPROVED, verdict, tuple(name for name in voters if name not in asked.barred)
            )

    verdict = _within_budgets(facts)
    if request.unknown_twin:
        reason = (
            f"It looks like a repeat of request {request.unknown_twin}, whose outcome is unknown, "
            "so only a person can allow it."
        )
        verdict = verdict._replace(action=Action.ASK, reason=reason, needs_a_person=True)
    is_for_people = request.is_approval or request.needs_a_person
    if not is_for_people and (was_approved or trigger in (Trigger.CALL, Trigger.PREVIEW)):
        if verdict.action is Action.ALLOW:  # 4
            charges = {budget_account(charge.rule): charge.amount for charge in verdict.charges}
            return _Ruling(Status.APPROVED, verdict, takes=charges)
        if not verdict.needs_a_person and (grant := _usable_grant(_under(request, verdict), facts, now)):  # 5
            until = times.iso(grant.expires_at)
            reason = f"Grant {grant.id}, given by {grant.granted_by} until {until}, allows it."
            use = {grant_account(grant.id): Decimal(1)}
            return _Ruling(Status.APPROVED, verdict._replace(reason=reason), grant=grant, takes=use)

    reason = verdict.reason if verdict.action is Action.ASK else request.reason  # 6
    return _Ruling(Status.PENDING, verdict._replace(reason=reason))


def _within_budgets(facts: Facts) -> Verdict:
    """The policy's verdict, or a hold if the call would take any budget past its limit."""
    for charge in facts.verdict.charges:
        if facts.spent[budget_account(charge.rule)] + charge.amount > charge.limit:
            budget = f"{charge.limit} in {times.span(charge.window)}"
            reason = f"It would take rule {charge.rule} past its budget of {budget}."
            held = Verdict(Action.ASK, reason, (charge.rule,), lifetime=charge.lifetime, needs_a_person=True)
            return held._replace(routing=facts.verdict.routing)
    return facts.verdict


def _usable_grant(request: Request, facts: Facts, now: float) -> Grant | None:
    for grant in facts.grants:
        has_uses = grant.uses is None or facts.spent[grant_account(grant.id)] < grant.uses
        if has_uses and grant.expires_at > now and not _shortfall(grant, request, facts.people):
            return grant
    return None


def _shortfall(grant: Grant, request: Request, people: People) -> str | None:
    """A grant stands for the vote of the person who gave it, so it is enough only where that vote would be."""
    if request.routing.needs_passkey and not grant.is_signed:
        return "The call needs a passkey, and the grant was not signed with one."
    is_enough = approvers.of(request).is_met({grant.granted_by: people.get(grant.granted_by, set())})
    return None if is_enough else f"{grant.granted_by} could not approve the call alone."


def grant_obstacle(grant: Grant, request: Request, facts: Facts) -> str | None:
    """Why the call of `request` would not pass if it were made again, although it fits the grant."""
    verdict = _within_budgets(facts)
    if verdict.action is Action.ALLOW:
        return None
    # Whether a preview can be made is not known before the call.
    if verdict.action is Action.DENY or (verdict.needs_a_person and not verdict.uses_preview):
        return verdict.reason
    return _shortfall(grant, _under(request, verdict), facts.people)


def _apply(before: Request, facts: Facts, trigger: Trigger, now: float, actor: str) -> Change:
    status, verdict, voters, grant, takes = _decide(before, facts, trigger, now)
    request = _under(before, verdict)._replace(grant_id=grant and grant.id)
    if (verdict.uses_preview or grant) and (shown := request.preview.measured):
        request = request._replace(
            preview=request.preview._replace(approved=request.preview.approved or shown)
        )
    if Status.APPROVED in (status, before.status):
        request = request._replace(decided_by=", ".join(voters) or None)
    if status is not before.status:
        request = request._replace(decided_at=now if voters else None)
    if status is Status.PENDING and before.status is Status.APPROVED:
        request = request._replace(expires_at=now + (verdict.lifetime or limits.PENDING_LIFETIME))
    elif status is Status.PENDING and verdict.lifetime:
        request = request._replace(expires_at=min(request.expires_at, now + verdict.lifetime))
    is_news = request != before

    if (
        status is Status.PENDING and request.unknown_twin
    ):  # Should its twin turn out to have run, no rule may.
        request = request._replace(needs_a_person=True)

    # These are bookkeeping, which the log does not tell.
    request = request._replace(
        judgement=Judgement(facts.controls.version, facts.controls.policy, facts.verdict)
    )
    if takes is not None:
        request = request._replace(
            shares=tuple(Share(*each, round(now, 3)) for each in sorted(takes.items()))
        )
    if grant:
        request = approvers.involve(request, grant.granted_by)

    grounds = _grounds(facts, verdict) | Details(
        grant=request.grant_id, voters=voters or None, escalations=approvers.of(request).escalations or None
    )
    if status is not before.status:
        change = move(request, status, actor, now, **Details(reason=verdict.reason) | grounds)
    elif is_news:
        grounds |= Details(verdict=verdict.action, reason=verdict.reason)
        change = log(request, "request.judged", roles.SAYSO, **grounds)
    else:
        change = Change(request)

    if status is Status.PENDING and (status, request.quorum, request.routing) != (
        before.status,
        before.quorum,
        before.routing,
    ):
        return change.then(approvers.ask(change.request, now))
    if status is Status.APPROVED and request.is_approval and not facts.controls.halt:
        return change.then(move(change.request, Status.RELEASED, roles.SAYSO, now))
    return change


def _under(request: Request, verdict: Verdict) -> Request:
    return request._replace(
        reason=verdict.reason, rules=verdict.rules, quorum=verdict.quorum, routing=verdict.routing
    )


def _grounds(facts: Facts, verdict: Verdict) -> Details:
    return Details(
        policy=facts.controls.policy,
        rules=verdict.rules or None,
        quorum=verdict.quorum or None,
        bars_requester=verdict.routing.bars_requester or None,
        needs_passkey=verdict.routing.needs_passkey or None,
        is_transient=facts.verdict.is_transient or None,
    )
