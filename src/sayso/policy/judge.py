"""From a call to a verdict."""

from collections.abc import Callable
from decimal import Decimal

from sayso.core import times
from sayso.core.call import Call
from sayso.core.verdict import Action, Charge, Verdict
from sayso.policy.batches import BatchEvaluation
from sayso.policy.evaluation import Evaluation
from sayso.policy.pins import Pin
from sayso.policy.rules import Policy


def evaluate(policy: Policy, call: Call, standing: Pin) -> Evaluation:
    wraps_calls = policy.terms(call.agent, call.server.name, call.tool).wrappings
    return (BatchEvaluation if wraps_calls else Evaluation)(policy, call, standing)


def judge(policy: Policy, call: Call, standing: Pin) -> Verdict:
    return evaluate(policy, call, standing).verdict()


def within_budgets(verdict: Verdict, spent: Callable[[Charge], Decimal]) -> Verdict:
    """`verdict`, or a hold if the call would take any budget past its limit."""
    for charge in verdict.charges:
        if spent(charge) + charge.amount > charge.limit:
            budget = f"{charge.limit} in {times.span(charge.window)}"
            reason = f"It would take rule {charge.rule} past its budget of {budget}."
            return Verdict(Action.ASK, reason, (charge.rule,), lifetime=charge.lifetime, needs_a_person=True)
    return verdict
