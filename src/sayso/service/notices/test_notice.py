"""A test notice, sent at once and past the outbox, so that whoever sets a channel up hears what is wrong."""

import threading
import time

from sayso.config.channels import Apprise, Channel, Email, Slack
from sayso.core import limits
from sayso.core.errors import Conflict, NotFound
from sayso.core.jsontext import Object
from sayso.core.roles import Actor, Permission
from sayso.notify import apprise, mail, slack
from sayso.notify.notice import Notice, Undelivered
from sayso.service.context import Service
from sayso.service.notices import sender
from sayso.service.people import directory
from sayso.service.requests import records


def send_test(service: Service, actor: Actor, only: str | None, address: str | None) -> list[Object]:
    service.require(actor, Permission.MANAGE)
    channels = _chosen(service, only)
    with service.change() as transaction:
        address = address or directory.email_of(transaction, actor.name)
        transaction.log("notice.tested", actor.name, channels=list(channels))
    notice = Notice("A test notice from Sayso", service.url, "This channel works.")
    failures: dict[str, str | None] = dict.fromkeys(
        channels, f"There was no answer in {limits.NOTICE_TEST_TIME} seconds."
    )

    def attempt(name: str) -> None:
        try:
            _send(channels[name], notice, address)
            failures[name] = None
        except Exception as error:
            failures[name] = str(sender.as_failure(error))

    attempts = [threading.Thread(target=attempt, args=(name,), daemon=True) for name in channels]
    deadline = time.monotonic() + limits.NOTICE_TEST_TIME
    for each in attempts:
        each.start()
    for each in attempts:
        each.join(max(0, deadline - time.monotonic()))
    return [
        {"channel": name, "type": each.type, "failure": failures[name]} for name, each in channels.items()
    ]


def _chosen(service: Service, only: str | None) -> dict[str, Channel]:
    channels = service.settings().notify
    if problem := service.settings_problem():
        raise Conflict(f"The settings have a mistake. {problem}")
    if not channels:
        raise Conflict("There is no channel. Add one under `notify` in config.yaml.")
    if only is not None and only not in channels:
        raise NotFound(f"There is no channel {only[:64]!r}. Name one of: {', '.join(channels)}.")
    return {name: channel for name, channel in channels.items() if only in (None, name)}


def _send(channel: Channel, notice: Notice, address: str | None) -> None:
    match channel:
        case Email():
            if address is None:
                raise Undelivered("Sayso has no address of yours. Give one with --to.")
            with mail.connect(channel) as mailer:
                mailer.send(address, notice, records.new_id())
        case Slack():
            slack.post(channel, notice)
            if channel.app_token:
                slack.check_app_token(channel)
        case Apprise():
            apprise.send(channel, notice)
