"""The call of a meta-tool gets the strictest of what its own rules say and of the verdicts on the calls inside it."""

from collections.abc import Iterable
from functools import cached_property

from sayso.core import display
from sayso.core.call import Call
from sayso.core.verdict import Action, Verdict
from sayso.policy import expectations, meta
from sayso.policy.evaluation import Evaluation
from sayso.policy.findings import MOST_CITED, Finding, by_rules
from sayso.policy.pins import Pin, built_in_refusal, by_pin, unaccepted
from sayso.policy.rules import Policy, Rule


class BatchEvaluation(Evaluation):
    @cached_property
    def inner(self) -> list["InnerHearing"]:
        """Of the calls inside it. Raises `Unreadable`."""
        if (wrapping := self.terms.wrapping) is None:
            raise meta.Unreadable("the policy has `meta` entries for this tool that disagree")
        call = self._call
        return [
            InnerHearing(self._policy, call, each, meta.undeclared(wrapping, call.definition, each))
            for each in meta.unwrap(wrapping, call.arguments)
        ]

    def verdict(self) -> Verdict:
        # A grant names one tool, and that of a meta-tool would stand for every tool behind it.
        return super().verdict()._replace(needs_a_person=True)

    def _verdict(self) -> Verdict:
        if denying := self._applied(Action.DENY):
            return by_rules(Action.DENY, denying)
        if refusal := built_in_refusal(self.terms):
            return refusal
        try:
            verdicts = [(each.label, each.verdict()) for each in self.inner]
        except meta.Unreadable as error:
            return Verdict(Action.DENY, f"Sayso cannot read the calls inside it: {error}.")
        denied = [(label, each) for label, each in verdicts if each.action is Action.DENY]
        if denied:
            others = " None of its calls ran. The others can be sent again." * (len(denied) < len(verdicts))
            rules = tuple(dict.fromkeys(rule for _, each in denied for rule in each.rules))
            return Verdict(Action.DENY, _of_each(denied, len(denied)) + others, rules)
        # A rule that is wide enough for all the inner calls counts those, and not their wrapper too.
        own = [
            finding
            for finding in self.findings
            if not all(finding.rule in each.terms.rules for each in self.inner)
        ]
        held = [(label, each) for label, each in verdicts if each.action is Action.ASK]
        if (hold := self._own_hold(own)) or held:
            asking = (finding for each in (self, *self.inner) for finding in each._applied(Action.ASK))
            count = f"Held: {len(held)} of {len(verdicts)} calls." if held and len(verdicts) > 1 else ""
            reason = " ".join(filter(None, [hold, count, _of_each(held, 1)]))
            return by_rules(Action.ASK, _once(asking))._replace(reason=reason)
        allowing = [finding for finding in own if finding.applies]
        allowing += [finding for each in self.inner for finding in each._applied(Action.ALLOW)]
        return by_rules(Action.ALLOW, _once(allowing))

    def _own_hold(self, findings: list[Finding]) -> str | None:
        """Why a meta-tool's call is held, whatever is inside it."""
        if asking := self._applied(Action.ASK):
            return by_rules(Action.ASK, asking).reason
        if pinned := by_pin(self.terms, self._call.definition, self._standing):
            return pinned.reason
        if uncounted := next((each for each in findings if each.doubt and each.rule.budget), None):
            return f"Rule {uncounted.rule.name} cannot allow it: {uncounted.doubt}."
        obstacle = self.obstacle or unaccepted(self._standing)
        return obstacle and f"No rule can allow it: {obstacle}."


class InnerHearing(Evaluation):
    """A call inside that of a meta-tool. It has no hint, no schema and no preview."""

    def __init__(self, policy: Policy, outer: Call, inner: meta.Inner, undeclared: list[str]) -> None:
        call = outer._replace(tool=inner.name, definition=None, arguments=inner.arguments, preview=None)
        super().__init__(policy, call, Pin(False))
        self.label, self._undeclared = inner.label, undeclared

    def verdict(self) -> Verdict:
        if self.terms.wrappings:
            return Verdict(Action.DENY, "It is itself a meta-tool. Send its calls directly.")
        return self._verdict()

    @cached_property
    def misfit(self) -> str | None:
        """The server could take an unknown key for the arguments."""
        unknown = self._undeclared and display.shortened(self._undeclared[0], 80)
        return f"the meta-tool's schema has no key {unknown}" if self._undeclared else None

    @cached_property
    def obstacle(self) -> str | None:
        return self.misfit

    def _misfit_for(self, rule: Rule) -> str | None:
        surprises = (expectations.surprise(each.source, self._call.arguments) for each in rule.expressions)
        return self.misfit or next(filter(None, surprises), None)

    def _by_default(self) -> Verdict:
        return Verdict(Action.ASK, "No rule allows it.")


def _of_each(verdicts: list[tuple[str, Verdict]], most: int) -> str:
    """Where there are more than `most`, only their names."""
    if len(verdicts) > most:
        names = ", ".join(label for label, _ in verdicts[:MOST_CITED])
        return f"They are {names}{' and more' * (len(verdicts) > MOST_CITED)}."
    return " ".join(f"C{label[1:]}: {verdict.reason}" for label, verdict in verdicts)


def _once(findings: Iterable[Finding]) -> list[Finding]:
    """One for each rule, with the sum of its charges."""
    by_rule: dict[str, Finding] = {}
    for finding in findings:
        first = by_rule.setdefault(finding.rule.name, finding)
        if first is not finding and first.charge and finding.charge:
            charge = first.charge._replace(amount=first.charge.amount + finding.charge.amount)
            by_rule[finding.rule.name] = first._replace(charge=charge)
    return [by_rule[name] for name in sorted(by_rule)]
