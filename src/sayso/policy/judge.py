"""From a call to a verdict.

Of the rules that match, `deny` beats `ask`, and `ask` beats `allow`. With none, hinted and proven reads
pass and all else is held. Doubt never allows: a rule that cannot be evaluated, or that meets arguments
which do not fit the tool's schema, applies if it restricts and does not if it allows.

The call of a meta-tool gets the strictest of what its own rules say and of the verdicts on the calls inside it.
"""

from collections.abc import Callable, Iterable
from decimal import Decimal
from enum import StrEnum
from functools import cached_property, reduce
from typing import NamedTuple

from sayso.core import display, jsontext, times
from sayso.core.call import Call, is_hinted_read
from sayso.core.jsontext import Object
from sayso.core.verdict import Action, Charge, Escalation, Quorum, Routing, Verdict
from sayso.policy import expectations, meta, schema, statements, workspace
from sayso.policy.conditions import Scope, Undecidable
from sayso.policy.rules import Policy, Rule, Terms

_MOST_CITED = 3
_VERBS = {Action.ALLOW: "allows it", Action.ASK: "asks for approval", Action.DENY: "denies it"}


class Change(StrEnum):
    NEW = "new"
    CHANGED = "changed"


class Standing(NamedTuple):
    """What Sayso remembers of a tool."""

    is_read: bool
    """It was hinted read-only when it was first listed or last accepted, and in every listing since."""
    change: Change | None = None
    """What a person has yet to accept."""


class Finding(NamedTuple):
    """How one rule whose agent, server and tool match fares with a call."""

    rule: Rule
    applies: bool
    doubt: str | None = None
    charge: Charge | None = None


def passes_unasked(terms: Terms, definition: Object | None, standing: Standing) -> bool:
    """Whether every call of the tool is a read, whatever its arguments, so that the relay need not ask."""
    is_untouched = not (terms.sql or terms.wrappings) and all(
        rule.uses_preview or rule.is_for_hooks or (rule.then is Action.ALLOW and not rule.budget)
        for rule in terms.rules
    )
    return (
        is_untouched
        and (_by_pin(terms, definition, standing) or _by_hint(terms, definition, standing)).is_read
    )


def treatment(terms: Terms, definition: Object | None, standing: Standing) -> str:
    """In a word or two, what happens to calls of the tool."""
    always = {rule.then for rule in terms.rules if not rule.expressions}
    if Action.DENY in always or _refusal(terms):
        return "denied"
    if passes_unasked(terms, definition, standing):
        return "passes"
    if Action.ASK in always or _by_pin(terms, definition, standing):
        return "held"
    if terms.wrappings:
        return "by its calls"
    if terms.sql:
        return "by its SQL"
    if any(rule.expressions for rule in terms.rules):
        return "by its arguments"
    return "allowed" if always else "held"


def judge(policy: Policy, call: Call, standing: Standing) -> Verdict:
    return Hearing(policy, call, standing).verdict()


