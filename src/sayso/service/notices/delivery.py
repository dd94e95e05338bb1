"""Empties the outbox. A notice is delivered at least once.

Each channel has a lane, a thread of its own, so one that is down or hangs holds up no other.
"""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial

from sayso.config.channels import WEBHOOK, Slack
from sayso.core import limits
from sayso.core.errors import Unavailable
from sayso.core.jsontext import Object
from sayso.notify.slack_socket import Socket
from sayso.service.context import Service
from sayso.service.notices import addressing, sender, slack, webhooks
from sayso.service.wakeups import OUTBOX, PEOPLE
from sayso.store import outbox
from sayso.store.outbox import Letter
from sayso.store.transaction import Snapshot

_WEBHOOKS_AT_ONCE = 8
_LOOK_SECONDS = 2
_SOCKET_LOOK_SECONDS = 0.5

_log = logging.getLogger("sayso")
_couriers: dict[Service, "_Courier"] = {}


def start(service: Service) -> None:
    _couriers[service] = _Courier(service)


def stop(service: Service) -> None:
    """Takes no more notices, and gives those on their way a moment. The outbox keeps the rest."""
    if courier := _couriers.pop(service, None):
        courier.stop()


def troubles(service: Service, snapshot: Snapshot) -> list[Object]:
    """The channels that fail, with the number of notices that wait for each. Sockets are this node's own."""
    sockets = courier.socket_failures if (courier := _couriers.get(service)) else {}
    waiting = outbox.waiting(snapshot)
    found = []
    for name, channel in service.settings().notify.items():
        count, failure = waiting.get(name, (0, None))
        if not failure and isinstance(channel, Slack) and (down := sockets.get(channel.app_token)):
            failure = f"Its buttons do not work. {down}"
        if failure:
            found.append({"channel": name, "waiting": count, "failure": failure})
    return found


class _Courier:
    def __init__(self, service: Service) -> None:
        self.socket_failures: dict[str | None, str | None] = {}
        """By app token. Slack sends an app's presses to any one of its sockets, so its channels share one."""
        self._service = service
        self._stopping = threading.Event()
        self._lanes: dict[str, threading.Thread] = {}
        self._sockets: dict[str, threading.Thread] = {}
        self._webhook_senders = ThreadPoolExecutor(_WEBHOOKS_AT_ONCE)
        self._lanes[WEBHOOK] = _started(self._repeat, self._send_webhooks)
        self._dispatcher = _started(self._repeat, self._dispatch)

    def stop(self) -> None:
        self._stopping.set()
        self._service.wakeups.wake([OUTBOX])
        deadline = time.monotonic() + limits.CLOSING_GRACE
        self._dispatcher.join(limits.CLOSING_GRACE)
        for thread in [*self._lanes.values(), *self._sockets.values()]:
            thread.join(max(0, deadline - time.monotonic()))

    def _goes_on(self) -> bool:
        return not (self._stopping.is_set() or self._service.wakeups.closed)

    def _repeat(self, step: Callable[[], bool], is_wanted: Callable[[], bool] = lambda: True) -> None:
        """`step` tells whether it found work."""
        woken, last_failure = threading.Event(), None
        with self._service.wakeups.listening([OUTBOX], woken.set):
            while self._goes_on() and is_wanted():
                woken.clear()
                try:
                    found_work, last_failure = step(), None
                except Exception as error:  # The outbox keeps whatever was not delivered.
                    if str(error) != last_failure:
                        is_a_bug = not isinstance(error, Unavailable)
                        _log.error("Notices were not delivered: %s", error, exc_info=is_a_bug)
                    found_work, last_failure = False, str(error)
                if not found_work and self._goes_on():
                    woken.wait(_LOOK_SECONDS)

    def _dispatch(self) -> bool:
        for name, channel in self._service.settings().notify.items():
            if not _is_alive(self._lanes.get(name)):
                self._lanes[name] = _started(self._run_lane, name)
            token = channel.app_token if channel.type == "slack" else None
            if token and not _is_alive(self._sockets.get(token)):
                self._sockets[token] = _started(self._keep_socket, channel)
        addressing.drop_orphans(self._service)
        return addressing.address_news(self._service)

    def _run_lane(self, name: str) -> None:
        self._repeat(partial(self._send_next, name), lambda: name in self._service.settings().notify)

    def _send_next(self, name: str) -> bool:
        if (channel := self._service.settings().notify.get(name)) is None:
            return False
        due = self._take(name, limits.NOTICE_LEASE, 1)
        for letter in due:
            self._stopping.wait(sender.send(self._service, channel, letter))
        return bool(due)

    def _send_webhooks(self) -> bool:
        due = self._take(WEBHOOK, 2 * limits.WEBHOOK_TIMEOUT, _WEBHOOKS_AT_ONCE)
        return bool(list(self._webhook_senders.map(partial(webhooks.deliver, self._service), due)))

    def _take(self, name: str, seconds: float, limit: int) -> Sequence[Letter]:
        service = self._service
        with service.peek() as snapshot:  # An idle lane must not queue up with the writers.
            if not outbox.has_due(snapshot, name, service.clock()):
                return ()
        with service.change() as transaction:
            return outbox.lease(transaction, name, seconds, limit)

    def _keep_socket(self, channel: Slack) -> None:
        """Until the channel's settings change. Then the dispatcher opens another."""
        service, pause = self._service, _SOCKET_LOOK_SECONDS
        with closing(Socket(channel, partial(slack.answer, service, channel))) as socket:
            while self._goes_on() and channel in service.settings().notify.values():
                try:
                    socket.keep_open()
                    failure, pause = None, _SOCKET_LOOK_SECONDS
                except Exception as error:
                    failure, pause = str(sender.as_failure(error)), min(2 * pause, limits.MINUTE)
                if failure != self.socket_failures.get(channel.app_token):
                    self.socket_failures[channel.app_token] = failure
                    _log.warning(
                        "Slack's buttons %s", f"do not work. {failure}" if failure else "work again."
                    )
                    with suppress(Unavailable), service.change() as transaction:
                        transaction.topics.add(PEOPLE)
                self._stopping.wait(pause)


def _started(target: Callable[..., None], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=target, args=arguments, daemon=True)
    thread.start()
    return thread


def _is_alive(thread: threading.Thread | None) -> bool:
    return thread is not None and thread.is_alive()
