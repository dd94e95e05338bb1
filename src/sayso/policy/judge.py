"""From a call to a verdict."""

from collections.abc import Callable
from decimal import Decimal

from sayso.core import times
from sayso.core.call import Call
from sayso.core.verdict import Action, Charge, Verdict
from sayso.policy.batches import BatchHearing
from sayso.policy.hearing import Hearing
from sayso.policy.rules import Policy
from sayso.policy.standing import Standing


def hear(policy: Policy, call: Call, standing: Standing) -> Hearing:
    wraps_calls = policy.terms(call.agent, call.server.name, call.tool).wrappings
    return (BatchHearing if wraps_calls else Hearing)(policy, call, standing)


def judge(policy: Policy, call: Call, standing: Standing) -> Verdict:
    return hear(policy, call, standing).verdict()


def within_budgets(verdict: Verdict, spent: Callable[[Charge], Decimal]) -> Verdict:
    """`verdict`, or a hold if the call would take any budget past its limit."""
    for charge in verdict.charges:
        if spent(charge) + charge.amount > charge.limit:
            budget = f"{charge.limit} in {times.span(charge.window)}"
            reason = f"It would take rule {charge.rule} past its budget of {budget}."
            return Verdict(Action.ASK, reason, (charge.rule,), lifetime=charge.lifetime, needs_a_person=True)
    return verdict
