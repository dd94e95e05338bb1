"""The long poll by which a relay hears news and shows that it lives."""

import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from sayso.client.retries import pauses
from sayso.core import limits
from sayso.core.errors import Lasting, SaysoError, Unavailable
from sayso.core.protocol import Gate, News, Wait


class Outage(NamedTuple):
    error: SaysoError
    """The latest."""
    since: float

    @property
    def is_lasting(self) -> bool:
        """Callers are no longer kept waiting for the service to come back."""
        may_pass = isinstance(self.error, Unavailable) and not isinstance(self.error, Lasting)
        return not may_pass or time.monotonic() - self.since >= limits.OUTAGE


def poll(
    gate: Gate, running: Callable[[], list[str]], is_over: Callable[[], bool]
) -> Iterator[News | Outage]:
    """Take each item promptly: the service treats a relay that stops polling as gone."""
    cursor, waits, outage = -1, pauses(), None
    while not is_over():
        started = time.monotonic()
        try:
            news = gate.send(Wait(cursor=cursor, running=running()))
        except SaysoError as error:
            # A poll is rightly silent for a while, so its outage begins only after that.
            outage = Outage(error, outage.since if outage else min(time.monotonic(), started + limits.POLL))
            cursor = -1  # The next service may have another store.
            yield outage
            time.sleep(next(waits))
        else:
            cursor, waits, outage = news["cursor"], pauses(), None
            yield news
