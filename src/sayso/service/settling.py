"""Gives an unclaimed request the status that the policy, the votes, the budgets and the grants call for.

It is the only code that approves. It runs when a request is made, at each vote, when the policy or a
grant changes, and once more inside the claim.
"""

from decimal import Decimal
from typing import Any, NamedTuple

import sqlalchemy as sa

from sayso.core import jsontext, lifecycle, limits, roles, times
from sayso.core.call import Call
from sayso.core.lifecycle import Status
from sayso.core.verdict import Action, Charge, Routing, Verdict
from sayso.policy import judge
from sayso.service import allowances, panels, records
from sayso.service.controls import policies, verdicts
from sayso.service.records import is_approval
from sayso.service.requests.preview_reads import PreviewState
from sayso.store.tables import requests
from sayso.store.transaction import Row, Snapshot, Transaction

_UNKNOWN_LIKE_IT = sa.select(requests.c.id).where(
    requests.c.likeness == sa.bindparam("likeness"), requests.c.status == Status.UNKNOWN
)


class _Ruling(NamedTuple):
    status: Status
    verdict: Verdict
    voters: tuple[str, ...] = ()
    grant: str | None = None


def judged_call(snapshot: Snapshot, request: Row) -> Call:
    """A later round that its first round's approval covers is judged as that first round."""
    call = records.call_of(snapshot, request)
    return call if request.authority == request.id else call._replace(input=None)


def settle(
    transaction: Transaction,
    request: Row,
    actor: str = roles.SAYSO,
    *,
    verdict: Verdict | None = None,
    may_allow: bool = True,
    is_voting: bool = False,
) -> Row:
    """`verdict` saves judging again. Without `may_allow`, a request that people were asked about stays theirs.

    Votes approve a pending request only as one is cast: those who voted under a larger quorum counted on others.
    """
    if verdict is None and policies.controls(transaction).policy is None:
        return request
    call = judged_call(transaction, request)
    may_allow = may_allow or request.status == Status.APPROVED
    counts_votes = is_voting or request.status == Status.APPROVED or request.authority != request.id
    verdict = verdict or verdict_on(transaction, request, call)
    status, verdict, voters, grant = _rule(
        transaction,
        request,
        call,
        verdict,
        may_allow and not (is_approval(request) or request.needs_a_person),
        counts_votes,
    )
    values = {**columns_of(verdict), "grant_id": grant}
    if (verdict.uses_preview or grant) and request.preview_state == PreviewState.MEASURED:
        values["bound_to"] = request.bound_to or request.preview
    escalations = panels.panel_of(request, verdict).escalations or None
    facts = {
        **grounds(transaction, verdict),
        "grant": grant,
        "voters": voters or None,
        "escalations": escalations,
    }
    before = request
    if status != request.status:
        if status == Status.PENDING:
            values["expires_at"] = transaction.now + (verdict.lifetime or limits.PENDING_LIFETIME)
        values |= {"decided_by": ", ".join(voters) or None, "decided_at": transaction.now if voters else None}
        request = records.move(transaction, request, status, actor, facts, **values)
    else:
        if status == Status.APPROVED:
            values["decided_by"] = ", ".join(voters) or None
        elif verdict.lifetime:
            values["expires_at"] = min(request.expires_at, transaction.now + verdict.lifetime)
        if any(getattr(request, name) != value for name, value in values.items()):
            request = records.update(transaction, request, **values)
            facts |= {"verdict": verdict.action, "reason": verdict.reason}
            records.log(transaction, request, "request.judged", roles.SAYSO, **facts)
    if request.status == Status.PENDING and _asks_anew(before, request):
        request = panels.summon(transaction, request)
    if grant:
        panels.admit(transaction, request, allowances.giver_of(transaction, grant))
    if request.status == Status.APPROVED and is_approval(request) and not policies.controls(transaction).halt:
        return records.move(transaction, request, Status.RELEASED, roles.SAYSO)
    return request


def _asks_anew(before: Row, after: Row) -> bool:
    return (before.status, before.quorum, before.routing) != (after.status, after.quorum, after.routing)


