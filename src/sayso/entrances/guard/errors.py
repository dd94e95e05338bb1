"""Why a guarded function did not run. Each message is fit for a model to read."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from sayso.core import errors, lifecycle
from sayso.core.errors import SaysoError
from sayso.core.lifecycle import Status
from sayso.core.protocol import RequestState


class NotRun(SaysoError):
    """This call of the function did not run it."""

    def __init__(
        self,
        message: str,
        id: str | None = None,
        status: str = "denied",
        comment: str | None = None,
        decided_by: str | None = None,
    ) -> None:
        super().__init__(message)
        self.id, self.status, self.comment, self.decided_by = id, status, comment, decided_by


class Rejected(NotRun):
    """A person rejected the request, or withdrew it."""


class Expired(NotRun):
    """Nobody decided in time, or the function changed meanwhile. It may be asked for again."""


class Denied(NotRun):
    """The policy refuses the call, or Sayso cannot take it as it is."""


class AlreadyRan(NotRun):
    """The request was run earlier, and it failed, or its result is not known. It will not run again."""


class Pending(NotRun):
    """The wait ended first. The request stays open: `resume()` it, or `sayso.resume(function, id)` anywhere."""

    _resume: Callable[[float | None], Any] | None = None

    def resume(self, wait: float | None = None) -> Any:
        """Go on waiting, and run the function if it is approved. For an async function, await this."""
        if self._resume is None:
            raise TypeError("This error has left its process. Use sayso.resume(function, error.id).")
        return self._resume(wait)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.id, self.status)


@contextmanager
def translated() -> Iterator[None]:
    """The service's errors, as those that `guard()` documents."""
    try:
        yield
    except (errors.Unauthenticated, errors.Forbidden) as error:
        raise errors.Unavailable(str(error)) from None
    except (errors.InvalidInput, errors.Conflict, errors.LimitReached, errors.NotFound) as error:
        raise Denied(f"The call did not run. {error}") from None


def refusal(state: RequestState) -> NotRun:
    status, comment = state["status"], f" Their comment: {state['comment']}" if state["comment"] else ""
    kind: type[NotRun]
    if status in lifecycle.OPEN:
        kind, text = Pending, f"is {status}. {state['halt'] or 'A person can see it at ' + state['url']}"
    elif status in (Status.REJECTED, Status.WITHDRAWN):
        kind, text = (
            Rejected,
            f"was {status} by {state['decided_by']}, and did not run. Do not repeat it.{comment}",
        )
    elif status in (Status.EXPIRED, Status.STALE, Status.DENIED):
        kind, text = (
            Denied if status == Status.DENIED else Expired,
            f"is {status}, and did not run. {state['reason']}",
        )
    else:
        kind, text = (
            AlreadyRan,
            f"was run before, with the outcome {status}. It has no result, and will not run again.",
        )
    message = f"The call of {state['tool']} (request {state['id']}) {text}"
    return kind(message, state["id"], status, state["comment"], state["decided_by"])
