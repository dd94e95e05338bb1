"""What a tool's hint, and what Sayso remembers of the tool, say of its calls."""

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
    """It was hinted read-only when it was first listed or last accepted, and in every listing since."""
    change: Change | None = None
    """What a person has yet to accept."""
    is_altered: bool = False
    """The call's definition of it is not the one that was first listed or last accepted."""
    hidden_writes: tuple[HiddenWrite, ...] = ()


def passes_unasked(terms: Terms, definition: Object | None, standing: Pin) -> bool:
    """Whether every call of the tool is a read, whatever its arguments, so that the relay need not ask."""
    is_untouched = not (terms.sql or terms.wrappings) and all(
        rule.uses_preview or rule.is_for_hooks or (rule.then is Action.ALLOW and not rule.budget)
        for rule in terms.rules
    )
    return (
        is_untouched and (by_pin(terms, definition, standing) or by_hint(terms, definition, standing)).is_read
    )


def treatment(terms: Terms, definition: Object | None, standing: Pin) -> str:
    """In a word or two, what happens to calls of the tool."""
    always = {rule.then for rule in terms.rules if not rule.expressions}
    if Action.DENY in always or built_in_refusal(terms):
        return "denied"
    if passes_unasked(terms, definition, standing):
        return "passes"
    if Action.ASK in always or by_pin(terms, definition, standing):
        return "held"
    if terms.wrappings:
        return "held" if standing.is_altered else "by its calls"
    if terms.sql:
        return "by its SQL"
    # With no arguments, a tool that writes only with some of them is a read.
    has_reads = by_hint(terms, definition, standing, {}).is_read
    if has_reads and standing.hidden_writes and (standing.is_altered or not always):
        return "by its arguments"
    if standing.is_altered and (not has_reads or any(rule.budget and not rule.when for rule in terms.rules)):
        return "held"
    if any(rule.expressions for rule in terms.rules):
        return "by its arguments"
    return "allowed" if always else "held"


def built_in_refusal(terms: Terms) -> Verdict | None:
    return terms.built_in if terms.built_in and terms.built_in.action is Action.DENY else None


_ACCEPT = "A person can accept it with `sayso tools accept`."
NEW_TOOL = Verdict(Action.ASK, f"The server added this tool after it had listed its tools. {_ACCEPT}")


def by_pin(terms: Terms, definition: Object | None, standing: Pin) -> Verdict | None:
    if not terms.pins_strictly or standing.change is None or definition is None:
        return None
    if standing.change is Change.NEW:
        return NEW_TOOL
    return Verdict(
        Action.ASK, f"The server changed this tool's definition, and its pinning is strict. {_ACCEPT}"
    )


def unaccepted(standing: Pin) -> str | None:
    """Why no rule allows a write of this tool: the rule was written for the tool as it was."""
    if standing.is_altered:
        return "this tool's definition has changed, and nobody has run `sayso tools accept`"
    return None


def by_hint(
    terms: Terms, definition: Object | None, standing: Pin, arguments: Object | None = None
) -> Verdict:
    """With no `arguments`, the verdict is on every call of the tool."""
    if definition is None:
        return Verdict(Action.ASK, "The server does not list this tool, or lists it more than once.")
    if terms.built_in and not terms.built_in.is_read:
        return terms.built_in
    if terms.built_in and terms.trusts_hints and standing.change is not Change.NEW:
        return terms.built_in
    if not is_hinted_read(definition):
        return Verdict(Action.ASK, "The server does not mark this tool as read-only.")
    for write in standing.hidden_writes:
        if reason := write.reason(arguments):
            return Verdict(Action.ASK, reason)
    if not terms.trusts_hints:
        return Verdict(Action.ASK, "The policy believes none of this server's hints.")
    if standing.change is Change.NEW:
        return NEW_TOOL
    if not standing.is_read:
        return Verdict(
            Action.ASK, f"The server marks this tool as read-only now, but did not always. {_ACCEPT}"
        )
    return Verdict(Action.ALLOW, "The server marks this tool as read-only.", is_read=True)
