"""Adding, changing and removing people and agents, and what that does to their requests."""

from sayso.core import events, roles
from sayso.core.roles import PERMISSIONS, Permission, Role
from sayso.decision import approvers
from sayso.decision.change import Change, withdraw
from sayso.policy import quorum
from sayso.service.controls import review
from sayso.service.notices import personal
from sayso.service.people import directory, ownership
from sayso.service.people.directory import Details
from sayso.service.requests import records
from sayso.service.wakeups import KEYS, PEOPLE
from sayso.store import contents, people, request_queries, requests
from sayso.store.people import Principal
from sayso.store.transaction import Transaction


def add(transaction: Transaction, by: str, name: str, role: Role, details: Details) -> Principal:
    earlier, known = directory.find(transaction, name), directory.add(transaction, name, role)
    if earlier and by != roles.SAYSO:  # The provider brings back only the very same person.
        _part_from_namesake(transaction, by, known)
    elif earlier:
        kept = ("issued_at", "issued_by", "hands", "is_reset", "confirmed_by")
        known = people.put(transaction, known._replace(**{name: getattr(earlier, name) for name in kept}))
    added = change(transaction, by, known, details, is_new=True)
    if earlier is None or earlier.issued_at is None or by == roles.SAYSO:
        return added
    # Otherwise removing someone and adding them again would be a reset that nobody hears of.
    return ownership.reset(
        transaction, by, added, f"has added {known.name} again", earlier, keeps_slack_id=True
    )


def _part_from_namesake(transaction: Transaction, by: str, known: Principal) -> None:
    requests.drop_audiences(transaction, approvers.memberships_by_name(known.name))
    for request in requests.lock(transaction, request_queries.unclaimed(transaction)):
        named = {name for seat in approvers.of(request).groups for name in quorum.named_by(seat)[0]}
        if known.name in named:
            reason = f"It asks an earlier {known.name}, whose name has been given again."
            records.save(transaction, request, withdraw(request, by, transaction.now, reason))


def change(
    transaction: Transaction, by: str, known: Principal, details: Details, is_new: bool = False
) -> Principal:
    """Change someone, and have what rested on them ruled on again."""
    people_before = directory.everyone(transaction)
    changed = directory.change(transaction, known, details)
    if is_new or changed != known:
        contact = {"email": changed.email, "slack_id": changed.slack_id}
        content = {"contact": contents.keep(transaction, contact)} if any(contact.values()) else None
        transaction.log(
            "person.added" if is_new else "person.changed",
            by,
            **membership(changed) | events.Details(content=content),
        )
        transaction.topics.add(PEOPLE)
    if (changed.email, changed.slack_id) != (known.email, known.slack_id):
        changed = _change_contact(transaction, by, known, changed, bool(details.slack_id))
    if membership(changed) != membership(known):
        if Permission.DECIDE not in PERMISSIONS[changed.role]:
            ownership.end_votes_and_grants(transaction, by, changed.name)
        if changed.works_for:
            _name_requester(transaction, changed.name, changed.works_for)
        if changed.groups - known.groups or (
            changed.name not in people_before and changed.role is not Role.AGENT
        ):
            _tell_of_requests(transaction, changed, people_before)
        transaction.topics.add(KEYS)
        review.schedule(transaction)
    return changed


def _change_contact(
    transaction: Transaction, by: str, known: Principal, changed: Principal, names_slack_id: bool
) -> Principal:
    """An address and a Slack id are credentials: one signs in, and the other votes."""
    has_new_email = changed.email is not None and changed.email.casefold() != (known.email or "").casefold()
    has_new_slack_id = changed.slack_id not in (None, known.slack_id)
    changed = changed._replace(
        email_by=by if has_new_email else known.email_by, slack_by=by if has_new_slack_id else known.slack_by
    )
    people.put(transaction, changed)
    had_email, had_slack_id = (
        known.email or known.email_by,
        known.slack_id or known.slack_by,
    )  # also if cleared
    takes_a_place = known.issued_at or (has_new_email and had_email) or (has_new_slack_id and had_slack_id)
    is_an_admins = by not in (known.name, roles.SAYSO) and known.role is not Role.AGENT
    if (has_new_email or has_new_slack_id) and takes_a_place and is_an_admins:
        what = "has changed your address" if has_new_email else "has changed your Slack id"
        return ownership.reset(transaction, by, changed, what, known, names_slack_id)
    if known.email and (has_new_email or changed.email is None):
        people.end_sign_ins(transaction, known.name)  # The mailbox may be someone else's.
    return changed


def _tell_of_requests(transaction: Transaction, person: Principal, before: quorum.People) -> None:
    """Of those that now wait for this person, and those whose votes have become enough."""
    after, waiting = directory.everyone(transaction), []
    if person.name not in after:
        return
    for request in requests.lock(transaction, request_queries.pending(transaction)):
        asked = approvers.of(request)
        could = person.name in before and asked.may_vote(person.name, before[person.name])
        if approvers.awaits_confirmation(request, after) and not approvers.awaits_confirmation(
            request, before
        ):
            text = "After a change of groups its approvals are enough. It runs once one of you approves it again."
            for voter in approvers.voters(request, after):
                records.tell(
                    transaction, voter, request, f"Request {request.id} waits for your confirmation", text
                )
        elif asked.may_vote(person.name, person.groups) and not could:
            waiting.append(request.id)
        if asked.needed:
            records.touch(transaction, request, request)  # An open card shows who is still needed.
    if waiting:
        one = len(waiting) == 1
        text = f"You can now decide {f'request {waiting[0]}' if one else f'{len(waiting)} requests'}, asked before."
        personal.tell(transaction, person, "Approval needed", text, f"/requests/{waiting[0]}" if one else "/")


def remove(transaction: Transaction, by: str, known: Principal) -> list[str]:
    """Returns who is gone: the person, and the agents that worked for them."""
    leaving = [known, *(each for each in directory.present(transaction) if each.works_for == known.name)]
    for each in leaving:
        _remove(transaction, by, each)
    return [each.name for each in leaving]


def _remove(transaction: Transaction, by: str, known: Principal) -> None:
    now = transaction.now
    people.put(transaction, known._replace(groups=frozenset(), removed_at=now, removed_by=by))
    transaction.log("person.removed", by, principal=known.name, role=known.role)
    ownership.end_credentials(transaction, by, known.name)
    ownership.end_votes_and_grants(transaction, by, known.name)
    for request in requests.lock(transaction, request_queries.unclaimed(transaction, known.name)):
        records.save(transaction, request, withdraw(request, by, now, "Its agent was removed."))


def _name_requester(transaction: Transaction, agent: str, person: str) -> None:
    """A request that has a requester keeps them, so that nobody lifts their own bar by moving the agent."""
    for request in requests.lock(transaction, request_queries.unclaimed(transaction, agent)):
        if request.requester is None:
            records.save(
                transaction, request, Change(approvers.involve(request._replace(requester=person), person))
            )


def membership(known: Principal) -> events.Details:
    return {
        "principal": known.name,
        "role": known.role,
        "groups": sorted(known.groups) or None,
        "works_for": known.works_for,
    }
