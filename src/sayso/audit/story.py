"""Replays the log to check that each call that was sent had the approvals that it needed, and was sent once.

Only open requests are remembered, so memory does not grow with the log.
"""

from collections import Counter
from collections.abc import Callable
from typing import Any

from sayso.audit import governed, provenance
from sayso.audit.signers import Known, Signers
from sayso.core import jsontext, lifecycle, limits, roles, times
from sayso.core.call import Call, Server, bound_digest
from sayso.core.database import engine_of
from sayso.core.errors import Unverified
from sayso.core.jsontext import Object
from sayso.core.lifecycle import Status
from sayso.core.request import Vote
from sayso.core.roles import Role
from sayso.core.verdict import Action, Escalation, Quorum, Routing
from sayso.policy.grants import Bounds
from sayso.policy.quorum import Approvers, in_words
from sayso.policy.rules import Policy, Rule, matches

RulesOf = Callable[[bytes], Policy]
"""From a policy's content to the policy."""

_STATUS_AFTER = {f"request.{status}": status for status in Status}
MEMBERSHIPS = ("person.added", "person.changed", "person.removed", "token.created")
_NAMES = ("agent", "server", "server_fingerprint", "tool", "definition")
LOOSENINGS = ("policy.changed", "tool.accepted")


class _Request:
    def __init__(self, created: Object, policy_changes: int) -> None:
        self.created = self.verdict = created
        self.status = Status.PENDING
        self.digest, self.arguments = created["digest"], created["content"]["arguments"]
        self.requester: str | None = created.get("requester")
        self.engine = engine_of(created["server_fingerprint"])
        self.votes: dict[str, Vote] = {}
        self.content: dict[str, bytes | None] = {}
        """Kept only where it is needed: for a change under governance, and for the bounds of a signed grant."""
        self.grant: Object | None = None
        """The signed one of which it has taken a use."""
        self.has_changed = self.is_restored = False
        self.policy_changes = policy_changes

    @property
    def call(self) -> tuple[str, ...]:
        """What every round of it has in common."""
        return (*(self.created[key] for key in _NAMES), self.arguments)

    def value(self, name: str) -> Any:
        return None if (body := self.content.get(name)) is None else jsontext.parse_foreign(body)

    def digest_with(self, arguments: str) -> str:
        created = self.created
        names = (created[key] for key in _NAMES)
        return bound_digest(*names, arguments=arguments, input=created["content"].get("input"))


