"""Always allow: approving a request, and with it changing what the policy or a pin says of such calls."""

import time
from functools import partial
from typing import Any

from sayso.config import policy_editor
from sayso.core import display, times
from sayso.core.call import Call
from sayso.core.errors import Conflict
from sayso.core.jsontext import Object
from sayso.core.lifecycle import Status
from sayso.core.request import Request
from sayso.core.roles import Actor, Permission
from sayso.core.verdict import Action
from sayso.decision import vote
from sayso.policy import proposals
from sayso.policy.judge import judge
from sayso.service.context import Service
from sayso.service.controls import offers, policy_changes, review, tools, verdicts
from sayso.service.governance import terms
from sayso.service.people import credentials, directory
from sayso.service.requests import records, voting
from sayso.store import request_lists
from sayso.store.transaction import Snapshot, Transaction

_LATEST, _MOST_JUDGED, _SECONDS = 5000, 300, 1
_EXAMPLES, _EXCERPT_CHARS = 3, 120


def try_out(service: Service, person: Actor, request_id: str, only_reads: bool = False) -> Object:
    """What `approve` would put in force, and the recorded calls that it covers. Nothing is stored."""
    service.require(person, Permission.MANAGE)
    service.follow_policy()
    with service.read() as snapshot:
        request = records.visible(snapshot, person, request_id)
        if refusal := vote.refusal(request, person, directory.everyone(snapshot), None):
            raise refusal
        offer = _offer(snapshot, request, only_reads)
        return {
            "shown": offer.digest,
            "only_reads": only_reads,
            "is_governed": bool(offer.rule and terms.in_force(snapshot)),
            "meaning": offer.meaning,
            "rule": offer.rule and policy_editor.text_of(offer.rule),
            "reads": [tool.name for tool in offer.reads],
            **_covered(snapshot, person, request, offer),
        }


def approve(
    service: Service, person: Actor, request_id: str, *, shown: str, only_reads: bool = False, **fields: Any
) -> Object:
    """All or nothing. The other keywords are those of `voting.Approval`."""
    service.require(person, Permission.MANAGE)

    def change(transaction: Transaction, request: Request) -> Request | None:
        credentials.check(transaction, person, Permission.MANAGE, transaction.now)
        offer = _offer(transaction, request, only_reads)
        if offer.digest != shown:
            raise Conflict("That is no longer what would be allowed. Nothing was decided: look at it again.")
        for tool in offer.reads:
            tools.keep_accepted(transaction, person, tool, is_read=True)
        if not offer.rule:
            return None
        call = offers.call_of(transaction, request)
        pin, name = offers.pin_of(transaction, call), offer.rule["name"]
        check = partial(proposals.check_takes_effect, call=call, pin=pin, name=name)
        return policy_changes.add_rule(service, transaction, person, offer.rule, check)

    # The lock keeps the follower from adopting the file in its own name.
    with service.policy_file_lock:
        summary = voting.approve_and(
            service, person, request_id, voting.Approval(**fields, offer=shown), change
        )
    service.follow_policy()  # so that it has seen this text, and notices a return to the one before
    review.run_if_possible(service)
    return summary


def _offer(snapshot: Snapshot, request: Request, only_reads: bool) -> offers.Offer:
    return (offers.of_reads if only_reads else offers.of_rule)(snapshot, request)


def _covered(snapshot: Snapshot, person: Actor, request: Request, offer: offers.Offer) -> Object:
    """Of the latest requests for these tools, those that the offer allows and today's policy does not."""
    names = [tool.name for tool in offer.reads] or [request.tool]
    latest = request_lists.latest_of_tools(
        snapshot,
        records.audiences_of(snapshot, person),
        request.server.name,
        names,
        _LATEST,
        _MOST_JUDGED + 1,
    )
    past: list[Object] = []
    waiting: list[Object] = []
    judged, deadline = 0, time.monotonic() + _SECONDS
    for other in [each for each in latest if each.id != request.id][:_MOST_JUDGED]:
        if time.monotonic() > deadline:
            break
        if records.is_erased(snapshot, other):
            continue
        call, judged = offers.call_of(snapshot, other), judged + 1
        verdict = judge(offer.policy, call, offers.pin_of(snapshot, call, offer.reads))
        if verdict.action is Action.ALLOW and verdicts.verdict_on(snapshot, call).action is not Action.ALLOW:
            (waiting if other.status is Status.PENDING else past).append(_example(other, call))
    refused = [each for each in past if each["status"] == Status.REJECTED]
    examples: dict[str, Object] = {}
    for each in (*refused, *past):
        examples.setdefault(each["excerpt"], each)
    return {
        "judged": judged,
        "past": {"count": len(past), "rejected": len(refused), "examples": [*examples.values()][:_EXAMPLES]},
        "waiting": {"count": len(waiting), "examples": waiting[:_EXAMPLES]},
    }


def _example(request: Request, call: Call) -> Object:
    own = call.context and (call.arguments.get("command") or " ".join(call.context["paths"]))
    text = own if own and isinstance(own, str) else f"{call.tool} {display.json_text(call.arguments, None)}"
    return {
        "id": request.id,
        "status": request.status,
        "created_at": times.iso(request.created_at),
        "excerpt": display.shortened(text, _EXCERPT_CHARS),
    }
