"""Pausing every write. Requests are made and decided as usual meanwhile, but none is claimed."""

from sayso.core import roles
from sayso.core.jsontext import Object
from sayso.core.roles import Actor, Permission
from sayso.service.context import Service
from sayso.service.controls import policies, review
from sayso.service.controls.releases import Digests, Releases
from sayso.service.people import proofs
from sayso.service.requests import lists, records
from sayso.store import controls, request_queries
from sayso.store.transaction import Snapshot

_ACTION = "Unpausing"


def set_paused(service: Service, person: Actor, is_paused: bool, shown: Digests | None = None) -> list[str]:
    """Returns the requests that it has released. With `shown`, an unpause releases no others."""
    service.require(person, Permission.RESTRICT if is_paused else Permission.DECIDE)
    with service.peek() as snapshot:
        is_restored = snapshot.controls.paused_by == roles.SAYSO
    if is_restored and not is_paused:  # A restore may have brought back an approver who was removed.
        service.require(person, Permission.MANAGE)
    with proofs.signing(service, person) as person, review.changing_controls(service) as transaction:
        proofs.begin(transaction, person)
        if bool(transaction.controls.paused_by) == is_paused:
            return []
        held = _held_back(transaction, person)
        if refusal := held.refusal(person, _ACTION, shown):
            raise refusal
        controls.update(transaction, paused_by=person.name if is_paused else None)
        transaction.log("writes.paused" if is_paused else "writes.unpaused", person.name)
        review.schedule(transaction)
        is_needed = not is_paused and policies.needs_passkey(transaction)
        proofs.sign(service, transaction, person, "writes.unpaused", is_needed=is_needed)
        return list(held.seen)


def describe(service: Service, person: Actor, most: int | None = None) -> Object:
    """What the pause holds back, oldest first. `most` shortens `requests`, and not `releases`."""
    service.require(person, Permission.VIEW)
    with service.read() as snapshot:
        held, paused_by = _held_back(snapshot, person), snapshot.controls.paused_by
        refusal = held.refusal(person, _ACTION)
        obstacle = refusal and str(refusal)
        if paused_by == roles.SAYSO and Permission.MANAGE not in person.permissions:
            obstacle = "Sayso has paused itself, as it does after a restore. Only an admin can end that."
        return {
            "paused_by": paused_by,
            "releases": held.seen,
            "requests": list(map(lists.row, request_queries.lines(snapshot, list(held.seen)[:most]))),
            "hidden": held.hidden,
            "obstacle": obstacle,
        }


def _held_back(snapshot: Snapshot, person: Actor) -> Releases:
    if not snapshot.controls.paused_by:
        return Releases({}, 0)
    found = request_queries.approved(snapshot, records.audiences_of(snapshot, person))
    seen = {request_id: digest for request_id, digest, is_seen in found if is_seen}
    return Releases(seen, len(found) - len(seen))
