"""Who is to hear of what: deals the outbox's news out, as one row for each channel and recipient."""

import sqlalchemy as sa

from sayso.config.channels import WEBHOOK, Channel, Email
from sayso.core import limits
from sayso.core.lifecycle import Status
from sayso.service import outgoing, panels, records
from sayso.service.context import Service
from sayso.service.outgoing import Kind
from sayso.service.people import directory
from sayso.service.requests.preview_reads import PreviewState
from sayso.service.wakeups import PEOPLE
from sayso.store.tables import outbox, posts, requests
from sayso.store.transaction import Row, Snapshot, Transaction

SIGN_IN = "sign_in"
SIGNED = "sign_in_sent"
"""What is left of a sign-in link's row for a minute, to keep the next one off."""

_AT_ONCE = 100
# A notice tells of the preview, which is soon in or late.
_IS_PREVIEWING = sa.exists().where(
    requests.c.id == outbox.c.request_id,
    requests.c.status == Status.PENDING,
    requests.c.preview_state == PreviewState.WANTED,
)
_NEWS = (
    sa.select(outbox)
    .where(outbox.c.channel.is_(None), ~_IS_PREVIEWING)
    .order_by(outbox.c.due_at)
    .limit(_AT_ONCE)
)
_ORPHANS = (
    sa.select(outbox.c.id)
    .where(
        outbox.c.channel.not_in(sa.bindparam("known", expanding=True)),
        outbox.c.channel.is_not(None),
        outbox.c.due_at < sa.bindparam("long_ago"),  # Another node may know the channel.
        ~sa.exists().where(requests.c.id == outbox.c.request_id, requests.c.status == Status.PENDING),
    )
    .limit(_AT_ONCE)
)


def fan_out(service: Service) -> bool:
    """Whether there was any news."""
    channels = service.settings().notify
    if not channels and service.settings_problem():
        return False  # The news waits for config.yaml to be mended.
    with service.read() as snapshot:
        if not snapshot.first(_NEWS):
            return False
    with service.change() as transaction:
        for news in transaction.all(_NEWS):
            transaction.execute(outbox.delete().where(outbox.c.id == news.id))
            request = records.get(transaction, news.request_id)
            for name, channel in channels.items():
                _address(transaction, request, news.kind, name, channel)
    return True


def _address(transaction: Transaction, request: Row, kind: str, name: str, channel: Channel) -> None:
    is_pending = request.status == Status.PENDING
    is_concerned = not channel.groups or panels.groups_asked(request).intersection(channel.groups)
    if kind == Kind.CHANGED or not (is_pending and is_concerned):
        if post_of(transaction, request.id, name):
            outgoing.queue(transaction, request.id, Kind.CHANGED, name)
        if not is_pending:
            _drop_failed(transaction, request, name)
    else:
        people = panels.to_ask(transaction, request)
        for recipient in [each.name for each in people if each.email] if channel.type == "email" else [None]:
            # Reminders do not pile up behind a notice that is still on its way.
            on_its_way = outbox.select().filter_by(request_id=request.id, channel=name, recipient=recipient)
            if kind != Kind.REMINDER or not transaction.first(
                on_its_way.where(outbox.c.kind != Kind.CHANGED)
            ):
                outgoing.queue(transaction, request.id, kind, name, recipient)


def _drop_failed(transaction: Transaction, request: Row, name: str) -> None:
    """Nobody needs them any more, so the inbox need not warn of them until their next try."""
    failed = outbox.c.request_id == request.id, outbox.c.channel == name, outbox.c.failure.is_not(None)
    if transaction.all(outbox.delete().where(*failed, outbox.c.kind != Kind.CHANGED).returning(outbox.c.id)):
        transaction.topics.add(PEOPLE)


def drop_orphans(service: Service) -> None:
    """Rows of a channel that has left config.yaml. They stay while their request is pending, should it return."""
    if service.settings_problem():
        return
    known, long_ago = [WEBHOOK, *service.settings().notify], service.clock() - limits.HOUR
    with service.read() as snapshot:
        orphans = [row.id for row in snapshot.all(_ORPHANS, known=known, long_ago=long_ago)]
    if orphans:
        with service.change() as transaction:
            transaction.execute(outbox.delete().where(outbox.c.id.in_(orphans)))


def post_of(snapshot: Snapshot, request_id: str, name: str) -> Row | None:
    return snapshot.first(sa.select(posts).where(posts.c.request_id == request_id, posts.c.channel == name))


def has_sign_in_links(service: Service, channel: Channel) -> bool:
    return isinstance(channel, Email) and channel.sign_in_links and not service.settings().sign_in.oidc


def sign_in_channel(service: Service) -> str | None:
    """The channel by which the sign-in page can send a link, if there is one."""
    channels = service.settings().notify
    return next((name for name, channel in channels.items() if has_sign_in_links(service, channel)), None)


def send_sign_in_link(service: Service, address: str) -> None:
    """Returns alike whether or not the address is anyone's."""
    name, address = sign_in_channel(service), address.strip()
    if name is None or not address.isprintable():
        return
    with service.read() as snapshot:
        person = directory.by_email(snapshot, address)
        if person is None or _has_asked_lately(snapshot, person.name):
            return
    with service.change() as transaction:
        if not _has_asked_lately(transaction, person.name):
            outgoing.queue(transaction, None, SIGN_IN, name, person.name)


def _has_asked_lately(snapshot: Snapshot, person: str) -> bool:
    rows = sa.exists().where(outbox.c.kind.in_((SIGN_IN, SIGNED)), outbox.c.recipient == person)
    return bool(snapshot.value(sa.select(rows)))
