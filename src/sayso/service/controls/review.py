"""After a change of the controls, rules again on the requests that have not been claimed.

That happens in batches, after the change is committed, so that no writer waits for it. Nothing rests on it being
done: a vote and a claim rule again by themselves. If a node dies meanwhile, the timers finish the work.
"""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from sayso.core import lifecycle, limits
from sayso.core.errors import Unavailable
from sayso.core.lifecycle import Status
from sayso.core.request import Request
from sayso.decision.rule import Trigger
from sayso.service import turns
from sayso.service.context import Service
from sayso.service.requests import facts, records
from sayso.service.wakeups import PEOPLE, RELAYS
from sayso.store import accounts, chores, controls, request_queries, requests
from sayso.store.database import Locks
from sayso.store.transaction import Snapshot, Transaction

_CHORE = "review"
_BATCH = 25


@contextmanager
def changing_controls(service: Service) -> Iterator[Transaction]:
    """A transaction that no other runs beside, followed by the review if it has asked for one."""
    with service.change(Locks(controls=True)) as transaction:
        yield transaction
    if _CHORE in transaction.rows:
        run_if_possible(service)


def run_if_possible(service: Service) -> None:
    with suppress(Unavailable):  # The change of the controls stands.
        run(service)


def schedule(transaction: Transaction) -> None:
    chores.put(transaction, _CHORE, transaction.now + limits.LEASE)
    transaction.rows[_CHORE] = True
    transaction.topics |= {RELAYS, PEOPLE}


def reconsider_reads(transaction: Transaction) -> None:
    """Have relays ask again which tools they may pass unasked."""
    controls.update(transaction, gate_revision=transaction.controls.version)
    transaction.topics |= {RELAYS, PEOPLE}


def is_due(snapshot: Snapshot, now: float) -> bool:
    return (chores.due_at(snapshot, _CHORE) or float("inf")) <= now


def is_outdated(snapshot: Snapshot, request: Request) -> bool:
    """Whether it was last judged under another policy."""
    return request.status in lifecycle.UNCLAIMED and (
        request.judgement is None or request.judgement.policy != snapshot.controls.policy
    )


def rule_again(transaction: Transaction, request: Request) -> Request:
    return records.save(transaction, request, facts.rule_on(transaction, request, Trigger.REVIEW))


def run(service: Service) -> None:
    def is_affected(snapshot: Snapshot, request: Request) -> bool:
        return (
            request.status is Status.APPROVED or is_outdated(snapshot, request)
        ) and request.expires_at > service.clock()

    def review(transaction: Transaction, request: Request) -> None:
        if is_affected(transaction, request):
            rule_again(transaction, request)

    with service.read() as snapshot:
        asked_for, ids = chores.due_at(snapshot, _CHORE), request_queries.unclaimed(snapshot)
    if asked_for is None:
        return
    for start in range(0, len(ids), _BATCH):
        with service.peek() as snapshot, turns.long():
            batch = [
                each
                for each in requests.by_ids(snapshot, ids[start : start + _BATCH])
                if is_affected(snapshot, each)
            ]
            for request in batch:
                facts.verdict_of(snapshot, request)
        in_batches(service, [each.id for each in batch], review, snapshot.computed)
    with service.change() as transaction:
        chores.finish(transaction, _CHORE, asked_for)


def in_batches(
    service: Service,
    ids: list[str],
    work: Callable[[Transaction, Request], None],
    computed: dict[Hashable, Any] | None = None,
) -> None:
    """Lock and change many requests, a few at a time."""

    def batch(transaction: Transaction) -> list[str]:
        locked = requests.lock(transaction, ids[:_BATCH])
        while locked and not accounts.are_locked(
            transaction
        ):  # The next one's could come earlier in the order.
            work(transaction, locked.pop(0))
        return [*(request.id for request in locked), *ids[_BATCH:]]

    while ids:
        ids = service.transact(batch, computed=computed)
