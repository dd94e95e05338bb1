"""Tells the service that a waiter has its outcome only once that has left, since a repeat is then a new call."""

from typing import Any

from sayso.core.protocol import Leave, Operation, SendReport
from sayso.relay.outbox import Outbox


class Deliveries:
    def __init__(self, outbox: Outbox) -> None:
        self._outbox = outbox
        self.under_way: set[str] = set()
        self._lost: set[str] = set()
        self._withheld: set[str] = set()

    def end(self, waiter: str, is_delivered: bool) -> None:
        self.under_way.discard(waiter)
        if not is_delivered:
            self._lost.add(waiter)
        if waiter in self._withheld or not is_delivered:
            self._outbox.tell(
                Leave(waiter=waiter, answered=is_delivered), lambda _: self._lost.discard(waiter)
            )
        self._withheld.discard(waiter)

    def as_true(self, operation: Operation[Any]) -> Operation[Any] | None:
        """The operation, less what it says of outcomes that have not left. None if that is all it says."""
        if isinstance(operation, SendReport):
            answered = [each for each in operation.report["answered"] if self._has_left(each)]
            return SendReport(request=operation.request, report={**operation.report, "answered": answered})
        if isinstance(operation, Leave) and operation.answered and not self._has_left(operation.waiter):
            return None
        return operation

    def _has_left(self, waiter: str) -> bool:
        if waiter in self.under_way:
            self._withheld.add(waiter)
        return waiter not in self.under_way and waiter not in self._lost
