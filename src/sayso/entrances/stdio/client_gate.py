"""Tells the service no more of a relay's client than is true. Whether a repeat runs again depends on that."""

import time
from collections.abc import Callable
from typing import Any

from sayso.client.retries import fresh_claim
from sayso.core.errors import SaysoError
from sayso.core.protocol import ClaimRequest, Gate, Leave, Operation, SendReport, Submit, Wait
from sayso.mcp.pipes import LineWriter

_POLL_PAUSE_SECONDS = 0.1


class ClientGate:
    def __init__(
        self, gate: Gate, to_client: LineWriter, has_left: Callable[[], bool], is_dead: Callable[[], bool]
    ) -> None:
        """A client that `has_left` sends no more, and one that `is_dead` reads no more."""
        self._gate, self._to_client, self._has_left, self._is_dead = gate, to_client, has_left, is_dead

    def send(self, operation: Operation[Any]) -> Any:
        match operation:
            case Submit() if (
                self._is_dead()
            ):  # Its successor may have made this call while the relay was frozen.
                raise SaysoError("The client has gone, so its call was not submitted.")
            case Wait() if self._has_left():  # With no cursor, a poll answers no challenge.
                time.sleep(_POLL_PAUSE_SECONDS)
                operation = Wait(cursor=-1, running=operation.running)
            case ClaimRequest():
                return fresh_claim(self._gate, operation)
            case SendReport() if operation.report["answered"]:
                unanswered = SendReport(
                    request=operation.request, report={**operation.report, "answered": []}
                )
                if not self._to_client.is_idle:
                    self._gate.send(
                        unanswered
                    )  # The outcome does not wait for a client that is slow to read.
                operation = operation if self._is_written() else unanswered
            case Leave() if operation.answered:
                operation = Leave(waiter=operation.waiter, answered=self._is_written())
        sent: Operation[Any] = operation
        return self._gate.send(sent)

    def _is_written(self) -> bool:
        """An outcome counts as given only once it has left this process."""
        self._to_client.flush()
        return not self._to_client.is_broken
