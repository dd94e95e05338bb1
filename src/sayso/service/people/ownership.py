"""Credentials are their owner's: the first comes from an admin, and any other from an admin is a reset."""

from sayso.core import limits, roles, times
from sayso.core.errors import Conflict, Forbidden
from sayso.core.jsontext import Object
from sayso.core.roles import Actor, Role
from sayso.decision import vote
from sayso.decision.change import withdraw
from sayso.service.controls import review
from sayso.service.notices import personal
from sayso.service.people import credentials
from sayso.service.requests import records
from sayso.service.wakeups import KEYS, PEOPLE
from sayso.store import grants, passkeys, people, request_queries, requests
from sayso.store.people import Principal
from sayso.store.transaction import Snapshot, Transaction


def held_until(snapshot: Snapshot, name: str) -> float | None:
    """Set while a reset keeps them from filling a seat."""
    known = people.principals(snapshot).get(name)
    if known is None or not known.is_reset or known.confirmed_by or known.issued_at is None:
        return None
    until = known.issued_at + limits.RESET_WAIT
    return until if until > snapshot.now else None


def why_held(snapshot: Snapshot, name: str) -> str | None:
    if (until := held_until(snapshot, name)) is None:
        return None
    return (
        f"{people.principals(snapshot)[name].issued_by} has reset the credentials of {name}, who therefore cannot "
        f"fill a seat in a quorum or give a grant until {times.iso(until)}, or until another admin runs "
        f"`sayso people confirm {name}`."
    )


def provenance(snapshot: Snapshot, actor: Actor) -> Object:
    """For the log. `audit.provenance` puts it into words."""
    found: Object = actor.credential._asdict()
    if known := people.principals(snapshot).get(actor.name):
        found |= {"source": known.issued_by, "confirmed_by": known.confirmed_by}
        found["reset_at"] = times.iso(known.issued_at) if known.is_reset and known.issued_at else None
    return {name: value for name, value in found.items() if value is not None}


def note_first(transaction: Transaction, known: Principal, by: str | None) -> Principal:
    if known.issued_at is not None:
        return known
    people.end_sign_ins(transaction, known.name)  # An unused link would be a second first credential.
    return people.put(transaction, _issued(transaction, known, by))


def _issued(transaction: Transaction, known: Principal, by: str | None) -> Principal:
    """Recent hands stay: a reset may have planted an address, and admins could reset each other in a ring."""
    hands = _behind(transaction, by) if by else set()
    if known.is_reset or known.role is Role.ADMIN:
        hands |= _behind(transaction, known.name)
    return known._replace(
        issued_at=transaction.now, issued_by=by, hands=" ".join(sorted(hands - {known.name}))
    )


def make_way(transaction: Transaction, by: str, known: Principal, keeps_slack_id: bool = False) -> Principal:
    """Before `by` gives someone a token or a link. An unused link ends, so that there is only one first."""
    if known.role is Role.AGENT or by == known.name:
        return known
    if known.issued_at is not None and (known.issued_at, known.issued_by) != (transaction.now, by):
        return reset(
            transaction, by, known, "has made a new credential for you", keeps_slack_id=keeps_slack_id
        )
    people.end_sign_ins(transaction, known.name)
    if known.issued_at is None and known.created_at != transaction.now:
        text = f"{by} has made it, and should hand it to you. If they do not, tell another admin at once."
        personal.tell(transaction, known, "Your first credential for Sayso", text, "/sign-in")
    return known


def reset(
    transaction: Transaction,
    by: str,
    known: Principal,
    what: str,
    before: Principal | None = None,
    keeps_slack_id: bool = False,
) -> Principal:
    """They are told at the address and the Slack id that they had `before`, if this changes those."""
    transaction.log("person.reset", by, principal=known.name)
    end_credentials(transaction, by, known.name)
    text = (
        f"{by} {what}. Your earlier tokens, passkeys and sessions have ended, and you fill no seat in a quorum "
        "for a day, or until another admin confirms it. If you did not ask for this, tell another admin at once."
    )
    personal.tell(transaction, before or known, "Your credentials were reset", text, "/sign-in")
    changed = _issued(transaction, known, by)._replace(is_reset=True, confirmed_by=None)
    changed = people.put(transaction, changed if keeps_slack_id else changed._replace(slack_id=None))
    end_votes_and_grants(transaction, by, known.name)
    for request in requests.lock(transaction, request_queries.unclaimed(transaction, roles.SAYSO)):
        if request.requester == known.name:
            reason = "The credentials with which it was asked for have been reset."
            records.save(transaction, request, withdraw(request, by, transaction.now, reason))
    return changed


def end_votes_and_grants(transaction: Transaction, by: str, name: str, only_signed: bool = False) -> None:
    """Votes on calls that have been sent stay, but cover no later round."""
    for request in requests.lock(transaction, request_queries.voted_by(transaction, name)):
        if not any(each.person == name and (each.is_signed or not only_signed) for each in request.votes):
            continue
        if request.question:
            records.touch(transaction, request, request._replace(question=None))
        else:
            records.save(transaction, request, vote.lapse(request, name, by))
    for grant in grants.live(transaction, transaction.now):
        if name in (grant.granted_by, grant.agent) and (grant.is_signed or not only_signed):
            grants.revoke(transaction, grant, by)
    review.schedule(transaction)


def end_credentials(transaction: Transaction, by: str, name: str) -> None:
    for token in people.live_tokens(transaction, transaction.now):
        if token.principal == name:
            credentials.revoke(transaction, token, by)
    for passkey in passkeys.of_person(transaction, name):
        passkeys.remove(transaction, passkey)
        transaction.log("passkey.removed", by, principal=name, passkey=passkey.id)
    people.end_sign_ins(transaction, name)
    transaction.topics |= {KEYS, PEOPLE}


def confirmation_refusal(snapshot: Snapshot, admin: str, known: Principal) -> Conflict | Forbidden | None:
    if held_until(snapshot, known.name) is None:
        return Conflict(f"No reset of {known.name} waits to be confirmed.")
    confirmer, resetter = people.principals(snapshot).get(admin), known.issued_by or ""
    if confirmer is None or confirmer.role is not Role.ADMIN or admin in (known.name, resetter):
        return Forbidden(f"It takes an admin other than {resetter} and {known.name}, under their own name.")
    had_a_hand = set((known.hands or "").split()) - set(roles.BUILT_IN)
    behind_resetter = _behind(snapshot, resetter) - set(roles.BUILT_IN) | {resetter}
    shared = _behind(snapshot, admin) & behind_resetter | {admin} & had_a_hand
    if shared:
        return Forbidden(
            f"Credentials that {min(shared)} gave out in the last day could let one person be both {resetter} and "
            f"{admin}. Ask another admin to confirm it, or wait."
        )
    return None


def _behind(snapshot: Snapshot, name: str) -> set[str]:
    """They, and whoever may hold their credentials for having given them out in the last day."""
    known = people.principals(snapshot).get(name)
    is_recent = known and known.issued_at and known.issued_at + limits.RESET_WAIT > snapshot.now
    return {name, *((known.hands or "").split() if known and is_recent else ())}


def confirm(transaction: Transaction, admin: str, known: Principal) -> None:
    people.put(transaction, known._replace(confirmed_by=admin))
    transaction.log("reset.confirmed", admin, principal=known.name)
    transaction.topics.add(PEOPLE)
