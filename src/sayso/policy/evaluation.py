"""One call before one policy.

Of the rules that match, `deny` beats `ask`, and `ask` beats `allow`. With none, hinted and proven reads
pass and all else is held. Doubt never allows: a rule that cannot be evaluated, or that meets arguments
which do not fit the tool's schema, applies if it restricts and does not if it allows.
A `deny` that only might apply to a hook's command or files holds the call for a person.
"""

from decimal import Decimal
from functools import cached_property
from typing import TYPE_CHECKING

from sayso.core import display, jsontext
from sayso.core.call import Call
from sayso.core.jsontext import Object
from sayso.core.local import Survey
from sayso.core.verdict import Action, Charge, Quorum, Routing, Verdict
from sayso.policy import schema, statements, workspace
from sayso.policy.conditions import Expression, Scope, Undecidable
from sayso.policy.findings import Finding, by_rules
from sayso.policy.pins import NEW_TOOL, Change, Pin, built_in_refusal, by_hint, by_pin, unaccepted
from sayso.policy.rules import Policy, Rule

if TYPE_CHECKING:
    from sayso.policy.restrictions import Restrictions


class Evaluation:
    """What is costly is worked out only if a rule needs it."""

    def __init__(self, policy: Policy, call: Call, standing: Pin) -> None:
        self._policy, self._call, self._standing = policy, call, standing
        self.terms = policy.terms(call.agent, call.server.name, call.tool)

    @cached_property
    def _local(self) -> workspace.LocalCall | None:
        call, context = self._call, self._call.context
        return workspace.LocalCall(context, call.arguments, call.server.name, call.tool) if context else None

    @cached_property
    def _restrictions(self) -> "Restrictions":
        from sayso.policy.restrictions import Restrictions

        assert self._local is not None
        return Restrictions(self._local, self._variables)

    def _lacks(self, rule: Rule) -> bool:
        """Whether its condition uses a variable that is not for this kind of call."""
        lacking = self._local.lacks(rule.then) if self._local else workspace.FIELDS.keys()
        return rule.when is not None and not rule.when.variables.isdisjoint(lacking)

    @cached_property
    def _conditions_on_files(self) -> list[Expression]:
        rules = [rule for rule in self.terms.rules if rule.then is not Action.ALLOW and not self._lacks(rule)]
        return [rule.when for rule in rules if rule.when and "files" in rule.when.variables]

    @property
    def wants_survey(self) -> bool:
        """Whether the verdict depends on files that only the hook can find."""
        return bool(self._local and self._conditions_on_files and self._local.targets)

    def reduced(self, survey: Survey) -> Survey:
        return self._restrictions.reduced(survey, self._conditions_on_files)

    @cached_property
    def statement(self) -> statements.Statement | None:
        return statements.of_call(self.terms.sql, self._call.arguments) if self.terms.sql else None

    @cached_property
    def findings(self) -> list[Finding]:
        rules = self.terms.rules
        if not self.terms.variables.isdisjoint(workspace.FIELDS):
            rules = tuple(rule for rule in rules if not self._lacks(rule))
        if (
            "preview" in self.terms.variables
            and any(rule.uses_preview for rule in rules)
            and not self.terms.wrappings
            and self._by_default().is_read
        ):
            # A read changes nothing to preview.
            rules = tuple(rule for rule in rules if not rule.uses_preview)
        return [
            self._try_allow(rule) if rule.then is Action.ALLOW else self._try_restriction(rule)
            for rule in rules
        ]

    def verdict(self) -> Verdict:
        findings = self.findings if "preview" in self.terms.variables else []
        on_preview = [each for each in findings if each.rule.uses_preview]
        is_unmeasured = any(each.doubt and each.applies for each in on_preview)
        verdict = self._verdict()
        return verdict._replace(
            uses_preview=bool(on_preview), needs_a_person=verdict.needs_a_person or is_unmeasured
        )

    @cached_property
    def _telling(self) -> list[Finding]:
        return [each for each in self.findings if each.applies or each.doubt]

    def _applied(self, action: Action) -> list[Finding]:
        return [each for each in self._telling if each.applies and each.rule.then is action]

    def _verdict(self) -> Verdict:
        own = self._local.refusal if self._local else None
        if own and own.action is Action.DENY:
            return own
        applied = {action: self._applied(action) for action in Action}
        if applied[Action.DENY]:
            return by_rules(Action.DENY, applied[Action.DENY])
        if refusal := built_in_refusal(self.terms) or statements.refusal(self.terms.sql, self._call):
            return refusal
        if applied[Action.ASK]:
            might_deny = own is not None or any(each.might_deny for each in applied[Action.ASK])
            asking = sorted(applied[Action.ASK], key=lambda each: not each.might_deny)
            return by_rules(Action.ASK, asking)._replace(needs_a_person=might_deny)
        if own:
            return own
        if held := by_pin(self.terms, self._call.definition, self._standing):
            return held
        default = self._by_default()
        # A budget that cannot be counted holds the call, as one that is used up does.
        uncounted = [each for each in self._telling if each.doubt and each.rule.budget]
        if applied[Action.ALLOW] and not uncounted:
            allowed = by_rules(Action.ALLOW, applied[Action.ALLOW])
            return allowed._replace(is_read=default.is_read and not allowed.charges)
        doubted = uncounted or [each for each in self._telling if each.doubt]
        if doubted and (uncounted or not default.is_read):
            reason = f"Rule {doubted[0].rule.name} cannot allow it: {doubted[0].doubt}."
            return Verdict(Action.ASK, reason, (doubted[0].rule.name,))
        return default

    def verdict_for_people(self, asked: Quorum, routing: Routing) -> Verdict:
        """On a request that only people decide. Rules can say who must, and nothing else."""
        verdict = by_rules(Action.ASK, self._applied(Action.ASK))
        reason = f"The agent asks for a person's approval. {verdict.reason}".rstrip()
        return verdict._replace(
            reason=reason, quorum={**verdict.quorum, **asked}, routing=verdict.routing.joined(routing)
        )

    @cached_property
    def misfit(self) -> str | None:
        """Servers convert "500" to 500, which a condition would have seen as text."""
        problems = schema.misfits(self._call.definition, self._call.arguments)
        paths = [problem.path for problem in problems] or schema.miscased(
            self._call.definition, self._call.arguments
        )
        if not paths:
            return None
        return f"{display.shortened(jsontext.path_text(paths[0]), 80) or 'the call'} does not fit the tool's schema"

    @cached_property
    def obstacle(self) -> str | None:
        """Why nothing but a person can allow this call."""
        if self._call.definition is None:
            return "the server does not list this tool"
        undeclared = schema.undeclared(self._call.definition, self._call.arguments)
        return self.misfit or (
            f"the tool has no argument {display.shortened(undeclared[0], 80)}" if undeclared else None
        )

    @cached_property
    def _scope(self) -> Scope:
        return Scope(self._variables)

    @cached_property
    def _variables(self) -> Object:
        call = self._call
        variables: Object = {
            "args": call.arguments,
            "agent": call.agent,
            "server": call.server.name,
            "tool": call.tool,
        }
        if self._local:
            variables |= self._local.variables
        if call.preview is not None:
            variables["preview"] = call.preview
        return {**variables, "sql": self.statement.variable} if self.statement else variables

    def _try_restriction(self, rule: Rule) -> Finding:
        try:
            if rule.when is None:
                return Finding(rule, True)
            if self._looks_inside(rule.when):
                is_bound, doubt = self._restrictions.outcome(rule.when)
                if doubt and rule.then is Action.DENY:
                    return Finding(rule._replace(then=Action.ASK), True, doubt, might_deny=True)
                return Finding(rule, bool(is_bound), doubt)
            if rule.when.holds(self._scope):
                return Finding(rule, True)
        except Undecidable as error:
            # With no preview people decide, and are told what the rule might have said.
            if rule.uses_preview and rule.then is Action.DENY and self.misfit is None:
                return Finding(
                    rule._replace(then=Action.ASK),
                    True,
                    f"{error}; if it were true, the call would be denied",
                )
            return Finding(rule, True, str(error))
        misfit = (
            self._misfit_for(rule) if "args" in rule.when.variables or "sql" in rule.when.variables else None
        )
        return Finding(rule, misfit is not None, misfit)

    def _looks_inside(self, condition: Expression) -> bool:
        return self._local is not None and (
            "files" in condition.variables or (condition.is_about_commands and self._local.line is not None)
        )

    def _escapes(self, condition: Expression) -> str | None:
        """An `allow` of all commands but some is a restriction too, so nothing may hide one of those from it."""
        if "files" in condition.variables or not self._looks_inside(condition):
            return None
        if not self._restrictions.is_about_all_but_some(condition):
            return None
        is_left_out, doubt = self._restrictions.outcome(condition, expected=False)
        return doubt or "it runs a command that the rule leaves out" if is_left_out else None

    def _misfit_for(self, rule: Rule) -> str | None:
        return self.misfit

    def _try_allow(self, rule: Rule) -> Finding:
        try:
            if rule.when is not None and not rule.when.holds(self._scope):
                return Finding(rule, False)
            if rule.when is not None and (escape := self._escapes(rule.when)):
                return Finding(rule, False, escape)
            amount = rule.budget.sum.amount(self._scope) if rule.budget else None
        except Undecidable as error:
            return Finding(rule, False, str(error))
        if obstacle := self.obstacle or self._misfit_for(rule) or unaccepted(self._standing):
            return Finding(rule, False, obstacle)
        if self._call.has_answers and rule.expressions:
            return Finding(rule, False, "the call carries answers to the server that no condition can see")
        if rule.budget is None or amount is None:
            return Finding(rule, True)
        charge = Charge(
            rule.name, max(amount, Decimal(0)), rule.budget.limit, rule.budget.window, rule.lifetime
        )
        return Finding(rule, True, charge=charge)

    def _by_default(self) -> Verdict:
        if self._local and (default := self._local.default):
            return default
        if self.statement is None or self._call.definition is None:
            return by_hint(self.terms, self._call.definition, self._standing, self._call.arguments)
        if not self.statement.is_read:
            return Verdict(Action.ASK, self.statement.reason)
        if self.obstacle:
            return Verdict(Action.ASK, f"The SQL is a read, but {self.obstacle}.")
        if self._standing.change is Change.NEW:
            return NEW_TOOL
        return Verdict(Action.ALLOW, self.statement.reason, is_read=True)
