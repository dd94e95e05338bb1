"""What a person can be offered so that a call is not asked about again: a rule, or taking its tool for a read."""

from collections.abc import Callable
from typing import NamedTuple

from sayso.config import known_servers
from sayso.core import jsontext
from sayso.core.call import Call, digest_of, is_hinted_read
from sayso.core.errors import Conflict
from sayso.core.jsontext import Object
from sayso.core.request import Kind, Request
from sayso.core.roles import Actor, Permission
from sayso.policy import proposals
from sayso.policy.judge import judge
from sayso.policy.pins import Pin, hint_verdict
from sayso.policy.rules import Policy
from sayso.service.controls import policies, tools, verdicts
from sayso.service.requests import records
from sayso.store import contents, pins
from sayso.store.pins import Tool
from sayso.store.transaction import Snapshot


class Offer(NamedTuple):
    meaning: str
    policy: Policy
    """As it would be."""
    rule: Object | None = None
    reads: tuple[Tool, ...] = ()
    """The pins as they would be."""

    @property
    def digest(self) -> str:
        return digest_of([self.rule, [[tool.name, tool.definition] for tool in self.reads]])


def choices(snapshot: Snapshot, request: Request, person: Actor) -> Object | None:
    """For the card. None for someone who may not change the policy."""
    if Permission.MANAGE not in person.permissions:
        return None

    def why_not(offer: Callable[[Snapshot, Request], Offer]) -> str | None:
        try:
            offer(snapshot, request)
        except Conflict as error:
            return str(error)
        return None

    why = why_not(of_rule)
    return {"may_add_rule": not why, "why_no_rule": why, "may_mark_as_read": not why_not(of_reads)}


def of_rule(snapshot: Snapshot, request: Request) -> Offer:
    """Raises `Conflict`, which says why there is none."""
    policy, call = _policy_for(snapshot, request), call_of(snapshot, request)
    proposal = proposals.propose(policy, call, pin_of(snapshot, call))
    return Offer(proposal.meaning, proposal.policy, proposal.rule)


def of_reads(snapshot: Snapshot, request: Request) -> Offer:
    """Raises `Conflict`, which says why there is none."""
    policy, call = _policy_for(snapshot, request), call_of(snapshot, request)
    if policy.governance and policy.governance.approvers:
        raise Conflict("Under governance, one person cannot let a tool pass. Ask for a rule that allows it.")
    if call.context:
        raise Conflict("Sayso knows which of a coding agent's own tools only read.")
    proposals.check_is_one_call(policy.terms_of(call), call)
    listed = pins.of_server(snapshot, call.agent, call.server.name)
    own = listed.get(call.tool)
    if own is None or own.definition != request.definition:
        raise Conflict("The server does not list this tool as it was called.")
    if _is_marked_as_write(call.definition):
        raise Conflict("The server says that this tool writes.")
    if policy.terms_of(call).sql:
        raise Conflict("This tool is judged by its SQL.")
    reads = [tools.accepted(own, is_read=True)]
    pin = verdicts.pin_of(reads[0], own.definition)
    if pin.hidden_writes:
        raise Conflict(f"Sayso knows that this tool can {pin.hidden_writes[0].effect}.")
    verdict = judge(policy, call, pin)
    if not verdict.is_read:
        raise Conflict(f"It would not pass as a read. {verdict.reason}")
    known = known_servers.unmarked_reads(verdicts.known_as(own))
    # What the person says of one tool stands for the rest only if Sayso takes that one for a read too.
    if known is not None and (own.name in known or is_hinted_read(call.definition)):
        others = (tool for name, tool in sorted(listed.items()) if name != own.name)
        reads += [
            tools.accepted(tool, is_read=True)
            for tool in others
            if _is_held_read(snapshot, policy, tool, known)
        ]
    more = f" So do the other reads of {own.server} that Sayso knows, listed here." if reads[1:] else ""
    meaning = (
        f"{own.name} of {own.server} passes as a read for {own.agent}, with any arguments and no request, "
        f"also during a pause, until its definition changes.{more}"
    )
    return Offer(meaning, policy, reads=tuple(reads))


def _is_marked_as_write(definition: Object | None) -> bool:
    hints = jsontext.object_at(definition, "annotations")
    return not is_hinted_read(definition) and (
        hints.get("readOnlyHint") is False or hints.get("destructiveHint") is True
    )


def _is_held_read(snapshot: Snapshot, policy: Policy, tool: Tool, known: frozenset[str]) -> bool:
    """One that has changed since it was first listed is not, since the person is not shown how."""
    definition, terms = (
        contents.definition(snapshot, tool.definition),
        policy.terms(tool.agent, tool.server, tool.name),
    )
    if tool.is_read or tool.definition != tool.accepted or terms.sql or terms.wrappings:
        return False
    if _is_marked_as_write(definition) or not (is_hinted_read(definition) or tool.name in known):
        return False
    pin = verdicts.pin_of(tools.accepted(tool, is_read=True), tool.definition)
    return not pin.hidden_writes and hint_verdict(terms, definition, pin).is_read


def _policy_for(snapshot: Snapshot, request: Request) -> Policy:
    if request.kind is not Kind.CALL:
        raise Conflict("Only people decide this kind of request, one at a time.")
    if request.is_edited:
        raise Conflict("The call was edited, and the agent would make its own again.")
    policy = policies.in_force(snapshot)
    if policy is None or snapshot.controls.policy_problem:
        raise Conflict("The policy has a mistake. Mend that first.")
    return policy


def call_of(snapshot: Snapshot, request: Request) -> Call:
    return records.call_of(snapshot, request)._replace(time=snapshot.now)


def pin_of(snapshot: Snapshot, call: Call, reads: tuple[Tool, ...] = ()) -> Pin:
    """With `reads` in place of the stored pins."""
    key = call.agent, call.server.name, call.tool
    tool = next((each for each in reads if (each.agent, each.server, each.name) == key), None)
    return verdicts.pin_of(tool or pins.get(snapshot, *key), digest_of(call.definition))
