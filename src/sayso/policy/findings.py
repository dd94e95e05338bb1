"""How single rules fared with a call, and the verdict that they make together."""

from functools import reduce
from typing import NamedTuple

from sayso.core.verdict import Action, Charge, Escalation, Routing, Verdict
from sayso.policy.rules import Rule

MOST_CITED = 3
_VERBS = {Action.ALLOW: "allows it", Action.ASK: "asks for approval", Action.DENY: "denies it"}


class Finding(NamedTuple):
    """How one rule whose agent, server and tool match fares with a call."""

    rule: Rule
    applies: bool
    doubt: str | None = None
    charge: Charge | None = None
    might_deny: bool = False
    """It is a `deny` that only might apply, and so asks. Nothing but a person can allow the call."""


def by_rules(action: Action, findings: list[Finding]) -> Verdict:
    quorum: dict[str, int] = {}
    for finding in findings:
        for group, count in finding.rule.approvers.items():
            quorum[group] = max(count, quorum.get(group, 0))
    sentences = [_cite(finding) for finding in findings[:MOST_CITED]]
    if len(findings) > MOST_CITED:
        sentences.append(f"So do {len(findings) - MOST_CITED} more.")
    return Verdict(
        action,
        " ".join(sentences),
        rules=tuple(finding.rule.name for finding in findings),
        quorum=quorum,
        routing=_routing_of([finding.rule for finding in findings]),
        lifetime=min((each.rule.lifetime for each in findings if each.rule.lifetime), default=None),
        charges=tuple(finding.charge for finding in findings if finding.charge),
    )


def _routing_of(rules: list[Rule]) -> Routing:
    """One rule's escalation does not loosen another rule: a seat opens only when all that name it agree."""
    routing = reduce(Routing.joined, (rule.routing for rule in rules), Routing())

    def is_open(seat: str, step: Escalation) -> bool:
        return all(
            any(own.to == step.to and own.after <= step.after for own in rule.routing.escalations)
            for rule in rules
            if seat in rule.approvers
        )

    named = sorted({seat for rule in rules for seat in rule.approvers}) if routing.escalations else []
    steps = {
        step._replace(seats=tuple(seat for seat in named if is_open(seat, step)))
        for step in routing.escalations
    }
    return routing._replace(escalations=tuple(sorted(steps)))


def _cite(finding: Finding) -> str:
    rule = finding.rule
    if finding.might_deny:
        return f"Rule {rule.name} might deny it, so a person must decide: {finding.doubt}."
    if finding.doubt:
        return f"Rule {rule.name} {_VERBS[rule.then]}, as its condition cannot be checked: {finding.doubt}."
    return (
        f"Rule {rule.name} {_VERBS[rule.then]}{f': {rule.reason}' if rule.reason else ''}".rstrip(".") + "."
    )
