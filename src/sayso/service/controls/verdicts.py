"""The one place where the service puts a call before the policy."""

from typing import get_args

from sayso.config import known_servers
from sayso.core import local, roles
from sayso.core.call import Call, digest_of
from sayso.core.verdict import Action, Routing, Verdict
from sayso.policy.evaluation import Evaluation
from sayso.policy.judge import evaluate
from sayso.policy.pins import Change, Pin
from sayso.service.controls import policies
from sayso.service.people import directory
from sayso.store import pins
from sayso.store.pins import Tool
from sayso.store.transaction import Snapshot


def pin_of(tool: Tool | None, digest: str) -> Pin:
    """For a call whose own definition has `digest`. Another relay may have listed another since."""
    if tool is None:
        return Pin(False)
    is_altered = digest != tool.accepted and not {digest, tool.accepted} <= _hook_definitions(tool.name)
    change = Change(tool.change) if tool.change else Change.CHANGED if is_altered else None
    writes = known_servers.hidden_writes(known_as(tool), tool.name)
    return Pin(
        tool.is_read, change, is_altered, writes, tool.is_read and digest == tool.accepted == tool.definition
    )


def _hook_definitions(name: str) -> set[str]:
    """Sayso writes these itself, so an upgrade that takes a tool for another kind alters no tool."""
    return {digest_of(local.definition(name, kind)) for kind in get_args(local.Kind)}


def known_as(tool: Tool) -> list[str] | None:
    return None if tool.known_as is None else tool.known_as.split()


def evaluation_of(snapshot: Snapshot, call: Call) -> Evaluation | None:
    """None while there is no good policy."""
    policy = policies.in_force(snapshot)
    if policy is None:
        return None
    tool = pins.get(snapshot, call.agent, call.server.name, call.tool)
    call = call._replace(time=snapshot.now)
    if call.requester is None and policy.names_requesters:
        call = call._replace(requester=directory.person_of(snapshot, call.agent))
    return evaluate(policy, call, pin_of(tool, digest_of(call.definition)))


def verdict_on(snapshot: Snapshot, call: Call, is_approval: bool = False) -> Verdict:
    if call.agent == roles.SAYSO:  # No agent can have that name.
        return _verdict_on_change(snapshot)
    evaluation = evaluation_of(snapshot, call)
    if evaluation is None:
        return Verdict(Action.DENY, snapshot.controls.halt or "")
    if is_approval and call.input:
        verdict = evaluation.verdict_for_people(call.input["asked_of"], Routing.of(call.input.get("routing")))
    else:
        verdict = evaluation.verdict()
    if policies.needs_passkey(snapshot):
        return verdict._replace(routing=verdict.routing._replace(needs_passkey=True))
    return verdict


def _verdict_on_change(snapshot: Snapshot) -> Verdict:
    policy = policies.in_force(snapshot)
    if policy is None or policy.governance is None:
        return Verdict(Action.DENY, "Governance has ended. Make the change again.")
    approvers, routing = policy.governance
    reason = "Under governance, a change of the policy, people or credentials needs approval."
    return Verdict(Action.ASK, reason, quorum=approvers, routing=routing, needs_a_person=True)


def is_grantable(snapshot: Snapshot, call: Call) -> bool:
    evaluation = evaluation_of(snapshot, call)
    return evaluation is not None and evaluation.is_grantable
