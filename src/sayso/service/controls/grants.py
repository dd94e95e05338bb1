"""Grants: a person's standing approval for a bounded set of calls."""

from collections.abc import Collection
from typing import NamedTuple

from sayso.core import times
from sayso.core.errors import Conflict, Forbidden, NotFound
from sayso.core.jsontext import Object
from sayso.core.records import Grant
from sayso.core.request import Request
from sayso.core.roles import Actor, Permission
from sayso.core.verdict import Action, Verdict
from sayso.decision import approvers, rule, vote
from sayso.decision.change import log
from sayso.policy.grants import Bounds, Widening
from sayso.service.context import Service
from sayso.service.controls import policies, releases, review, verdicts
from sayso.service.people import directory, ownership
from sayso.service.requests import records
from sayso.store import accounts, contents, grants, pins, request_queries, requests
from sayso.store.transaction import Snapshot, Transaction


class Terms(NamedTuple):
    seconds: float
    uses: int | None = None
    widening: Widening = Widening()
    releases: Collection[str] | None = None
    """The pending requests that the person was told it would release. It is refused if there are others."""


class Given(NamedTuple):
    id: str
    bounds: Bounds
    released: list[Object]
    terms: Object
    """As a passkey signs them."""


def give(transaction: Transaction, request: Request, person: Actor, terms: Terms, is_signed: bool) -> Given:
    """Allow calls like that of `request`, which `person` has just approved."""
    policy, server = policies.in_force(transaction), request.server
    wraps_calls = bool(policy and policy.terms(request.agent, server.name, request.tool).wrappings)
    if refusal := vote.grant_refusal(request, person, directory.everyone(transaction), wraps_calls):
        raise refusal
    if held := ownership.why_held(transaction, person.name):
        raise Forbidden(f"{held} Nothing was decided: approve it without a grant.")
    bounds = Bounds.around(records.call_of(transaction, request), terms.widening)
    tool = (request.agent, server.name, server.fingerprint, request.tool, request.definition)
    kept, until = contents.keep(transaction, bounds), transaction.now + terms.seconds
    grant = Grant(
        records.new_id(), *tool, kept, terms.uses, person.name, request.id, until, is_signed=is_signed
    )
    if obstacle := obstacle_of(transaction, grant):
        raise Conflict(
            f"A grant would not pass even this call. {obstacle} Nothing was decided: approve it without a grant."
        )
    grants.add(transaction, grant)
    created = log(
        request,
        "grant.created",
        person.name,
        grant=grant.id,
        until=times.iso(until),
        uses=terms.uses,
        content={"bounds": kept},
    )
    records.save(transaction, request, created)
    released = _release(transaction, grant, bounds, person)
    if terms.releases is not None and any(each["id"] not in terms.releases for each in released):
        raise Conflict(
            "The grant would release a request that has come in meanwhile. Nothing was decided: try again."
        )
    return Given(
        grant.id, bounds, released, {"bounds": kept, "seconds": int(terms.seconds), "uses": terms.uses}
    )


def _release(transaction: Transaction, grant: Grant, bounds: Bounds, person: Actor) -> list[Object]:
    released, people = [], directory.everyone(transaction)
    others = set(request_queries.pending_for(transaction, grant)) - {grant.request_id}
    for other in releases.still_pending(transaction, others):
        if not approvers.can_see(other, person, people):  # Their vote on it would not count either.
            continue
        call = records.call_of(transaction, other)
        if bounds.admit(call) and releases.offer(transaction, other):
            effect = (contents.value(transaction, other.preview.shown) or {}).get("summary")
            released.append({"id": other.id, "arguments": call.arguments, "effect": effect})
    return released


def revoke(service: Service, person: Actor, grant_id: str) -> None:
    """Calls that the grant had allowed, and that have not been sent, are held again."""
    service.require(person, Permission.RESTRICT)
    with review.changing_controls(service) as transaction:
        found = grants.by_ids(transaction, [records.tidy_id(grant_id)])
        if not found:
            raise NotFound(f"There is no grant {grant_id[:40]!r}. `sayso grants` lists them.")
        if found[0].revoked_by is None:
            grants.revoke(transaction, found[0], person.name)
            review.schedule(transaction)


def obstacle_of(snapshot: Snapshot, grant: Grant) -> str | None:
    """Why a grant that has not ended would not pass the call that it was given with. That can change again."""
    tool = pins.get(snapshot, grant.agent, grant.server, grant.tool)
    if tool and tool.definition != grant.definition:
        return (
            "The server has changed the tool, and a grant covers only the definition that it was given for."
        )
    request = requests.get(snapshot, grant.request_id) if grant.request_id else None
    if request is None or snapshot.controls.policy is None:
        return None
    verdict, unfit = snapshot.cached(("given with", grant.id), lambda: _judge(snapshot, request))
    if verdict and verdict.is_transient:
        verdict, unfit = _judge(snapshot, request)
    if verdict is None or (unfit and verdict.action is Action.ASK):
        return unfit and f"No grant can allow the call, since {unfit}."
    windows = rule.accounts(verdict, (), snapshot.now)
    spent = {name: accounts.spent(snapshot, name, since) for name, since in windows.items()}
    known = rule.Facts(snapshot.controls, verdict, directory.everyone(snapshot), spent=spent)
    return rule.grant_obstacle(grant, request, known)


def _judge(snapshot: Snapshot, request: Request) -> tuple[Verdict | None, str | None]:
    """The verdict on the call if it were made again, and why it could fit no grant. None once it is erased."""
    if records.is_erased(snapshot, request):
        return None, None
    call = records.call_of(snapshot, request)
    call = call._replace(input=None if call.has_answers else call.input, requester=None)
    evaluation = verdicts.evaluation_of(snapshot, call)
    return verdicts.verdict_on(snapshot, call), evaluation.obstacle if evaluation else None
