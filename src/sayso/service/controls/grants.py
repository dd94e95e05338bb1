"""Grants: a person's standing approval for a bounded set of calls."""

from collections.abc import Collection
from typing import NamedTuple

import sqlalchemy as sa

from sayso.core import times
from sayso.core.errors import Conflict, Forbidden, NotFound
from sayso.core.jsontext import Object
from sayso.core.lifecycle import Status
from sayso.core.roles import Actor, Permission
from sayso.policy import quorum
from sayso.policy.grants import Bounds, Widening
from sayso.service import allowances, panels, records, settling
from sayso.service.context import Service
from sayso.service.controls import policies
from sayso.service.people import directory
from sayso.service.requests.preview_reads import PreviewState
from sayso.service.wakeups import PEOPLE
from sayso.store.tables import grants, requests
from sayso.store.transaction import Row, Snapshot, Transaction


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


def give(transaction: Transaction, request: Row, person: Actor, terms: Terms) -> Given:
    """Allow calls like that of `request`, which `person` has just approved."""
    if records.is_approval(request):
        raise Forbidden("Only people decide this kind of request, one at a time. Approve it without a grant.")
    panel = panels.panel_of(request)
    if not panel.is_met({person.name: directory.groups_of(transaction, person.name)}):
        raise Forbidden(
            f"This call needs {quorum.in_words(panel.needed)}, and nobody can grant what they could not approve alone. "
            "Nothing was decided: approve it without a grant."
        )
    call = records.call_of(transaction, request)
    policy = policies.in_force(transaction)
    if policy and policy.terms(call.agent, call.server.name, call.tool).wrappings:
        raise Forbidden(
            f"A grant for {call.tool} would cover every tool behind it. Nothing was decided: "
            "approve it without a grant, and allow single tools with a rule."
        )
    around = Bounds.around(call, terms.widening)
    bounds = transaction.keep(around)
    grant_id, expires_at = records.new_id(), transaction.now + terms.seconds
    transaction.execute(
        grants.insert().values(
            id=grant_id,
            **allowances.same_tool(request),
            bounds=bounds,
            uses=terms.uses,
            granted_by=person.name,
            request_id=request.id,
            expires_at=expires_at,
        )
    )
    facts = {
        "grant": grant_id,
        "until": times.iso(expires_at),
        "uses": terms.uses,
        "content": {"bounds": bounds},
    }
    records.log(transaction, request, "grant.created", person.name, **facts)
    released = _release(transaction, request, around)
    if terms.releases is not None and any(each["id"] not in terms.releases for each in released):
        raise Conflict(
            "The grant would release a request that has come in meanwhile. Nothing was decided: try again."
        )
    return Given(grant_id, around, released)


def _release(transaction: Transaction, request: Row, bounds: Bounds) -> list[Object]:
    same_tool = (requests.c[name] == value for name, value in allowances.same_tool(request).items())
    pending = sa.select(requests).where(
        requests.c.status == Status.PENDING, requests.c.expires_at > transaction.now, *same_tool
    )
    released = []
    for other in transaction.all(pending.where(requests.c.id != request.id).order_by(requests.c.number)):
        call = records.call_of(transaction, other)
        if not bounds.admit(call):
            continue
        # One that waits for its preview is released when that is in.
        is_coming = other.preview_state == PreviewState.WANTED and not other.needs_a_person
        if settling.settle(transaction, other).status == Status.APPROVED or is_coming:
            effect = (transaction.json_content(other.preview) or {}).get("summary")
            released.append({"id": other.id, "arguments": call.arguments, "effect": effect})
    return released


def revoke(service: Service, person: Actor, grant_id: str) -> None:
    """Calls that the grant had allowed, and that have not been sent, are held again."""
    service.require(person, Permission.RESTRICT)
    with service.change() as transaction:
        tidy_id = grant_id.strip().lower()
        grant = (
            transaction.first(sa.select(grants).where(grants.c.id == tidy_id)) if tidy_id.isalnum() else None
        )
        if grant is None:
            raise NotFound(f"There is no grant {grant_id[:40]!r}. `sayso grants` lists them.")
        if grant.revoked_by is None:
            end(transaction, grant, person)


def end(transaction: Transaction, grant: Row, person: Actor) -> None:
    transaction.execute(grants.update().where(grants.c.id == grant.id).values(revoked_by=person.name))
    transaction.log("grant.revoked", person.name, grant=grant.id)
    transaction.topics.add(PEOPLE)
    settling.settle_all(transaction, requests.c.grant_id == grant.id, may_allow=False)


def in_force(service: Service, person: Actor) -> Object:
    """The grants that can still allow a call, and the policy's budgets."""
    service.require(person, Permission.VIEW)
    now = service.clock()
    with service.read() as snapshot:
        theirs = allowances.LIVE_GRANTS.where(
            (grants.c.granted_by == person.name) | panels.seen_by(snapshot, person, grants.c.request_id)
        )
        live = (_describe(snapshot, grant) for grant in snapshot.all(theirs, now=now))
        policy = policies.in_force(snapshot)
        return {
            "grants": [grant for grant in live if grant["uses"] is None or grant["used"] < grant["uses"]],
            "budgets": [
                {
                    "rule": rule.name,
                    "spent": allowances.used(
                        snapshot, allowances.budget_account(rule.name), now - rule.budget.window
                    ),
                    "limit": rule.budget.limit,
                    "per": times.span(rule.budget.window),
                }
                for rule in (policy.rules if policy else ())
                if rule.budget
            ],
        }


def _describe(snapshot: Snapshot, grant: Row) -> Object:
    return {
        **{name: getattr(grant, name) for name in ("id", "agent", "server", "tool", "granted_by", "uses")},
        "bounds": str(allowances.bounds_of(snapshot, grant)),
        "used": int(allowances.used(snapshot, allowances.grant_account(grant.id))),
        "expires_at": times.iso(grant.expires_at),
    }
