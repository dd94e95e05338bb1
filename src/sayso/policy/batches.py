"""Evaluates a meta-tool's call: the strictest of its own rules and of the verdicts on its inner calls wins."""

from collections.abc import Iterable

from sayso.core import display
from sayso.core.call import Call
from sayso.core.lazy import cached_property
from sayso.core.verdict import Action, Verdict
from sayso.policy import expectations, meta
from sayso.policy.conditions import TooCostly
from sayso.policy.evaluation import Evaluation
from sayso.policy.pins import Pin, built_in_refusal, pin_verdict, unaccepted_change
from sayso.policy.rule_results import MOST_CITED, RuleResult, combine
from sayso.policy.rules import Policy, Rule
from sayso.policy.steps import Allowance, TooManySteps


class BatchEvaluation(Evaluation):
    @cached_property
    def inner(self) -> list["InnerEvaluation"]:
        """One evaluation for each inner call. Raises `Unreadable`."""
        if (wrapping := self.terms.wrapping) is None:
            raise meta.Unreadable("the policy has `meta` entries for this tool that disagree")
        call = self._call
        return [
            InnerEvaluation(
                self._policy, call, each, meta.undeclared(wrapping, call.definition, each), self._allowance
            )
            for each in meta.unwrap(wrapping, call.arguments)
        ]

    def verdict(self) -> Verdict:
        # No grant applies, since a grant for a meta-tool would cover every tool behind it.
        is_transient = any(rule.is_transient for rule in self._policy.rules)
        return super().verdict()._replace(needs_a_person=True, is_transient=is_transient)

    def _verdict(self) -> Verdict:
        if denying := self._applied(Action.DENY):
            return combine(Action.DENY, denying)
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
            return Verdict(Action.DENY, _reasons(denied, len(denied)) + others, rules)
        # A rule that matches all the inner calls is counted for them, and not again for the outer call.
        own = [
            result
            for result in self.results
            if not all(result.rule in each.terms.rules for each in self.inner)
        ]
        held = [(label, each) for label, each in verdicts if each.action is Action.ASK]
        if (hold := self._own_hold(own)) or held:
            asking = (result for each in (self, *self.inner) for result in each._applied(Action.ASK))
            count = f"Held: {len(held)} of {len(verdicts)} calls." if held and len(verdicts) > 1 else ""
            reason = " ".join(filter(None, [hold, count, _reasons(held, 1)]))
            return combine(Action.ASK, _merged(asking))._replace(reason=reason)
        allowing = [result for result in own if result.applies]
        allowing += [result for each in self.inner for result in each._applied(Action.ALLOW)]
        return combine(Action.ALLOW, _merged(allowing))

    def _own_hold(self, results: list[RuleResult]) -> str | None:
        """Why a meta-tool's call is held, whatever is inside it."""
        if asking := self._applied(Action.ASK):
            return combine(Action.ASK, asking).reason
        if pinned := pin_verdict(self.terms, self._call.definition, self._pin):
            return pinned.reason
        if uncounted := next((each for each in results if each.doubt and each.rule.budget), None):
            return f"Rule {uncounted.rule.name} cannot allow it: {uncounted.doubt}."
        obstacle = self.obstacle or unaccepted_change(self._pin)
        return obstacle and f"No rule can allow it: {obstacle}."


class InnerEvaluation(Evaluation):
    """An inner call of a meta-tool. It has no hint, no schema and no preview."""

    def __init__(
        self, policy: Policy, outer: Call, inner: meta.Inner, undeclared: list[str], allowance: Allowance
    ) -> None:
        call = outer._replace(
            tool=inner.name, definition=None, arguments=inner.arguments, preview=None, findings=None
        )
        super().__init__(policy, call, Pin(False), allowance)
        self.label, self._undeclared = inner.label, undeclared

    def verdict(self) -> Verdict:
        if self.terms.wrappings:
            return Verdict(Action.DENY, "It is itself a meta-tool. Send its calls directly.")
        return self._verdict()

    @cached_property
    def schema_problem(self) -> str | None:
        """A key that the schema lacks, from which the server might read the call's arguments."""
        unknown = self._undeclared and display.shortened(self._undeclared[0], 80)
        return f"the meta-tool's schema has no key {unknown}" if self._undeclared else None

    @cached_property
    def obstacle(self) -> str | None:
        return self.schema_problem

    @property
    def _has_sound_arguments(self) -> bool:
        return False  # Each condition has its own expectations.

    @cached_property
    def _arguments(self) -> expectations.Arguments:
        return expectations.Arguments(self._call.arguments, self._allowance.spend)

    def _argument_problem(self, rule: Rule) -> str | None:
        mismatches = (self._arguments.mismatch(each.source) for each in rule.expressions)
        try:
            return self.schema_problem or next(filter(None, mismatches), None)
        except TooManySteps:
            return str(TooCostly())

    def _default_verdict(self) -> Verdict:
        return Verdict(Action.ASK, "No rule allows it.")


def _reasons(verdicts: list[tuple[str, Verdict]], most: int) -> str:
    """Each call's reason, or only the calls' names if there are more than `most`."""
    if len(verdicts) > most:
        names = ", ".join(label for label, _ in verdicts[:MOST_CITED])
        return f"They are {names}{' and more' * (len(verdicts) > MOST_CITED)}."
    return " ".join(f"C{label[1:]}: {verdict.reason}" for label, verdict in verdicts)


def _merged(results: Iterable[RuleResult]) -> list[RuleResult]:
    """One result for each rule, with the sum of its charges."""
    by_rule: dict[str, RuleResult] = {}
    for result in results:
        first = by_rule.setdefault(result.rule.name, result)
        if first is not result and first.charge and result.charge:
            charge = first.charge._replace(amount=first.charge.amount + result.charge.amount)
            by_rule[result.rule.name] = first._replace(charge=charge)
    return [by_rule[name] for name in sorted(by_rule)]
