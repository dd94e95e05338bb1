"""Grants and budgets as people see them: what each allows, and what has used it."""

from collections.abc import Iterable
from decimal import Decimal

from sayso.core import times
from sayso.core.jsontext import Object
from sayso.core.records import Grant
from sayso.core.request import Share
from sayso.core.roles import Actor, Permission
from sayso.decision import rule
from sayso.policy.grants import Bounds
from sayso.policy.rules import Budget
from sayso.service.context import Service
from sayso.service.controls import policies
from sayso.service.controls.grants import obstacle_of
from sayso.service.requests import facts, lists, records
from sayso.store import accounts, contents, grants, request_queries, shares
from sayso.store.request_lists import Audiences
from sayso.store.transaction import Snapshot

ENDED_PAGE = 25
_LISTED_USES = 10


class _Reader:
    """One person's view of the accounts, at one moment."""

    def __init__(self, snapshot: Snapshot, person: Actor) -> None:
        self._snapshot, self._person = snapshot, person
        self._audiences: Audiences = records.audiences_of(snapshot, person)
        self._reserved: dict[str, list[Share]] = {}
        for share in shares.reserved(snapshot):
            self._reserved.setdefault(share.account, []).append(share)

    def live_grants(self) -> list[Grant]:
        """One whose last use has not been sent still counts, since that use can come back."""
        snapshot = self._snapshot
        theirs = grants.seen_by(snapshot, self._audiences, snapshot.now)
        return [
            grant
            for grant in grants.live(snapshot, snapshot.now)
            if (grant.id in theirs or grant.granted_by == self._person.name)
            and (
                grant.uses is None
                or (account := rule.grant_account(grant.id)) in self._reserved
                or accounts.spent(snapshot, account) < grant.uses
            )
        ]

    def ended_grants(self, live: Iterable[Grant], skip: int, limit: int) -> list[Grant]:
        but_for = [grant.id for grant in live]
        return grants.latest(self._snapshot, self._audiences, self._person.name, but_for, skip, limit)

    def live(self, grant: Grant) -> Object:
        bounds = facts.bounds_of(self._snapshot, grant)
        obstacle = obstacle_of(self._snapshot, grant)
        return self._grant(grant, bounds) | {"ended": None, "obstacle": obstacle}

    def ended(self, grant: Grant) -> Object:
        kept = contents.value(self._snapshot, grant.bounds)
        shown = self._grant(grant, kept and Bounds(*kept))
        is_used_up = grant.uses is not None and shown["used"] >= grant.uses
        how = "revoked" if grant.revoked_by else "used up" if is_used_up else "expired"
        return shown | {"ended": how, "obstacle": None}

    def _grant(self, grant: Grant, bounds: Bounds | None) -> Object:
        account = rule.grant_account(grant.id)
        used = int(accounts.spent(self._snapshot, account))
        names = ("id", "agent", "server", "tool", "granted_by", "revoked_by", "uses")
        return {
            **{name: getattr(grant, name) for name in names},
            "request": grant.request_id,
            "bounds": str(bounds) if bounds else "arguments that have been erased",
            "used": used,
            "reserved": len(self._reserved.get(account, ())),
            "expires_at": times.iso(grant.expires_at),
            "requests": self._uses(account, 0) if used else [],
        }

    def budget(self, name: str, budget: Budget) -> Object:
        account, since = rule.budget_account(name), self._snapshot.now - budget.window
        spent = accounts.spent(self._snapshot, account, since)
        unsent = (share.amount for share in self._reserved.get(account, ()) if share.taken_at > since)
        reserved = sum(unsent, Decimal(0))
        return {
            "rule": name,
            "spent": spent,
            "paid": spent - reserved,
            "reserved": reserved,
            "limit": budget.limit,
            "per": times.span(budget.window),
            "used": shares.count(self._snapshot, account, since),
            "requests": self._uses(account, since),
        }

    def _uses(self, account: str, since: float) -> list[Object]:
        """The latest that the person may see, newest first."""
        uses = shares.uses(self._snapshot, self._audiences, account, since, _LISTED_USES)
        lines = {line.id: line for line in request_queries.lines(self._snapshot, [use.id for use in uses])}
        return [
            lists.row(lines[use.id]) | {"amount": use.amount, "is_reserved": use.is_reserved} for use in uses
        ]


def in_force(service: Service, person: Actor) -> Object:
    """The grants that have not ended, and the policy's budgets."""
    service.require(person, Permission.VIEW)
    service.follow_policy()
    with service.read() as snapshot:
        reader, policy = _Reader(snapshot, person), policies.in_force(snapshot)
        rules = policy.rules if policy else ()
        return {
            "grants": list(map(reader.live, reader.live_grants())),
            "budgets": [reader.budget(each.name, each.budget) for each in rules if each.budget],
        }


def ended(service: Service, person: Actor, skip: int = 0, limit: int = ENDED_PAGE) -> Object:
    """A page of the grants that have expired, been used up or been revoked. The last that was given comes first."""
    service.require(person, Permission.VIEW)
    with service.read() as snapshot:
        reader = _Reader(snapshot, person)
        found = reader.ended_grants(reader.live_grants(), skip, limit + 1)
        return {
            "grants": list(map(reader.ended, found[:limit])),
            "next": skip + limit if len(found) > limit else None,
        }
