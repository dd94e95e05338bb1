"""Pausing every write, and telling relays that what they may do has changed."""

import sqlalchemy as sa

from sayso.core import lifecycle, roles
from sayso.core.jsontext import Object
from sayso.core.roles import Actor, Permission
from sayso.service import settling
from sayso.service.context import Service
from sayso.service.controls import policies
from sayso.service.people import directory
from sayso.service.wakeups import PEOPLE, RELAYS
from sayso.store.tables import head, requests
from sayso.store.transaction import Transaction


def reconsider_reads(transaction: Transaction) -> None:
    transaction.execute(head.update().values(gate_revision=transaction.revision))
    transaction.topics.update((RELAYS, PEOPLE))


def touch_unclaimed(transaction: Transaction) -> None:
    unclaimed: sa.ColumnElement[bool] = requests.c.status.in_(lifecycle.UNCLAIMED)
    transaction.execute(requests.update().where(unclaimed).values(revision=transaction.revision))
    transaction.topics.update((RELAYS, PEOPLE))


def set_paused(service: Service, person: Actor, is_paused: bool) -> None:
    """While paused, requests are made and decided as usual, but none is claimed."""
    service.require(person, Permission.RESTRICT if is_paused else Permission.DECIDE)
    with service.read() as snapshot:
        is_restored = policies.controls(snapshot).paused_by == roles.SAYSO
    if is_restored and not is_paused:  # A restore may have brought back an approver who was removed.
        service.require(person, Permission.MANAGE)
    with service.change() as transaction:
        if bool(policies.controls(transaction).paused_by) != is_paused:
            transaction.execute(head.update().values(paused_by=person.name if is_paused else None))
            transaction.log("writes.paused" if is_paused else "writes.unpaused", person.name)
            touch_unclaimed(transaction)
            settling.settle_all(transaction, requests.c.relay_id.is_(None), may_allow=False)


def policy_in_force(service: Service, person: Actor) -> Object:
    service.require(person, Permission.VIEW)
    with service.read() as snapshot:
        controls = policies.controls(snapshot)
        policy = policies.in_force(snapshot)
        return {
            "version": controls.policy,
            "text": controls.policy and policies.text_of(snapshot, controls.policy),
            "rule_count": len(policy.rules) if policy else 0,
            "problem": controls.policy_problem,
            "settings_problem": service.settings_problem(),
            "paused_by": controls.paused_by,
            "groups": {name: sorted(groups) for name, groups in directory.everyone(snapshot).items()},
        }
