"""The reads behind a request's preview. None is ever a call that the policy would hold."""

from collections.abc import Iterator, Mapping
from enum import StrEnum
from posixpath import join, normpath
from typing import Any, NamedTuple

import sqlalchemy as sa

from sayso import effects
from sayso.core import jsontext, limits, local
from sayso.core.call import Call, digest_of
from sayso.core.jsontext import Object
from sayso.core.protocol import PreviewRead, PreviewReply
from sayso.effects import Baseline, NoPreview, Plan
from sayso.service import records
from sayso.service.controls import policies, verdicts
from sayso.store import tables
from sayso.store.tables import tools
from sayso.store.transaction import Row, Snapshot, Transaction

_LISTED = sa.select(tools.c.name, tools.c.definition).where(
    tools.c.agent == sa.bindparam("agent"), tools.c.server == sa.bindparam("server")
)
_BASELINE = sa.select(tables.previews.c.baseline).where(tables.previews.c.digest == sa.bindparam("digest"))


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


AWAITED = (PreviewState.WANTED, PreviewState.LATE)
NONE_SEEN = "none"


class Preview(NamedTuple):
    shown: Object
    """With its `status`. It is the content that the log cites."""
    facts: Object | None = None
    baseline: Baseline | None = None
    """None unless it was measured."""

    @classmethod
    def parse(cls, text: bytes) -> "Preview":
        shown, facts, baseline = jsontext.parse_foreign(text)
        return cls(shown, facts, baseline and Baseline(*baseline))


def is_for_another_file(edited: Call, asked: Object) -> bool:
    """A hook has resolved only the path that the agent gave, and releases its call for no other."""
    if edited.context is None:
        return False
    cwd = edited.context["cwd"]
    was, now = (normpath(join(cwd, str(each.get("file_path")))) for each in (asked, edited.arguments))
    return was != now


def plan_for(snapshot: Snapshot, call: Call, asked: Object | None = None) -> Plan | None:
    """Raises `NoPreview`. For an edited call, `asked` are the agent's own arguments."""
    if asked and is_for_another_file(call, asked):
        raise NoPreview(
            "The agent must make the call anew for that file, and you are then shown what it changes."
        )
    policy = policies.in_force(snapshot)
    listed = _Listed(snapshot, call)
    plan = None if policy is None else effects.plan(policy, call, listed)
    if plan is None:
        return None

    def passes(look: PreviewRead) -> bool:
        if call.context and look["tool"] == local.READ_FILE:
            return True
        read = Call(call.agent, call.server, look["tool"], listed.get(look["tool"]), look["arguments"])
        return verdicts.verdict_on(snapshot, read).is_read

    if held := next((look for look in plan.looks if not passes(look)), None):
        raise NoPreview(f"It would take a call of {held['tool']} that the policy does not pass as a read.")
    return plan._replace(extra=None) if plan.extra and not passes(plan.extra) else plan


def fresh_columns(
    transaction: Transaction, call: Call, is_wanted: bool = True, asked: Object | None = None
) -> dict[str, Any]:
    """A request's preview, as it stands when its call is new or has been edited."""
    columns: dict[str, Any] = dict.fromkeys(
        ("preview_state", "preview", "preview_facts", "preview_due", "looks")
    )
    try:
        if is_wanted and (plan := plan_for(transaction, call, asked)):
            due = transaction.now + limits.PREVIEW_TIME
            columns |= {
                "preview_state": PreviewState.WANTED,
                "preview_due": due,
                "looks": transaction.keep(plan.all_looks),
            }
    except NoPreview as error:
        columns |= {
            "preview_state": PreviewState.UNAVAILABLE,
            "preview": transaction.keep(unavailable(str(error))),
        }
    return {**columns, "bound_to": None}


def unavailable(reason: str) -> Object:
    return {"status": PreviewState.UNAVAILABLE, "reason": reason}


def measure(snapshot: Snapshot, call: Call, asked: Any, sights: list[PreviewReply]) -> Preview:
    """The preview that `sights` give, which are the answers to the looks `asked`."""
    try:
        plan = _plan_behind(snapshot, call, asked)
        found, baseline = plan.measure(sights)
    except NoPreview as error:
        return Preview(unavailable(str(error)))
    return Preview({"status": PreviewState.MEASURED, "kind": plan.kind, **found.shown}, found.facts, baseline)


def had_its_effect(snapshot: Snapshot, request: Row, sights: list[PreviewReply]) -> bool | None:
    """By the looks that were made after the call. None where they do not show it."""
    baseline = baseline_of(snapshot, request.bound_to)
    try:
        plan = _plan_behind(
            snapshot, records.call_of(snapshot, request), snapshot.json_content(request.looks)
        )
    except NoPreview:
        return None
    return plan.had_its_effect(baseline, sights) if baseline else None


def baseline_of(snapshot: Snapshot, preview: str | None) -> Baseline | None:
    text = preview and snapshot.value(_BASELINE, digest=preview)
    return Baseline(*jsontext.parse(text)) if text else None


def _plan_behind(snapshot: Snapshot, call: Call, asked: Any) -> Plan:
    plan = plan_for(snapshot, call)
    if plan is None or digest_of(asked) not in (digest_of(plan.looks), digest_of(plan.all_looks)):
        raise NoPreview("The policy changed while the preview was being made.")
    return plan