class ApprovalChecker:
    def __init__(self, rules_of: RulesOf | None = None, known: Known | None = None) -> None:
        self._rules_of = rules_of
        self._signers = Signers(known)
        self._is_governed = False
        self._checks_bounds = known is not None
        self._change: _Request | None = None
        """The request under governance that is being carried out."""
        self._policy: bytes | None = None
        self._rules: Policy | None = None
        self._policy_changes = 0
        self._open: dict[str, _Request] = {}
        self._released: dict[str, str] = {}
        """The digest of each call whose outcome a hook may yet report."""
        self._awaiting_input: dict[str, _Request] = {}
        self._grants: dict[str, Object] = {}
        self._groups: dict[str, set[str]] = {}
        self._cannot_decide = {roles.SAYSO, roles.HOME}
        self.sent_count = 0
        self.counts = Counter[str]()
        """Of votes that are `signed`, `unsigned`, `handed` or after a `reset`, of `unopposed` changes, and of
        calls under a signed grant that are `unbounded`, since content is erased."""

    def check(self, entry: Object, content: dict[str, bytes | None]) -> None:
        self._signers.check(entry)
        is_ungoverned = self._is_ungoverned(entry)
        self._follow(entry, content)
        if is_ungoverned:
            raise Unverified(
                f"At entry {entry['index']}, {entry['event']} lacks the request that governance requires."
            )

    def _is_ungoverned(self, entry: Object) -> bool:
        if not (self._is_governed and governed.needs_a_request(entry)):
            return False
        if (change := self._change) is None:
            return True
        groups = self._groups.get(entry.get("principal", ""), set())
        return not governed.is_asked_for(entry, change.created["tool"], change.value("arguments"), groups)

    def _follow(self, entry: Object, content: dict[str, bytes | None]) -> None:
        event = entry["event"]
        if event == "governance.began":
            self._is_governed = True
        elif event == "request.created":
            self._create(entry)
        elif event.startswith(("request.", "preview.", "vote.")) and event != "request.asked_again":
            self._advance(entry)
        elif event == "store.restored" and entry.get("request") in self._open:
            self._open[entry["request"]].is_restored = True
        elif event in MEMBERSHIPS:
            self._set_principal(entry)
        elif event == "grant.created":
            self._grants = {
                key: grant for key, grant in self._grants.items() if grant["until"] >= entry["time"]
            }
            self._grants[entry["grant"]] = {**entry, "bounds": content.get("bounds"), "used": 0}
        elif event == "grant.revoked":
            self._grants.pop(entry["grant"], None)
        elif event in LOOSENINGS:
            self._policy_changes += 1
            if event == "policy.changed":
                self._policy, self._rules = content.get("policy"), None
                self._is_governed = self._is_governed and bool(
                    (now := self._policy_in_force()) and now.governance
                )

        is_kept = self._checks_bounds or entry.get("agent") == roles.SAYSO
        if is_kept and event in ("request.created", "request.edited"):
            self._open[entry["request"]].content |= content

    def _set_principal(self, entry: Object) -> None:
        name = entry["principal"]
        self._groups[name] = set(entry.get("groups", ()))
        self._cannot_decide.discard(name)
        if entry["event"] == "person.removed" or entry["role"] not in (Role.APPROVER, Role.ADMIN):
            self._cannot_decide.add(name)
        for request in self._open.values() if "works_for" in entry else ():
            if request.created["agent"] == name and request.status in lifecycle.UNCLAIMED:
                request.requester = request.requester or entry["works_for"]

    def _create(self, entry: Object) -> None:
        request = _Request(entry, self._policy_changes)
        if entry["request"] in self._open or request.digest_with(request.arguments) != request.digest:
            raise _violation(entry, "is made twice, or its digest is not that of its call")
        earlier = self._awaiting_input.pop(entry.get("continues", ""), None)
        if entry.get("covered"):
            if earlier is None or earlier.call != request.call:
                raise _violation(entry, "rests on an earlier round that is not of this call")
            request.votes, request.grant = earlier.votes, earlier.grant
        self._open[entry["request"]] = request

    def _advance(self, entry: Object) -> None:
        event, request = entry["event"], self._open.get(entry["request"])
        if request is None and _STATUS_AFTER.get(event) in lifecycle.HEARD_LATER:
            is_its_own = entry["actor"] == entry["agent"]
            if self._released.pop(entry["request"], None) == entry["digest"] and is_its_own:
                return
        if request is None:
            raise _violation(entry, f"has {event} after its end, or was never made")
        if event == "request.edited":
            request.arguments, request.votes = entry["content"]["arguments"], {}
            request.digest = request.digest_with(request.arguments)
            if request.status != Status.PENDING:
                raise _violation(entry, f"is edited while {request.status}")
        if entry["digest"] != request.digest:
            raise _violation(entry, f"has {event} for another call than the one that it holds")
        if event in ("request.edited", "preview.made"):
            request.has_changed = True
        elif event == "request.voted":
            self._vote(request, entry)
        elif event == "vote.lapsed":
            request.votes.pop(entry["principal"], None)
        elif event in ("request.judged", "request.approved", "request.pending"):
            self._judge_again(request, entry)
        if target := _STATUS_AFTER.get(event):
            self._move(request, entry, target)

    def _vote(self, request: _Request, entry: Object) -> None:
        person, proof = entry["actor"], entry.get("proof")
        request.votes[person] = Vote(person, entry["index"], bool(proof), self._signers.is_provisional(entry))
        self._groups.setdefault(person, set(entry.get("groups", ())))
        self.counts["signed" if proof else "unsigned"] += 1
        credential = entry.get("credential", {})
        self.counts["reset"] += "reset_at" in credential
        self.counts["handed"] += not proof and bool(provenance.hands(entry) - {person})

    def _judge_again(self, request: _Request, entry: Object) -> None:
        before = request.verdict
        is_same_case = not request.has_changed and before.get("policy") == entry.get("policy")
        if entry.get("is_transient") and (policy := self._policy_in_force()):
            is_same_case &= not any(rule.is_transient for rule in policy.rules)
        elif entry.get("is_transient"):
            is_same_case = False
        if is_same_case and any(
            before.get(key) != entry.get(key) for key in ("quorum", "bars_requester", "needs_passkey")
        ):
            raise _violation(
                entry, "needs other approvals than before, though neither it nor the policy has changed"
            )
        request.verdict = entry

    def _move(self, request: _Request, entry: Object, target: Status) -> None:
        is_rolled_back = request.status == Status.RUNNING and target in lifecycle.ROLLED_BACK
        if not lifecycle.can_move(request.status, target) or (is_rolled_back and not request.engine):
            raise _violation(entry, f"goes from {request.status} to {target}")
        # A restore claims each call that may have run since the backup, only to end it as unknown.
        is_restore_claim = request.is_restored and entry["actor"] == roles.SAYSO and target == Status.RUNNING
        if request.is_restored and request.status == Status.RUNNING and target != Status.UNKNOWN:
            raise _violation(entry, "has an outcome from before its restore")
        request.is_restored = is_restore_claim
        if target in (Status.RELEASED, Status.RUNNING) and not is_restore_claim:
            self._check_authority(request, entry)
            self.sent_count += 1
        if is_rolled_back and request.grant:
            request.grant["used"] -= 1
        was_sent, request.status = request.status not in lifecycle.UNCLAIMED, target
        if entry["agent"] == roles.SAYSO:
            self._change = request if target == Status.RUNNING else None
        if target not in lifecycle.TRANSITIONS:
            del self._open[entry["request"]]
            if target == Status.RELEASED and entry["actor"] == entry["agent"]:  # An approval runs nothing.
                self._released[entry["request"]] = request.digest
            if entry.get("asks") and was_sent:
                self._awaiting_input[entry["request"]] = request

    def _check_authority(self, request: _Request, entry: Object) -> None:
        verdict = request.verdict
        barred = (
            {request.requester, roles.OWNER} if verdict.get("bars_requester") and request.requester else set()
        )
        escalations = tuple(Escalation(*step) for step in verdict.get("escalations", ()))
        panel = Approvers(verdict.get("quorum", {}), barred | self._cannot_decide, escalations)
        is_change, policy = entry["agent"] == roles.SAYSO, self._policy_in_force()
        if is_change and verdict.get("is_unopposed"):
            self._check_wait(request, entry)
            return
        cited = [] if is_change else self._cited(request, entry)
        for rule in cited:
            if not _keeps(verdict, rule.approvers, rule.routing):
                raise _violation(entry, f"is sent on less than rule {rule.name} requires")
        if policy and is_change and not (policy.governance and _keeps(verdict, *policy.governance)):
            raise _violation(entry, "is carried out on less than governance requires")
        needs_passkey = bool(verdict.get("needs_passkey") or (policy and policy.needs_passkey))
        counted = (
            vote.person
            for vote in request.votes.values()
            if (vote.is_signed or not needs_passkey)
            and not (vote.is_provisional and (panel.needed or barred))
        )
        if panel.is_met({name: self._groups[name] for name in counted}):
            return
        if "grant" in verdict and not is_change:
            is_authorised = self._is_granted(verdict["grant"], entry, panel, needs_passkey)
            is_authorised = is_authorised and self._is_within_grant(request, self._grants[verdict["grant"]])
        elif verdict.get("voters") or panel.needed or is_change:
            is_authorised = False
        elif "rules" in verdict:
            is_authorised = all(rule.then is Action.ALLOW for rule in cited)
        else:  # Its tool has become a read.
            is_authorised = (
                request.policy_changes != self._policy_changes or request.created["verdict"] == Action.ALLOW
            )
        if not is_authorised:
            signed = ", signed with a passkey" * needs_passkey
            raise _violation(entry, f"is sent without the approval of {in_words(panel.needed)}{signed}")

    def _check_wait(self, request: _Request, entry: Object) -> None:
        waited = times.from_iso(entry["time"]) - times.from_iso(request.created["time"])
        if entry["tool"] != "recover_policy" or waited < limits.RECOVERY_WAIT - 1:
            raise _violation(
                entry, "is carried out with no approval, and is no recovery that has waited a day"
            )
        self.counts["unopposed"] += 1

    def _is_granted(self, grant_id: str, entry: Object, panel: Approvers, needs_passkey: bool) -> bool:
        grant = self._grants.get(grant_id)
        return (
            grant is not None
            and ("proof" in grant or not needs_passkey)
            and all(grant[key] == entry[key] for key in ("agent", "server", "tool"))
            and grant["until"] >= entry["time"]
            and panel.is_met({grant["actor"]: self._groups.get(grant["actor"], set())})
        )

    def _is_within_grant(self, request: _Request, grant: Object) -> bool:
        """For one who trusts only signatures, a grant goes no further than was signed."""
        if not (self._checks_bounds and "proof" in grant):
            return True
        grant["used"] += request.grant is not grant
        request.grant = grant
        if grant["used"] > grant.get("uses", grant["used"]):
            return False
        if grant["bounds"] is None or (arguments := request.value("arguments")) is None:
            self.counts["unbounded"] += 1
            return True
        call = Call("", Server("", "", ""), "", None, arguments, request.value("input"))
        return Bounds(*jsontext.parse_foreign(grant["bounds"])).admit(call)

    def _policy_in_force(self) -> Policy | None:
        if self._rules is None and self._policy is not None and self._rules_of is not None:
            self._rules = self._rules_of(self._policy)
        return self._rules

    def _cited(self, request: _Request, entry: Object) -> list[Rule]:
        """Checks and returns the rules that the verdict cites. A claim re-evaluates, so they must be in force."""
        if (policy := self._policy_in_force()) is None:
            return []
        agent, server, verdict = entry["agent"], entry["server"], request.verdict
        terms = policy.terms(agent, server, entry["tool"], request.engine)
        # The names of the calls inside a meta-tool's are content, which can be erased.
        citable = policy.rules if terms.wrappings else terms.rules
        selected = {
            rule.name: rule for rule in citable if matches(rule.agent, agent) and matches(rule.server, server)
        }
        cited = set(verdict.get("rules", ()))
        if unknown := cited - selected.keys():
            raise _violation(
                entry, f"rests on the rule {min(unknown)}, which the policy in force does not have for it"
            )
        # Only people decide an approval, so no rule denies it.
        restricting = (Action.ASK,) if entry["event"] == "request.released" else (Action.ASK, Action.DENY)
        for rule in terms.rules:
            if (
                rule.when is None
                and rule.then in restricting
                and matches(rule.tool, entry["tool"])  # A rule's implied tools differ between versions.
                and (rule.name not in cited or rule.then is Action.DENY)
            ):
                raise _violation(entry, f"is sent in spite of rule {rule.name}")
        return [selected[name] for name in cited]


def _keeps(verdict: Object, approvers: Quorum, routing: Routing) -> bool:
    needed = verdict.get("quorum", {})
    return all(needed.get(group, 0) >= count for group, count in approvers.items()) and all(
        verdict.get(term) for term in ("bars_requester", "needs_passkey") if getattr(routing, term)
    )


def _violation(entry: Object, what: str) -> Unverified:
    return Unverified(f"At entry {entry['index']}, request {entry['request']} {what}.")
