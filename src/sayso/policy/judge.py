"""From a call and what is known of its tool to a verdict."""

from sayso.core.call import Call, is_hinted_read
from sayso.core.verdict import Action, Verdict


def judge(call: Call, settled_as_read: bool) -> Verdict:
    """`settled_as_read`: the tool was hinted read-only when first listed, and in every listing since."""
    if call.definition is None:
        return Verdict(Action.ASK, "The server does not list this tool, or lists it more than once.")
    if not is_hinted_read(call.definition):
        return Verdict(Action.ASK, "The server does not mark this tool as read-only.")
    if not settled_as_read:
        return Verdict(Action.ASK, "The server marks this tool as read-only now, but did not always.")
    return Verdict(Action.ALLOW, "The server marks this tool as read-only.", is_read=True)
