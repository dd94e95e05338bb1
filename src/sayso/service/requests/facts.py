"""Gathers the facts that `decision` needs for one request."""

from collections.abc import Hashable

from sayso.core.call import Call
from sayso.core.records import Grant
from sayso.core.request import Judgement, Request
from sayso.core.verdict import Action, Verdict
from sayso.decision import rule
from sayso.decision.change import Change
from sayso.decision.rule import Facts, Trigger
from sayso.policy.grants import Bounds
from sayso.service.controls import verdicts
from sayso.service.people import directory
from sayso.service.requests import records
from sayso.store import accounts, contents, grants
from sayso.store.transaction import Snapshot, Transaction


def of(transaction: Transaction, request: Request, key: Hashable = None) -> Facts:
    """Locks the accounts that the request may take from.

    `key` names its call for `Snapshot.compute` where this transaction made the digests, which differ at each start.
    """
    key = key or (request.digest, request.preview.facts)
    verdict = verdict_of(transaction, request, key)
    fitting = _grants(transaction, request, key) if verdict.action is Action.ASK else ()
    spent = accounts.spent_by_others(
        transaction, rule.accounts(verdict, fitting, transaction.now), request.shares
    )
    return Facts(transaction.controls, verdict, directory.everyone(transaction), fitting, spent)


def rule_on(transaction: Transaction, request: Request, trigger: Trigger, key: Hashable = None) -> Change:
    return rule.rule(request, of(transaction, request, key), trigger, transaction.now)


def verdict_of(snapshot: Snapshot, request: Request, key: Hashable = None) -> Verdict:
    """The stored one, unless the controls have changed since."""
    known = request.judgement
    if known and known.version == snapshot.controls.version and not known.verdict.is_transient:
        return known.verdict
    key = key or (request.digest, request.preview.facts)
    call = _judged_call(snapshot, request)
    return snapshot.compute(
        ("verdict", key), lambda fresh: verdicts.verdict_on(fresh, call, request.is_approval)
    )


def judged(snapshot: Snapshot, request: Request, verdict: Verdict) -> Request:
    return request._replace(judgement=Judgement(snapshot.controls.version, snapshot.controls.policy, verdict))


def _judged_call(snapshot: Snapshot, request: Request) -> Call:
    """A later round that its first round's approval covers is judged as that first round."""
    call = records.call_of(snapshot, request)
    return call._replace(input=None) if request.is_covered else call


def bounds_of(snapshot: Snapshot, grant: Grant) -> Bounds:
    return snapshot.cached(("bounds", grant.id), lambda: Bounds(*contents.value(snapshot, grant.bounds)))


def _grants(transaction: Transaction, request: Request, key: Hashable) -> tuple[Grant, ...]:
    for_tool = [grant for grant in grants.live(transaction, transaction.now) if rule.is_for(grant, request)]
    if not for_tool:
        return ()
    call = _judged_call(transaction, request)
    bounds = {grant.id: bounds_of(transaction, grant) for grant in for_tool}

    def fitting(fresh: Snapshot) -> set[str]:
        found = {grant_id for grant_id, each in bounds.items() if each.admit(call)}
        return found if found and verdicts.is_grantable(fresh, call) else set()

    ids = transaction.compute(("grants", key, *bounds), fitting)
    return tuple(grant for grant in for_tool if grant.id in ids)
