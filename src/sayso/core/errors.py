"""Errors that a person or a model can act on. Each message says what to do next."""

from sayso.core.hints import Any, ClassVar


class SaysoError(Exception):
    """The base of every expected failure. `code` names it on the wire."""

    code: ClassVar[str] = "error"


class InvalidInput(SaysoError):
    code = "invalid_input"


class TooLarge(InvalidInput):
    code = "too_large"


class Unauthenticated(SaysoError):
    code = "unauthenticated"


class Revoked(Unauthenticated):
    """The credential is known, and has been ended."""

    code = "revoked"


class Forbidden(SaysoError):
    code = "forbidden"


class PasskeyNeeded(Forbidden):
    """Nothing was done. A browser signs the challenge in `options`, and sends its request again."""

    code = "passkey_needed"

    def __init__(self, message: str, options: dict[str, Any] | None = None) -> None:
        super().__init__(message)
        self.options = options


class NotFound(SaysoError):
    code = "not_found"


class UnknownRelay(NotFound):
    code = "unknown_relay"


class Conflict(SaysoError):
    """The request is no longer in a state that allows this."""

    code = "conflict"


class Unverified(SaysoError):
    """A log, a receipt or a key is not what it should be. The message says where."""

    code = "unverified"


class LimitReached(SaysoError):
    code = "limit_reached"


class Unavailable(SaysoError):
    """The service or its store cannot answer now. The operation may or may not have been stored."""

    code = "unavailable"


class Lasting(Unavailable):
    """It will not pass until a person mends its cause, so no caller is kept waiting."""


class RateLimited(Unavailable):
    """Nothing was done. Clients retry it as they do an outage, so that no report is dropped."""

    code = "rate_limited"

    def __init__(self, message: str, retry_after: int = 1) -> None:
        super().__init__(message)
        self.retry_after = retry_after


BY_CODE: dict[str, type[SaysoError]] = {
    error.code: error
    for error in (
        InvalidInput,
        TooLarge,
        Unauthenticated,
        Revoked,
        Forbidden,
        PasskeyNeeded,
        NotFound,
        UnknownRelay,
        Conflict,
        Unverified,
        LimitReached,
        Unavailable,
        RateLimited,
    )
}