class Hearing:
    """One call before one policy. What is costly is worked out only if a rule needs it."""

    def __init__(self, policy: Policy, call: Call, standing: Standing) -> None:
        self._policy, self._call, self._standing = policy, call, standing
        self.terms = policy.terms(call.agent, call.server.name, call.tool)

    @cached_property
    def _local(self) -> workspace.LocalCall | None:
        context = self._call.context
        return workspace.LocalCall(context, self._call.arguments) if context else None

    @cached_property
    def statement(self) -> statements.Statement | None:
        return statements.of_call(self.terms.sql, self._call.arguments) if self.terms.sql else None

    @cached_property
    def findings(self) -> list[Finding]:
        lacking = self._local.lacks if self._local else workspace.FIELDS.keys()
        rules = tuple(
            rule for rule in self.terms.rules if rule.when is None or rule.when.variables.isdisjoint(lacking)
        )
        if (
            any(rule.uses_preview for rule in rules)
            and not self.terms.wrappings
            and self._by_default().is_read
        ):
            rules = tuple(
                rule for rule in rules if not rule.uses_preview
            )  # A read changes nothing to preview.
        return [
            self._try_allow(rule) if rule.then is Action.ALLOW else self._try_restriction(rule)
            for rule in rules
        ]

    @cached_property
    def inner(self) -> list["InnerHearing"]:
        """Of the calls inside that of a meta-tool. Raises `Unreadable`."""
        if not self.terms.wrappings:
            return []
        if (wrapping := self.terms.wrapping) is None:
            raise meta.Unreadable("the policy has `meta` entries for this tool that disagree")
        call = self._call
        return [
            InnerHearing(self._policy, call, each, meta.undeclared(wrapping, call.definition, each))
            for each in meta.unwrap(wrapping, call.arguments)
        ]

    def verdict(self) -> Verdict:
        on_preview = [each for each in self.findings if each.rule.uses_preview]
        is_unmeasured = any(each.doubt and each.applies for each in on_preview)
        verdict = self._verdict_on_all() if self.terms.wrappings else self._verdict()
        # A grant names one tool, and that of a meta-tool would stand for every tool behind it.
        needs_a_person = is_unmeasured or bool(self.terms.wrappings)
        return verdict._replace(uses_preview=bool(on_preview), needs_a_person=needs_a_person)

    def _applied(self, action: Action) -> list[Finding]:
        return [each for each in self.findings if each.applies and each.rule.then is action]

    def _verdict_on_all(self) -> Verdict:
        if denying := self._applied(Action.DENY):
            return _by_rules(Action.DENY, denying)
        if refusal := _refusal(self.terms):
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
            return _by_rules(Action.ASK, _once(asking))._replace(reason=reason)
        allowing = [finding for finding in own if finding.applies]
        allowing += [finding for each in self.inner for finding in each._applied(Action.ALLOW)]
        return _by_rules(Action.ALLOW, _once(allowing))

    def _own_hold(self, findings: list[Finding]) -> str | None:
        """Why a meta-tool's call is held, whatever is inside it."""
        if asking := self._applied(Action.ASK):
            return _by_rules(Action.ASK, asking).reason
        if pinned := _by_pin(self.terms, self._call.definition, self._standing):
            return pinned.reason
        if uncounted := next((each for each in findings if each.doubt and each.rule.budget), None):
            return f"Rule {uncounted.rule.name} cannot allow it: {uncounted.doubt}."
        return self.obstacle and f"No rule can allow it: {self.obstacle}."

    def _verdict(self) -> Verdict:
        if self._local and (refusal := self._local.refusal):
            return refusal
        applied = {action: self._applied(action) for action in Action}
        if applied[Action.DENY]:
            return _by_rules(Action.DENY, applied[Action.DENY])
        if refusal := _refusal(self.terms):
            return refusal
        if applied[Action.ASK]:
            return _by_rules(Action.ASK, applied[Action.ASK])
        if held := _by_pin(self.terms, self._call.definition, self._standing):
            return held
        default = self._by_default()
        # A budget that cannot be counted holds the call, as one that is used up does.
        uncounted = [each for each in self.findings if each.doubt and each.rule.budget]
        if applied[Action.ALLOW] and not uncounted:
            allowed = _by_rules(Action.ALLOW, applied[Action.ALLOW])
            return allowed._replace(is_read=default.is_read and not allowed.charges)
        doubted = uncounted or [each for each in self.findings if each.doubt]
        if doubted and (uncounted or not default.is_read):
            reason = f"Rule {doubted[0].rule.name} cannot allow it: {doubted[0].doubt}."
            return Verdict(Action.ASK, reason, (doubted[0].rule.name,))
        return default

    def verdict_for_people(self, asked: Quorum, routing: Routing) -> Verdict:
        """On a request that only people decide. Rules can say who must, and nothing else."""
        asking = [each for each in self.findings if each.applies and each.rule.then is Action.ASK]
        verdict = _by_rules(Action.ASK, asking)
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
        call = self._call
        variables = {
            "args": call.arguments,
            "agent": call.agent,
            "server": call.server.name,
            "tool": call.tool,
        }
        if self._local:
            variables |= self._local.variables
        if call.preview is not None:
            variables["preview"] = call.preview
        return Scope({**variables, "sql": self.statement.variable} if self.statement else variables)

    def _try_restriction(self, rule: Rule) -> Finding:
        try:
            if rule.when is None or rule.when.holds(self._scope):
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
        misfit = self._misfit_for(rule) if rule.when.variables & {"args", "sql"} else None
        return Finding(rule, misfit is not None, misfit)

    def _misfit_for(self, rule: Rule) -> str | None:
        return self.misfit

    def _try_allow(self, rule: Rule) -> Finding:
        try:
            if rule.when is not None and not rule.when.holds(self._scope):
                return Finding(rule, False)
            amount = rule.budget.sum.amount(self._scope) if rule.budget else None
        except Undecidable as error:
            return Finding(rule, False, str(error))
        if obstacle := self.obstacle or self._misfit_for(rule):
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
            return _by_hint(self.terms, self._call.definition, self._standing)
        if not self.statement.is_read:
            return Verdict(Action.ASK, self.statement.reason)
        if self.obstacle:
            return Verdict(Action.ASK, f"The SQL is a read, but {self.obstacle}.")
        if self._standing.change is Change.NEW:
            return _NEW_TOOL
        return Verdict(Action.ALLOW, self.statement.reason, is_read=True)


