"""The reads behind a request's preview. None is ever a call that the policy would hold."""

from collections.abc import Iterator, Mapping
from enum import StrEnum
from typing import Any

import sqlalchemy as sa

from sayso.core import limits, local
from sayso.core.call import Call, digest_of
from sayso.core.gate import Sight
from sayso.core.jsontext import Object
from sayso.policy import previews
from sayso.policy.previews import NoPreview, Plan
from sayso.service import judging, policies
from sayso.store.tables import tools
from sayso.store.transaction import Snapshot, Transaction

_LISTED = sa.select(tools.c.name, tools.c.definition).where(
    tools.c.agent == sa.bindparam("agent"), tools.c.server == sa.bindparam("server")
)


class _Listed(Mapping[str, Object | None]):
    """A server's tools. Few definitions are looked at, so each is fetched only then."""

    def __init__(self, snapshot: Snapshot, call: Call) -> None:
        self._snapshot = snapshot
        known = snapshot.all(_LISTED, agent=call.agent, server=call.server.name)
        self._digests: dict[str, str] = {tool.name: tool.definition for tool in known}

    def __getitem__(self, name: str) -> Object | None:
        return self._snapshot.definition(self._digests[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._digests)

    def __len__(self) -> int:
        return len(self._digests)


class PreviewState(StrEnum):
    WANTED = "wanted"
    LATE = "late"
    """Past its time limit. It is still taken if it comes."""
    MEASURED = "measured"
    UNAVAILABLE = "unavailable"


def plan_for(snapshot: Snapshot, call: Call) -> Plan | None:
    """Raises `NoPreview`."""
    policy = policies.in_force(snapshot)
    listed = _Listed(snapshot, call)
    plan = None if policy is None else previews.plan(policy, call, listed)
    for look in plan.looks if plan else ():
        if call.context and look["tool"] == local.READ_FILE:
            continue
        read = Call(call.agent, call.server, look["tool"], listed.get(look["tool"]), look["arguments"])
        if not judging.verdict_on(snapshot, read).is_read:
            raise NoPreview(
                f"It would take a call of {look['tool']} that the policy does not pass as a read."
            )
    return plan


def fresh_columns(transaction: Transaction, call: Call, is_wanted: bool = True) -> dict[str, Any]:
    """A request's preview, as it stands when its call is new or has been edited."""
    columns: dict[str, Any] = dict.fromkeys(
        ("preview_state", "preview", "preview_facts", "preview_due", "looks")
    )
    try:
        if is_wanted and (plan := plan_for(transaction, call)):
            due = transaction.now + limits.PREVIEW_TIME
            columns |= {
                "preview_state": PreviewState.WANTED,
                "preview_due": due,
                "looks": transaction.keep(plan.looks),
            }
    except NoPreview as error:
        columns |= {
            "preview_state": PreviewState.UNAVAILABLE,
            "preview": transaction.keep(unavailable(str(error))),
        }
    return {**columns, "bound_to": None}


def unavailable(reason: str) -> Object:
    return {"status": PreviewState.UNAVAILABLE, "reason": reason}


def measure(snapshot: Snapshot, call: Call, asked: Any, sights: list[Sight]) -> Object:
    """The preview that `sights` give, which are the answers to the looks `asked`."""
    try:
        plan = plan_for(snapshot, call)
        if plan is None or digest_of(plan.looks) != digest_of(asked):
            raise NoPreview("The policy changed while the preview was being made.")
        shown, target, facts = plan.measure(sights)
    except NoPreview as error:
        return unavailable(str(error))
    return {"status": PreviewState.MEASURED, "kind": plan.kind, **shown, "target": target, "facts": facts}
