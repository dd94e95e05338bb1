"""The one place where the service puts a call before the policy."""

import time
from typing import get_args

import sqlalchemy as sa

from sayso.config import known_servers
from sayso.core import local
from sayso.core.call import Call, digest_of
from sayso.core.errors import Unavailable
from sayso.core.roles import Actor, Permission
from sayso.core.verdict import Action, Routing, Verdict
from sayso.policy.evaluation import Evaluation
from sayso.policy.judge import evaluate
from sayso.policy.pins import Change, Pin
from sayso.service.context import Service
from sayso.service.controls import policies
from sayso.service.people import credentials
from sayso.store.tables import tools
from sayso.store.transaction import Row, Snapshot

_INSTANT = 0.01  # seconds; no longer than a verdict is on its way anyhow

_PIN = sa.select(tools).where(
    *(tools.c[name] == sa.bindparam(f"of_{name}") for name in ("agent", "server", "name"))
)


def standing_of(pin: Row | None, digest: str) -> Pin:
    """For a call whose own definition has `digest`. Another relay may have listed another since."""
    if pin is None:
        return Pin(False)
    is_altered = digest != pin.accepted and not {digest, pin.accepted} <= _hook_definitions(pin.name)
    change = Change(pin.change) if pin.change else Change.CHANGED if is_altered else None
    return Pin(pin.is_read, change, is_altered, known_servers.hidden_writes(known_as(pin), pin.name))


def _hook_definitions(tool: str) -> set[str]:
    """Sayso writes these itself, so an upgrade that takes a tool for another kind alters no tool."""
    return {digest_of(local.definition(tool, kind)) for kind in get_args(local.Kind)}


def known_as(pin: Row) -> list[str] | None:
    return None if pin.known_as is None else list(pin.known_as.split())


def pin_of(snapshot: Snapshot, agent: str, server: str, tool: str) -> Row | None:
    return snapshot.first(_PIN, of_agent=agent, of_server=server, of_name=tool)


def evaluation_of(snapshot: Snapshot, call: Call) -> Evaluation | None:
    """None while there is no good policy."""
    policy = policies.in_force(snapshot)
    if policy is None:
        return None
    pin = pin_of(snapshot, call.agent, call.server.name, call.tool)
    return evaluate(policy, call, standing_of(pin, digest_of(call.definition)))


def verdict_on(snapshot: Snapshot, call: Call) -> Verdict:
    evaluation = evaluation_of(snapshot, call)
    return (
        evaluation.verdict() if evaluation else Verdict(Action.DENY, policies.controls(snapshot).halt or "")
    )


def verdict_on_approval(snapshot: Snapshot, call: Call) -> Verdict:
    evaluation = evaluation_of(snapshot, call)
    if evaluation is None:
        raise Unavailable(policies.controls(snapshot).halt)
    about = call.input or {}
    return evaluation.verdict_for_people(about["asked_of"], Routing.of(about.get("routing")))


def still_holds(service: Service, agent: Actor, judged_under: policies.Controls, began: float) -> bool:
    """A long statement takes seconds to judge, in which the policy can change and the key be revoked."""
    if time.monotonic() - began < _INSTANT:
        return True
    service.follow_policy()
    with service.read() as snapshot:
        credentials.check_standing(snapshot, agent, Permission.CALL, service.clock())
        return policies.controls(snapshot) == judged_under
