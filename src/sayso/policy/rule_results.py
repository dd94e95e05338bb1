"""The result of one rule on a call, and the verdict that several results make together."""

from functools import reduce
from typing import NamedTuple

from sayso.core.verdict import Action, Charge, Escalation, Routing, Verdict
from sayso.policy.rules import Rule

MOST_CITED = 3
_VERBS = {Action.ALLOW: "allows it", Action.ASK: "asks for approval", Action.DENY: "denies it"}


class RuleResult(NamedTuple):
    """The result of one rule whose agent, server and tool match the call."""

    rule: Rule
    applies: bool
    doubt: str | None = None
    """Why the rule could not be checked, or cannot allow the call."""
    charge: Charge | None = None
    might_deny: bool = False
    """A `deny` that might apply was turned into an `ask`. Only a person can allow the call."""


def combine(action: Action, results: list[RuleResult]) -> Verdict:
    quorum: dict[str, int] = {}
    for result in results:
        for group, count in result.rule.approvers.items():
            quorum[group] = max(count, quorum.get(group, 0))
    sentences = [_cite(result) for result in results[:MOST_CITED]]
    if len(results) > MOST_CITED:
        sentences.append(f"So do {len(results) - MOST_CITED} more.")
    return Verdict(
        action,
        " ".join(sentences),
        rules=tuple(result.rule.name for result in results),
        quorum=quorum,
        routing=_routing_of([result.rule for result in results]),
        lifetime=min((each.rule.lifetime for each in results if each.rule.lifetime), default=None),
        charges=tuple(result.charge for result in results if result.charge),
    )


def _routing_of(rules: list[Rule]) -> Routing:
    """An escalation may stand in for a group only if every rule that requires the group escalates that way."""
    routing = reduce(Routing.joined, (rule.routing for rule in rules), Routing())

    def may_stand_in(group: str, step: Escalation) -> bool:
        return all(
            any(own.to == step.to and own.after <= step.after for own in rule.routing.escalations)
            for rule in rules
            if group in rule.approvers
        )

    named = sorted({group for rule in rules for group in rule.approvers}) if routing.escalations else []
    steps = {
        step._replace(seats=tuple(group for group in named if may_stand_in(group, step)))
        for step in routing.escalations
    }
    return routing._replace(escalations=tuple(sorted(steps)))


def _cite(result: RuleResult) -> str:
    rule = result.rule
    if result.might_deny:
        return f"Rule {rule.name} might deny it, so a person must decide: {result.doubt}."
    if result.doubt:
        return f"Rule {rule.name} {_VERBS[rule.then]}, as its condition cannot be checked: {result.doubt}."
    return (
        f"Rule {rule.name} {_VERBS[rule.then]}{f': {rule.reason}' if rule.reason else ''}".rstrip(".") + "."
    )
