"""The one place where the service asks the policy about a call."""

from sayso.core.call import Call
from sayso.core.verdict import Verdict
from sayso.policy.judge import judge
from sayso.service import registering
from sayso.store.transaction import Snapshot


def verdict_on(snapshot: Snapshot, call: Call) -> Verdict:
    return judge(call, registering.is_settled_as_read(snapshot, call))
