"""Sends one row of the outbox by its channel, and records how that went."""

import logging

import sqlalchemy as sa

from sayso.config.channels import Apprise, Channel, Email, Slack
from sayso.core import limits, roles
from sayso.core.errors import Unavailable
from sayso.core.lifecycle import Status
from sayso.notify import apprise, mail, slack
from sayso.notify.notice import Notice, Undelivered
from sayso.service import outgoing, panels, records
from sayso.service.context import Service
from sayso.service.notices import outbox as dealing
from sayso.service.notices import wording
from sayso.service.notices.outbox import SIGN_IN, SIGNED
from sayso.service.outgoing import Kind
from sayso.service.people import sign_in
from sayso.service.wakeups import PEOPLE
from sayso.store.tables import outbox, posts, principals
from sayso.store.transaction import Row, Transaction

# Only the notice of a pending request is tried without end.
_MOST_ATTEMPTS = {SIGN_IN: 6, Kind.CHANGED: 300}

_log = logging.getLogger("sayso")


def send(service: Service, channel: Channel, row: Row) -> float:
    """Returns the seconds for which the channel must rest."""
    try:
        was_sent = _send(service, channel, row)
    except Unavailable:
        raise
    except Exception as error:  # One notice that cannot be worded or sent must not hold up the rest.
        failure = as_failure(error)
        _record_failure(service, row, failure)
        return min(failure.pause, limits.LONGEST_NOTICE_PAUSE)
    with service.change() as transaction:
        this = outbox.c.id == row.id
        if row.kind == SIGN_IN:
            due_at = transaction.now + limits.MINUTE
            transaction.execute(outbox.update().where(this).values(kind=SIGNED, failure=None, due_at=due_at))
        else:
            transaction.execute(outbox.delete().where(this))
        if was_sent:
            _log_entry(transaction, row, "notice.delivered")
        if row.failure:
            transaction.topics.add(PEOPLE)
    return 0


def as_failure(error: Exception) -> Undelivered:
    if isinstance(error, Undelivered):
        return error
    # Not its message, which could quote an address or an argument.
    _log.error("A notice failed with %s.", type(error).__name__)
    return Undelivered(f"Sayso could not send it ({type(error).__name__}).")


def _send(service: Service, channel: Channel, row: Row) -> bool:
    """False if there is no longer anything to say."""
    if row.request_id is None:
        return (
            row.kind == SIGN_IN and isinstance(channel, Email) and _mail_sign_in_link(service, channel, row)
        )
    with service.read() as snapshot:
        request = records.get(snapshot, row.request_id)
        post = dealing.post_of(snapshot, request.id, row.channel)
        is_news = row.kind != Kind.CHANGED and request.status == Status.PENDING
        if not is_news and post is None:
            return False
        notice = wording.notice_of(service, snapshot, request, channel, row.kind)
        addresses = (
            {each.name: each.email for each in panels.to_ask(snapshot, request)} if row.recipient else {}
        )
    match channel:
        case Slack():
            return _show_in_slack(service, channel, row, notice, post, is_news, request.revision)
        case Email() if is_news and addresses.get(row.recipient):
            with mail.connect(channel) as mailer:
                # Made only now, so that a server that is down leaves no links behind.
                if dealing.has_sign_in_links(service, channel):
                    notice = _with_link(notice, sign_in.mail_link(service, row.recipient, request.id))
                mailer.send(addresses[row.recipient], notice, row.id)
            return True
        case Apprise() if is_news:
            apprise.send(channel, notice)
            return True
    return False


def _with_link(notice: Notice, link: str) -> Notice:
    return notice._replace(url=f"This link signs you in once, so do not forward this message:\n{link}")


def _mail_sign_in_link(service: Service, channel: Email, row: Row) -> bool:
    with service.read() as snapshot:
        address = snapshot.value(sa.select(principals.c.email).where(principals.c.name == row.recipient))
    if not address or not dealing.has_sign_in_links(service, channel):
        return False
    notice = Notice("Sign in to Sayso", "", "If you did not ask for this, you need do nothing.")
    with mail.connect(channel) as mailer:
        mailer.send(address, _with_link(notice, sign_in.mail_link(service, row.recipient)), row.id)
    return True


def _show_in_slack(
    service: Service, channel: Slack, row: Row, notice: Notice, post: Row | None, is_news: bool, revision: int
) -> bool:
    if post and slack.update(channel, post.handle, notice):
        handle = post.handle
        if is_news:
            slack.follow_up(channel, handle, notice)
    elif is_news:
        handle = slack.post(channel, notice)
    else:
        return False
    with service.change() as transaction:
        key = {"request_id": row.request_id, "channel": row.channel}
        transaction.execute(posts.delete().filter_by(**key))
        transaction.execute(posts.insert().values(**key, handle=handle, revision=revision))
        # News of a change during the call found no message to update, or another node's update came first.
        if records.get(transaction, row.request_id).revision != revision:
            outgoing.queue(transaction, row.request_id, Kind.CHANGED, row.channel)
    return True


def _record_failure(service: Service, row: Row, failure: Undelivered) -> None:
    attempts, this = row.attempts + 1, outbox.c.id == row.id
    wait = min(max(2 ** min(attempts, 16), failure.pause), limits.LONGEST_NOTICE_PAUSE)
    with service.change() as transaction:
        if attempts == _MOST_ATTEMPTS.get(row.kind):
            transaction.execute(outbox.delete().where(this))
            transaction.topics.add(PEOPLE)
        else:
            again = {"attempts": attempts, "failure": str(failure), "due_at": transaction.now + wait}
            transaction.execute(outbox.update().where(this).values(again))
        if str(failure) != row.failure:
            _log_entry(transaction, row, "notice.failed", reason=str(failure))
            transaction.topics.add(PEOPLE)


def _log_entry(transaction: Transaction, row: Row, event: str, reason: str | None = None) -> None:
    facts = {"channel": row.channel, "kind": row.kind, "recipient": row.recipient, "reason": reason}
    transaction.log(event, roles.SAYSO, request=row.request_id, **facts)
