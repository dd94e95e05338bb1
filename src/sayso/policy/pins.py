"""Verdicts from a tool's read-only hint and from its pin, the definition that Sayso remembers."""

from enum import StrEnum
from typing import NamedTuple

from sayso.core.call import is_hinted_read
from sayso.core.jsontext import Object
from sayso.core.verdict import Action, Verdict
from sayso.policy.hidden_writes import HiddenWrite
from sayso.policy.rules import Terms


class Change(StrEnum):
    NEW = "new"
    CHANGED = "changed"


class Pin(NamedTuple):
    """What Sayso remembers of a tool."""

    is_read: bool
    """It was hinted read-only when it was first listed or last accepted, and in every listing since, or a person
    has said that it only reads."""
    change: Change | None = None
    """What a person has yet to accept."""
    is_altered: bool = False
    """The call's definition differs from the one that was first listed or last accepted."""
    hidden_writes: tuple[HiddenWrite, ...] = ()
    is_vouched_for: bool = False
    """The call's very definition was accepted as that of a read, so it needs no hint."""


def leaves_reads_alone(policy: Terms) -> bool:
    return not policy.wrappings and all(
        rule.uses_preview or rule.is_for_hooks or (rule.then is Action.ALLOW and not rule.budget)
        for rule in policy.rules
    )


def passes_unasked(policy: Terms, definition: Object | None, pin: Pin) -> bool:
    """Whether every call of the tool is a read, whatever its arguments, so that the relay need not ask."""
    return (
        not policy.sql
        and leaves_reads_alone(policy)
        and (pin_verdict(policy, definition, pin) or hint_verdict(policy, definition, pin)).is_read
    )


def treatment(policy: Terms, definition: Object | None, pin: Pin) -> str:
    """In a word or two, what happens to calls of the tool."""
    always = {rule.then for rule in policy.rules if not rule.expressions}
    if Action.DENY in always or built_in_refusal(policy):
        return "denied"
    if passes_unasked(policy, definition, pin):
        return "passes"
    if Action.ASK in always or pin_verdict(policy, definition, pin):
        return "held"
    if policy.wrappings:
        return "held" if pin.is_altered else "by its calls"
    if policy.sql:
        return "by its SQL"
    # Empty arguments show whether a tool that writes only with certain arguments can also read.
    has_reads = hint_verdict(policy, definition, pin, {}).is_read
    if has_reads and pin.hidden_writes and (pin.is_altered or not always):
        return "by its arguments"
    if pin.is_altered and (not has_reads or any(rule.budget and not rule.when for rule in policy.rules)):
        return "held"
    if any(rule.expressions for rule in policy.rules):
        return "by its arguments"
    return "allowed" if always else "held"


def built_in_refusal(policy: Terms) -> Verdict | None:
    return policy.built_in if policy.built_in and policy.built_in.action is Action.DENY else None


_ACCEPT = "A person can accept it with `sayso tools accept`."
NEW_TOOL = Verdict(Action.ASK, f"The server added this tool after it had listed its tools. {_ACCEPT}")


def pin_verdict(policy: Terms, definition: Object | None, pin: Pin) -> Verdict | None:
    if not policy.pins_strictly or pin.change is None or definition is None:
        return None
    if pin.change is Change.NEW:
        return NEW_TOOL
    return Verdict(
        Action.ASK, f"The server changed this tool's definition, and its pinning is strict. {_ACCEPT}"
    )


def unaccepted_change(pin: Pin) -> str | None:
    """Why no rule may allow a write of this tool: the rules were written for its earlier definition."""
    if pin.is_altered:
        return "this tool's definition has changed, and nobody has run `sayso tools accept`"
    return None


def hint_verdict(
    policy: Terms, definition: Object | None, pin: Pin, arguments: Object | None = None
) -> Verdict:
    """With no `arguments`, the verdict is on every call of the tool."""
    if definition is None:
        return Verdict(
            Action.ASK,
            "The server does not list this tool, lists it twice, or has a list that Sayso could not read whole.",
        )
    if policy.built_in and not policy.built_in.is_read:
        return policy.built_in
    if policy.built_in and policy.trusts_hints and pin.change is not Change.NEW:
        return policy.built_in
    if not (is_hinted_read(definition) or pin.is_vouched_for):
        return Verdict(Action.ASK, "The server does not mark this tool as read-only.")
    for write in pin.hidden_writes:
        if reason := write.reason(arguments):
            return Verdict(Action.ASK, reason)
    if not policy.trusts_hints:
        return Verdict(Action.ASK, "The policy believes none of this server's hints.")
    if pin.change is Change.NEW:
        return NEW_TOOL
    if not pin.is_read:
        return Verdict(
            Action.ASK, f"The server marks this tool as read-only now, but did not always. {_ACCEPT}"
        )
    if not is_hinted_read(definition):
        return Verdict(Action.ALLOW, "A person has said that this tool only reads.", is_read=True)
    return Verdict(Action.ALLOW, "The server marks this tool as read-only.", is_read=True)
