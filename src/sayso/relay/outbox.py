"""What the relay wants done, in order."""

from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

from sayso.core import jsontext
from sayso.core.errors import SaysoError
from sayso.core.jsontext import Object
from sayso.core.protocol import Answer, Operation


class Ask(NamedTuple):
    """One operation on the service. Exactly one of the callbacks is called, as an input to the relay."""

    operation: Operation[Any]
    done: Callable[[Any], None]
    failed: Callable[[SaysoError], None]
    outlasts_outage: bool


class Outbox:
    def __init__(self) -> None:
        self.client: deque[bytes] = deque()
        self.server: deque[bytes] = deque()
        self.service: deque[Ask] = deque()
        self.notes: deque[str] = deque()

    def to_client(self, message: Object) -> None:
        self.client.append(jsontext.dump(message) + b"\n")

    def to_server(self, message: Object) -> None:
        """The only way to the server, so that it sees no byte that Sayso did not serialise itself."""
        self.server.append(jsontext.dump(message) + b"\n")

    def ask(
        self,
        operation: Operation[Answer],
        done: Callable[[Answer], None],
        failed: Callable[[SaysoError], None],
    ) -> None:
        """For what a caller waits on: it fails once the service has been lost for a while."""
        self.service.append(Ask(operation, done, failed, outlasts_outage=False))

    def tell(
        self, operation: Operation[Answer], then: Callable[[Answer | None], None] = lambda _: None
    ) -> None:
        """For what the service must hear, however late. `then` gets None if the service refused it."""

        def failed(error: SaysoError) -> None:
            self.notes.append(str(error))
            then(None)

        self.service.append(Ask(operation, then, failed, outlasts_outage=True))
