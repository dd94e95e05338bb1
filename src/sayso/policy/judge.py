"""From a call to a verdict."""

from sayso.core.call import Call
from sayso.core.verdict import Verdict
from sayso.policy.batches import BatchEvaluation
from sayso.policy.evaluation import Evaluation
from sayso.policy.pins import Pin
from sayso.policy.rules import Policy


def evaluate(policy: Policy, call: Call, pin: Pin) -> Evaluation:
    wraps_calls = policy.terms_of(call).wrappings
    return (BatchEvaluation if wraps_calls else Evaluation)(policy, call, pin)


def judge(policy: Policy, call: Call, pin: Pin) -> Verdict:
    return evaluate(policy, call, pin).verdict()
