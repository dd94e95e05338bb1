"""Grants: a person's standing approval for a bounded set of calls."""

from collections.abc import Collection
from typing import NamedTuple

from sayso.core import times
from sayso.core.errors import Conflict, Forbidden, NotFound
from sayso.core.jsontext import Object
from sayso.core.lifecycle import Status
from sayso.core.records import Grant
from sayso.core.request import PreviewState, Request
from sayso.core.roles import Actor, Permission
from sayso.decision import rule, vote
from sayso.decision.change import log
from sayso.policy.grants import Bounds, Widening
from sayso.service.context import Service
from sayso.service.controls import policies, review
from sayso.service.people import directory, ownership
from sayso.service.requests import facts, records
from sayso.store import accounts, contents, grants, request_queries, requests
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
    released = _release(transaction, grant, bounds)
    if terms.releases is not None and any(each["id"] not in terms.releases for each in released):
        raise Conflict(
            "The grant would release a request that has come in meanwhile. Nothing was decided: try again."
        )
    return Given(
        grant.id, bounds, released, {"bounds": kept, "seconds": int(terms.seconds), "uses": terms.uses}
    )


def _release(transaction: Transaction, grant: Grant, bounds: Bounds) -> list[Object]:
    released = []
    for other in requests.lock(
        transaction, set(request_queries.pending_for(transaction, grant)) - {grant.request_id}
    ):
        call = records.call_of(transaction, other)
        if other.expires_at <= transaction.now or not bounds.admit(call):
            continue
        # One that waits for its preview is released when that is in.
        is_coming = other.preview.state is PreviewState.WANTED and not other.needs_a_person
        ruled = records.save(transaction, other, facts.rule_on(transaction, other, rule.Trigger.CALL))
        if ruled.status is Status.APPROVED or is_coming:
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


def in_force(service: Service, person: Actor) -> Object:
    """The grants that can still allow a call, and the policy's budgets."""
    service.require(person, Permission.VIEW)
    now = service.clock()
    with service.read() as snapshot:
        theirs = grants.seen_by(snapshot, records.audiences_of(snapshot, person), now)
        live = (
            _describe(snapshot, each)
            for each in grants.live(snapshot, now)
            if each.id in theirs or each.granted_by == person.name
        )
        policy = policies.in_force(snapshot)
        return {
            "grants": [grant for grant in live if grant["uses"] is None or grant["used"] < grant["uses"]],
            "budgets": [
                {
                    "rule": each.name,
                    "spent": accounts.spent(
                        snapshot, rule.budget_account(each.name), now - each.budget.window
                    ),
                    "limit": each.budget.limit,
                    "per": times.span(each.budget.window),
                }
                for each in (policy.rules if policy else ())
                if each.budget
            ],
        }


def _describe(snapshot: Snapshot, grant: Grant) -> Object:
    return {
        **{name: getattr(grant, name) for name in ("id", "agent", "server", "tool", "granted_by", "uses")},
        "bounds": str(facts.bounds_of(snapshot, grant)),
        "used": int(accounts.spent(snapshot, rule.grant_account(grant.id))),
        "expires_at": times.iso(grant.expires_at),
    }