def settle_after_preview(transaction: Transaction, request: Row) -> None:
    """Once the preview is in or late, the rules that use it can be applied, and the votes that waited count."""
    evaluation = verdicts.evaluation_of(transaction, judged_call(transaction, request))
    if (
        evaluation
        and any(rule.uses_preview for rule in evaluation.terms.rules)
        and request.expires_at > transaction.now
    ):
        has_waited = transaction.now <= request.preview_due + limits.RECONNECT_GRACE
        settle(transaction, request, is_voting=has_waited)


def verdict_on(snapshot: Snapshot, request: Row, call: Call) -> Verdict:
    if is_approval(request):
        return verdicts.verdict_on_approval(snapshot, call)
    return verdicts.verdict_on(snapshot, call)


def columns_of(verdict: Verdict) -> dict[str, Any]:
    """A verdict, as columns of its request."""
    return {
        "reason": verdict.reason,
        "rules": jsontext.dump(verdict.rules),
        "quorum": jsontext.canonical(verdict.quorum),
        "routing": None if verdict.routing == Routing() else jsontext.dump(verdict.routing),
    }


def grounds(snapshot: Snapshot, verdict: Verdict) -> dict[str, Any]:
    """A verdict, as facts of a log entry."""
    return {
        "policy": policies.controls(snapshot).policy,
        "rules": verdict.rules or None,
        "quorum": verdict.quorum or None,
        "bars_requester": verdict.routing.bars_requester or None,
    }


def settle_all(transaction: Transaction, *conditions: sa.ColumnElement[bool], may_allow: bool) -> None:
    unclaimed = sa.select(requests).where(requests.c.status.in_(lifecycle.UNCLAIMED), *conditions)
    for request in transaction.all(
        unclaimed.where(requests.c.expires_at > transaction.now).order_by(requests.c.number)
    ):
        settle(transaction, request, may_allow=may_allow)


def _rule(
    transaction: Transaction, request: Row, call: Call, verdict: Verdict, may_allow: bool, counts_votes: bool
) -> _Ruling:
    if verdict.action is Action.DENY:
        return _Ruling(Status.DENIED, verdict)
    if request.seen_before_edit or (verdict.uses_preview and request.preview_state == PreviewState.WANTED):
        return _Ruling(Status.PENDING, verdict)  # Votes are kept, and count once the preview is in.
    voters = panels.voters_of(transaction, request)
    panel = panels.panel_of(request, verdict)
    if counts_votes and panel.is_met(voters):
        allowances.take(transaction, request, ())
        return _Ruling(Status.APPROVED, verdict, tuple(name for name in voters if name not in panel.barred))
    verdict = within_budgets(transaction, verdict, request.authority)
    if lost := transaction.value(_UNKNOWN_LIKE_IT, likeness=request.likeness):
        reason = f"It looks like a repeat of request {lost}, whose outcome is unknown, so only a person can allow it."
        verdict = verdict._replace(action=Action.ASK, reason=reason, needs_a_person=True)
    if may_allow and verdict.action is Action.ALLOW:
        charges = ((allowances.budget_account(charge.rule), charge.amount) for charge in verdict.charges)
        allowances.take(transaction, request, charges)
        return _Ruling(Status.APPROVED, verdict)
    if may_allow and (grant := _usable_grant(transaction, request, call, verdict)):
        allowances.take(transaction, request, [(allowances.grant_account(grant.id), Decimal(1))])
        reason = (
            f"Grant {grant.id}, given by {grant.granted_by} until {times.iso(grant.expires_at)}, allows it."
        )
        return _Ruling(Status.APPROVED, verdict._replace(reason=reason), grant=grant.id)
    allowances.take(transaction, request, ())
    return _Ruling(
        Status.PENDING, verdict if verdict.action is Action.ASK else verdict._replace(reason=request.reason)
    )


def within_budgets(transaction: Transaction, verdict: Verdict, authority: str) -> Verdict:
    def spent(charge: Charge) -> Decimal:
        account = allowances.budget_account(charge.rule)
        return allowances.used(transaction, account, transaction.now - charge.window, authority)

    return judge.within_budgets(verdict, spent)


def _usable_grant(transaction: Transaction, request: Row, call: Call, verdict: Verdict) -> Row | None:
    grant = (
        allowances.grant_for(transaction, request, call, panels.panel_of(request, verdict))
        if not call.has_answers and not verdict.needs_a_person
        else None
    )
    evaluation = grant and verdicts.evaluation_of(transaction, call)
    return grant if evaluation and evaluation.obstacle is None else None
