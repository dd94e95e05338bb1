"""What a relay is told when the service answers or fails. Its driver does the waiting, and holds the relay.

An operation is tried again through an outage, which is safe because each is idempotent. An error that is about
one operation fails only that one.
"""

import time

from sayso.client.polling import Outage
from sayso.core.errors import Forbidden, SaysoError, Unauthenticated, Unavailable
from sayso.core.protocol import News
from sayso.relay.machine import Relay
from sayso.relay.outbox import Ask

_QUICK_SECONDS = 1


class Link:
    def __init__(self, relay: Relay) -> None:
        self._relay, self._asks = relay, relay.outbox.service
        self._of_polls: Outage | None = None
        self._of_operations: Outage | None = None

    @property
    def has_trouble(self) -> bool:
        return self._of_polls is not None or self._of_operations is not None

    def check(self) -> None:
        """Tell the relay whether the service is lost."""
        outages = [each for each in (self._of_polls, self._of_operations) if each]
        if not outages:
            self._relay.service_back(time.monotonic())
        elif lasting := next((each for each in outages if each.is_lasting), None):
            self._relay.service_lost(lasting.error)

    def on_poll(self, heard: News | Outage) -> None:
        had_failed = self._of_polls is not None
        self._of_polls = heard if isinstance(heard, Outage) else None
        self.check()
        if not isinstance(heard, Outage):
            if had_failed:
                self._relay.service_reconnected()
            self._relay.from_service(heard, time.monotonic())

    def on_answer(self, answer: object) -> None:
        """To the first operation in the queue."""
        self._finish().done(answer)

    def on_error(self, error: SaysoError, started: float) -> bool:
        """Of the first operation in the queue. False if it is to be tried again."""
        if self._is_outage(error):
            return self._on_outage(self._asks[0], error, started)
        self._finish().failed(error)
        return True

    def _finish(self) -> Ask:
        ask = self._asks.popleft()
        self._of_operations = None
        self.check()
        return ask

    def _is_outage(self, error: SaysoError) -> bool:
        if isinstance(error, Forbidden):  # It is about the whole relay only if the polls get it too.
            polls = self._of_polls
            return polls is not None and isinstance(polls.error, Forbidden)
        return isinstance(error, Unavailable | Unauthenticated)

    def _on_outage(self, ask: Ask, error: SaysoError, started: float) -> bool:
        self._of_operations = Outage(error, self._of_operations.since if self._of_operations else started)
        self.check()
        if self._relay.outage is None:
            return False
        # A service that answers promptly may be failing on this operation alone, so each gets its own try.
        is_answering = self._of_polls is None and time.monotonic() - started < _QUICK_SECONDS
        failing = [ask] if is_answering and not ask.outlasts_outage else self._asks
        for each in [each for each in failing if not each.outlasts_outage]:
            self._asks.remove(each)
            each.failed(self._relay.outage)
        if not self._asks:  # With nothing left to retry, only the polls can tell whether the service is back.
            self._of_operations = None
        return not ask.outlasts_outage
