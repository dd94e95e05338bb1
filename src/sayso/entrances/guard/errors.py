"""Why a guarded function did not run. Each message is fit for a model to read."""

from collections.abc import Callable
from typing import Any

from sayso.core.errors import SaysoError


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
