"""Who is to hear of what: turns each piece of news in the outbox into a letter for each channel and recipient."""

from collections.abc import Mapping

from sayso.config.channels import WEBHOOK, Channel
from sayso.core import jsontext, limits
from sayso.core.lifecycle import Status
from sayso.core.request import Request
from sayso.decision import approvers
from sayso.decision.change import Notice
from sayso.policy import quorum
from sayso.service.context import Service
from sayso.service.notices.personal import Message
from sayso.service.people import directory
from sayso.service.requests import records
from sayso.service.wakeups import PEOPLE
from sayso.store import outbox
from sayso.store.database import Locks
from sayso.store.outbox import Letter
from sayso.store.transaction import Snapshot, Transaction


def address_news(service: Service) -> bool:
    """Whether there was any."""
    channels = service.settings().notify
    if not channels and service.settings_problem():
        return False  # The news waits for config.yaml to be mended.
    with service.peek() as snapshot:
        if not outbox.has_unaddressed(snapshot):
            return False
    with service.change(Locks(names=("outbox",))) as transaction:
        for news in outbox.take_unaddressed(transaction):
            if news.message:
                _address_personal(transaction, news, channels)
                continue
            request = records.get(transaction, news.request_id or "")
            for name, channel in channels.items():
                _address(transaction, request, news.kind, name, channel)
    return True


def _address_personal(transaction: Transaction, letter: Letter, channels: Mapping[str, Channel]) -> None:
    message = Message(*jsontext.parse(letter.message or b""))
    for kind, contact in (("email", message.email), ("slack", message.slack_id)):
        if contact and (name := next((name for name, each in channels.items() if each.type == kind), None)):
            outbox.add(transaction, None, letter.kind, name, letter.recipient, letter.message)


def _address(transaction: Transaction, request: Request, kind: str, name: str, channel: Channel) -> None:
    is_pending, waiting = request.status is Status.PENDING, outbox.of_request(transaction, request.id, name)
    unsent = [letter for letter in waiting if letter.kind != Notice.CHANGED]
    groups = {group for asked in approvers.of(request).groups for group in quorum.named_by(asked)[1]}
    is_news = kind == Notice.EXCEEDED or (kind != Notice.CHANGED and is_pending)
    if is_news and (not channel.groups or groups.intersection(channel.groups)):
        for recipient in addresses(transaction, request) if channel.type == "email" else [None]:
            # Reminders do not pile up behind a notice that is still on its way.
            if kind != Notice.REMINDER or all(letter.recipient != recipient for letter in unsent):
                outbox.add(transaction, request.id, kind, name, recipient)
        return
    if outbox.post(transaction, request.id, name):
        outbox.add(transaction, request.id, Notice.CHANGED, name)
    # Nobody needs these any more, so the inbox need not warn of them until their next try.
    if not is_pending and (failed := [letter.id for letter in unsent if letter.failure]):
        outbox.remove(transaction, *failed)
        transaction.topics.add(PEOPLE)


def addresses(snapshot: Snapshot, request: Request) -> dict[str, str]:
    """Of the people who can vote and have not, by name. Once it has been decided, of all who could."""
    asked = approvers.of(request)
    people = directory.everyone(snapshot)
    is_waiting = request.status is Status.PENDING and not approvers.awaits_confirmation(request, people)
    voted = approvers.voters(request, people) if is_waiting else {}
    return {
        person.name: person.email
        for person in directory.deciders(snapshot)
        if person.email and person.name not in voted and asked.may_vote(person.name, person.groups)
    }


def drop_orphans(service: Service) -> None:
    """Letters for a channel that has left config.yaml. They stay a while, since another node may know it."""
    if service.settings_problem():
        return
    with service.peek() as snapshot:
        orphans = outbox.of_other_channels(
            snapshot, [WEBHOOK, *service.settings().notify], service.clock() - limits.HOUR
        )
    if orphans:
        with service.change() as transaction:
            outbox.remove(transaction, *orphans)
