"""The one place where the service puts a call before the policy."""

import time

import sqlalchemy as sa

from sayso.core.call import Call
from sayso.core.errors import Unavailable
from sayso.core.roles import Actor, Permission
from sayso.core.verdict import Action, Routing, Verdict
from sayso.identity import tokens
from sayso.policy.hearing import Hearing
from sayso.policy.judge import hear
from sayso.policy.standing import Change, Standing
from sayso.service import policies
from sayso.service.context import Service
from sayso.store.tables import tools
from sayso.store.transaction import Row, Snapshot

_INSTANT = 0.01  # seconds; no longer than a verdict is on its way anyhow

_PIN = sa.select(tools).where(
    *(tools.c[name] == sa.bindparam(f"of_{name}") for name in ("agent", "server", "name"))
)


def standing_of(pin: Row | None) -> Standing:
    return Standing(False) if pin is None else Standing(pin.is_read, pin.change and Change(pin.change))


def pin_of(snapshot: Snapshot, agent: str, server: str, tool: str) -> Row | None:
    return snapshot.first(_PIN, of_agent=agent, of_server=server, of_name=tool)


def hearing_of(snapshot: Snapshot, call: Call) -> Hearing | None:
    """None while there is no good policy."""
    policy = policies.in_force(snapshot)
    if policy is None:
        return None
    return hear(policy, call, standing_of(pin_of(snapshot, call.agent, call.server.name, call.tool)))


def verdict_on(snapshot: Snapshot, call: Call) -> Verdict:
    hearing = hearing_of(snapshot, call)
    return hearing.verdict() if hearing else Verdict(Action.DENY, policies.controls(snapshot).halt or "")


def verdict_on_approval(snapshot: Snapshot, call: Call) -> Verdict:
    hearing = hearing_of(snapshot, call)
    if hearing is None:
        raise Unavailable(policies.controls(snapshot).halt)
    about = call.input or {}
    return hearing.verdict_for_people(about["asked_of"], Routing.of(about.get("routing")))


def still_holds(service: Service, agent: Actor, judged_under: policies.Controls, began: float) -> bool:
    """A long statement takes seconds to judge, in which the policy can change and the key be revoked."""
    if time.monotonic() - began < _INSTANT:
        return True
    service.follow_policy()
    with service.read() as snapshot:
        tokens.check_standing(snapshot, agent, Permission.CALL, service.clock())
        return policies.controls(snapshot) == judged_under
