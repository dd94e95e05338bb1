"""Sends one letter of the outbox by its channel, and records how that went."""

import logging

from sayso.config.channels import Apprise, Channel, Email, Slack
from sayso.core import events, jsontext, limits, roles
from sayso.core.errors import Unavailable
from sayso.core.lifecycle import Status
from sayso.core.request import Request
from sayso.decision import change
from sayso.notify import apprise, mail, slack
from sayso.notify.notice import Notice, Undelivered
from sayso.service.context import Service
from sayso.service.notices import addressing, wording
from sayso.service.notices.personal import PERSONAL, SIGN_IN, Message
from sayso.service.people import mail_codes
from sayso.service.requests import records
from sayso.service.wakeups import PEOPLE
from sayso.store import outbox
from sayso.store.outbox import Letter
from sayso.store.transaction import Transaction

_CHANGED, _EXCEEDED = change.Notice.CHANGED, change.Notice.EXCEEDED
# Only the notice of a pending request is tried without end.
_MOST_ATTEMPTS = {SIGN_IN: 6, PERSONAL: 30, _CHANGED: 300, _EXCEEDED: 300}

_log = logging.getLogger("sayso")


def send(service: Service, channel: Channel, letter: Letter) -> float:
    """Returns the seconds for which the channel must rest."""
    try:
        was_sent = _send(service, channel, letter)
    except Unavailable:
        raise
    except Exception as error:  # One notice that cannot be worded or sent must not hold up the rest.
        failure = as_failure(error)
        _record_failure(service, letter, failure)
        return min(failure.pause, limits.LONGEST_NOTICE_PAUSE)
    with service.change() as transaction:
        outbox.remove(transaction, letter.id)
        if was_sent:
            _log_entry(transaction, letter, "notice.delivered")
        if letter.failure:
            transaction.topics.add(PEOPLE)
    return 0


def as_failure(error: Exception) -> Undelivered:
    if isinstance(error, Undelivered):
        return error
    # Not its message, which could quote an address or an argument.
    _log.error("A notice failed with %s.", type(error).__name__)
    return Undelivered(f"Sayso could not send it ({type(error).__name__}).")


def _send(service: Service, channel: Channel, letter: Letter) -> bool:
    """False if there is no longer anything to say."""
    name, recipient = letter.channel or "", letter.recipient or ""
    if letter.request_id is None:
        return _send_personal(service, channel, letter)
    with service.read() as snapshot:
        request = records.get(snapshot, letter.request_id)
        post = outbox.post(snapshot, request.id, name)
        is_news = letter.kind == _EXCEEDED or (letter.kind != _CHANGED and request.status is Status.PENDING)
        if not is_news and post is None:
            return False
        notice = wording.notice_of(service, snapshot, request, channel, letter.kind)
        address = addressing.addresses(snapshot, request).get(recipient)
    match channel:
        case Slack():
            return _show_in_slack(service, channel, name, request, notice, post, is_news)
        case Email() if is_news and address:
            with mail.connect(channel) as mailer:
                mailer.send(address, notice, letter.id)
            return True
        case Apprise() if is_news:
            apprise.send(channel, notice)
            return True
    return False


def _send_personal(service: Service, channel: Channel, letter: Letter) -> bool:
    message = Message(*jsontext.parse(letter.message or b""))
    notice = Notice(message.title, service.url + message.path, message.text)
    if isinstance(channel, Slack) and message.slack_id:
        slack.tell(channel, message.slack_id, notice)
        return True
    if not (isinstance(channel, Email) and message.email):
        return False
    with mail.connect(channel) as mailer:
        if message.ceremony:
            if (code := mail_codes.new_code(service, message.ceremony)) is None:
                return False
            notice = notice._replace(
                status=f"Your code is {code[:4].upper()}-{code[4:].upper()}\n\n"
                "Type it where you asked for it, or open this link in that same browser:",
                url=f"{notice.url}#code.{code}",
                gap="It works only there. If you did not ask for it, give it to nobody.",
            )
        mailer.send(message.email, notice, letter.id)
    return True


def _show_in_slack(
    service: Service,
    channel: Slack,
    name: str,
    request: Request,
    notice: Notice,
    post: str | None,
    is_news: bool,
) -> bool:
    if post and slack.update(channel, post, notice):
        if is_news:
            slack.follow_up(channel, post, notice)
    elif is_news:
        post = slack.post(channel, notice)
    else:
        return False
    with service.change(records.lock_on(request.id)) as transaction:
        outbox.put_post(transaction, request.id, name, post, request.revision)
        # News of a change during the call found no message to update, or another node's update came first.
        if records.get(transaction, request.id).revision != request.revision:
            outbox.add(transaction, request.id, _CHANGED, name)
    return True


def _record_failure(service: Service, letter: Letter, failure: Undelivered) -> None:
    attempts = letter.attempts + 1
    wait = min(max(2 ** min(attempts, 16), failure.pause), limits.LONGEST_NOTICE_PAUSE)
    with service.change() as transaction:
        if attempts == _MOST_ATTEMPTS.get(letter.kind):
            outbox.remove(transaction, letter.id)
            transaction.topics.add(PEOPLE)
        else:
            outbox.update(
                transaction,
                letter._replace(attempts=attempts, failure=str(failure), due_at=transaction.now + wait),
            )
        if str(failure) != letter.failure:
            _log_entry(transaction, letter, "notice.failed", str(failure))
            transaction.topics.add(PEOPLE)


def _log_entry(
    transaction: Transaction, letter: Letter, event: events.Name, reason: str | None = None
) -> None:
    transaction.log(
        event,
        roles.SAYSO,
        request=letter.request_id,
        channel=letter.channel,
        kind=letter.kind,
        recipient=letter.recipient,
        reason=reason,
    )
