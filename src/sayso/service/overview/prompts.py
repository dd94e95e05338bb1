"""Prompts that people always approve, each with the rule that "Always allow" offers for it."""

import time
from collections import defaultdict
from collections.abc import Hashable
from functools import partial
from typing import NamedTuple

from sayso.config import policy_editor
from sayso.core.call import Call
from sayso.core.errors import Conflict
from sayso.core.lifecycle import Status
from sayso.core.request import Request
from sayso.core.roles import Actor, Permission
from sayso.core.verdict import Action
from sayso.policy import proposals
from sayso.policy.judge import judge
from sayso.service.context import Service
from sayso.service.controls import offers, policy_changes, review, verdicts
from sayso.service.people import credentials
from sayso.service.requests import records
from sayso.store import contents, overview
from sayso.store.database import Locks
from sayso.store.transaction import Snapshot

LEAST_APPROVALS = 3
_LATEST, _SECONDS, _MOST_SHOWN = 500, 1.5, 10


class Prompt(NamedTuple):
    latest: Request
    approvals: int
    words: str
    """What the rule would allow, or why there is none."""
    rule: str | None
    shown: str | None
    """For `end`."""


class Prompts(NamedTuple):
    found: list[Prompt]
    """The most frequent first."""
    looked_at: int
    is_whole: bool
    """False if the period has more decisions than were looked at."""


class _Refusal(NamedTuple):
    """A call that people did not let run as it was."""

    agent: str
    call: Call | None
    """None once it is erased."""


def find(service: Service, person: Actor, since: float, until: float) -> Prompts:
    service.require(person, Permission.VIEW)
    service.follow_policy()
    approved: dict[Hashable, list[Request]] = defaultdict(list)
    offered: dict[Hashable, offers.Offer | str] = {}
    refused: dict[tuple[str, str], list[_Refusal]] = defaultdict(list)
    with service.read() as snapshot:
        decided = overview.decided_calls(
            snapshot, records.audiences_of(snapshot, person), since, until, _LATEST + 1
        )
        looked_at, deadline = 0, time.monotonic() + _SECONDS
        for request in decided[:_LATEST]:
            if time.monotonic() > deadline:
                break
            looked_at += 1
            tool, is_erased = (request.server.name, request.tool), records.is_erased(snapshot, request)
            if request.status is Status.REJECTED or request.is_edited:
                call = None if is_erased else _as_asked(snapshot, request)
                refused[tool].append(_Refusal(request.agent, call))
            elif not is_erased and (offer := _offer(snapshot, request)):
                key: Hashable = (request.agent, *tool, offer) if isinstance(offer, str) else offer.digest
                approved[key].append(request)
                offered.setdefault(key, offer)
        found: list[Prompt] = []
        for key, (latest, *earlier) in sorted(approved.items(), key=lambda item: -len(item[1])):
            if len(earlier) + 1 < LEAST_APPROVALS or len(found) == _MOST_SHOWN:
                break
            offer = offered[key]
            if not any(
                _covers(snapshot, offer, latest, each) for each in refused[latest.server.name, latest.tool]
            ):
                found.append(_prompt(latest, len(earlier) + 1, offer))
    return Prompts(found, looked_at, looked_at == len(decided))


def _as_asked(snapshot: Snapshot, request: Request) -> Call:
    arguments = contents.value(snapshot, request.original_arguments)
    return offers.call_of(snapshot, request)._replace(arguments=arguments)


def _offer(snapshot: Snapshot, request: Request) -> offers.Offer | str | None:
    """A text says why there is no rule. None if today's policy would not ask about the call anyway."""
    if verdicts.verdict_on(snapshot, offers.call_of(snapshot, request)).action is not Action.ASK:
        return None
    try:
        return offers.of_rule(snapshot, request)
    except Conflict as error:
        return str(error)


def _covers(snapshot: Snapshot, offer: offers.Offer | str, latest: Request, refusal: _Refusal) -> bool:
    """Where no rule or no call is there to tell, any refusal of the agent's use of the tool counts."""
    if isinstance(offer, str) or refusal.call is None:
        return refusal.agent == latest.agent
    verdict = judge(offer.policy, refusal.call, offers.pin_of(snapshot, refusal.call))
    return verdict.action is Action.ALLOW and bool(offer.rule and offer.rule["name"] in verdict.rules)


def _prompt(latest: Request, approvals: int, offer: offers.Offer | str) -> Prompt:
    if isinstance(offer, str):
        return Prompt(latest, approvals, offer, None, None)
    return Prompt(latest, approvals, offer.meaning, policy_editor.text_of(offer.rule or {}), offer.digest)


def end(service: Service, person: Actor, request_id: str, shown: str) -> Request | None:
    """Add the rule that was `shown` for this request. Under governance, returns the request that it has become."""
    service.require(person, Permission.MANAGE, "change the policy")
    service.follow_policy()
    # The lock keeps the follower from adopting the file in its own name.
    with service.policy_file_lock, service.change(Locks(controls=True)) as transaction:
        credentials.check(transaction, person, Permission.MANAGE, transaction.now)
        request = records.visible(transaction, person, request_id)
        offer = None if records.is_erased(transaction, request) else offers.of_rule(transaction, request)
        if not (offer and offer.rule and offer.digest == shown):
            raise Conflict("That is no longer the rule that would be added. Reload the page.")
        call = offers.call_of(transaction, request)
        pin = offers.pin_of(transaction, call)
        check = partial(proposals.check_takes_effect, call=call, pin=pin, name=offer.rule["name"])
        held = policy_changes.add_rule(service, transaction, person, offer.rule, check)
    service.follow_policy()
    review.run_if_possible(service)
    return held if held and held.status is Status.PENDING else None