class InnerHearing(Hearing):
    """A call inside that of a meta-tool. It has no hint, no schema and no preview."""

    def __init__(self, policy: Policy, outer: Call, inner: meta.Inner, undeclared: list[str]) -> None:
        call = outer._replace(tool=inner.name, definition=None, arguments=inner.arguments, preview=None)
        super().__init__(policy, call, Standing(False))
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
        names = ", ".join(label for label, _ in verdicts[:_MOST_CITED])
        return f"They are {names}{' and more' * (len(verdicts) > _MOST_CITED)}."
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


def _refusal(terms: Terms) -> Verdict | None:
    return terms.built_in if terms.built_in and terms.built_in.action is Action.DENY else None


_ACCEPT = "A person can accept it with `sayso tools accept`."
_NEW_TOOL = Verdict(Action.ASK, f"The server added this tool after it had listed its tools. {_ACCEPT}")


def _by_pin(terms: Terms, definition: Object | None, standing: Standing) -> Verdict | None:
    if not terms.pins_strictly or standing.change is None or definition is None:
        return None
    if standing.change is Change.NEW:
        return _NEW_TOOL
    return Verdict(
        Action.ASK, f"The server changed this tool's definition, and its pinning is strict. {_ACCEPT}"
    )


def _by_hint(terms: Terms, definition: Object | None, standing: Standing) -> Verdict:
    if definition is None:
        return Verdict(Action.ASK, "The server does not list this tool, or lists it more than once.")
    if terms.built_in and not terms.built_in.is_read:
        return terms.built_in
    if terms.built_in and terms.trusts_hints and standing.change is not Change.NEW:
        return terms.built_in
    if not is_hinted_read(definition):
        return Verdict(Action.ASK, "The server does not mark this tool as read-only.")
    if not terms.trusts_hints:
        return Verdict(Action.ASK, "The policy believes none of this server's hints.")
    if standing.change is Change.NEW:
        return _NEW_TOOL
    if not standing.is_read:
        return Verdict(
            Action.ASK, f"The server marks this tool as read-only now, but did not always. {_ACCEPT}"
        )
    return Verdict(Action.ALLOW, "The server marks this tool as read-only.", is_read=True)


def _by_rules(action: Action, findings: list[Finding]) -> Verdict:
    quorum: dict[str, int] = {}
    for finding in findings:
        for group, count in finding.rule.approvers.items():
            quorum[group] = max(count, quorum.get(group, 0))
    sentences = [_cite(finding) for finding in findings[:_MOST_CITED]]
    if len(findings) > _MOST_CITED:
        sentences.append(f"So do {len(findings) - _MOST_CITED} more.")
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
    if finding.doubt:
        return f"Rule {rule.name} {_VERBS[rule.then]}, as its condition cannot be checked: {finding.doubt}."
    return (
        f"Rule {rule.name} {_VERBS[rule.then]}{f': {rule.reason}' if rule.reason else ''}".rstrip(".") + "."
    )


def within_budgets(verdict: Verdict, spent: Callable[[Charge], Decimal]) -> Verdict:
    """`verdict`, or a hold if the call would take any budget past its limit."""
    for charge in verdict.charges:
        if spent(charge) + charge.amount > charge.limit:
            budget = f"{charge.limit} in {times.span(charge.window)}"
            reason = f"It would take rule {charge.rule} past its budget of {budget}."
            return Verdict(Action.ASK, reason, (charge.rule,), lifetime=charge.lifetime, needs_a_person=True)
    return verdict
