"""Pausing every write. Requests are made and decided as usual meanwhile, but none is claimed."""

from sayso.core import roles
from sayso.core.roles import Actor, Permission
from sayso.service.context import Service
from sayso.service.controls import policies, review
from sayso.service.people import proofs
from sayso.store import controls


def set_paused(service: Service, person: Actor, is_paused: bool) -> None:
    service.require(person, Permission.RESTRICT if is_paused else Permission.DECIDE)
    with service.peek() as snapshot:
        is_restored = snapshot.controls.paused_by == roles.SAYSO
    if is_restored and not is_paused:  # A restore may have brought back an approver who was removed.
        service.require(person, Permission.MANAGE)
    with proofs.signing(service, person) as person, review.changing_controls(service) as transaction:
        proofs.begin(transaction, person)
        if bool(transaction.controls.paused_by) != is_paused:
            controls.update(transaction, paused_by=person.name if is_paused else None)
            transaction.log("writes.paused" if is_paused else "writes.unpaused", person.name)
            review.schedule(transaction)
            is_needed = not is_paused and policies.needs_passkey(transaction)
            proofs.sign(service, transaction, person, "writes.unpaused", is_needed=is_needed)
