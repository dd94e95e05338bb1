"""Why a request has no answer, and whether it may have run. No text here comes from a header, a URL or a page."""

from sayso.core import limits
from sayso.core.jsontext import Object
from sayso.mcp import envelope

_CREDENTIALS = "Check the credentials that Sayso has for it."
_URL = "Check the server's URL."
_SETTINGS = "Check the server's URL and headers."
# The statuses with which a server says that it has not acted.
_REFUSALS = {
    **dict.fromkeys((400, 406, 411, 414, 415, 421, 422, 426, 428, 431), _SETTINGS),
    **dict.fromkeys((401, 402, 403), _CREDENTIALS),
    **dict.fromkeys((301, 404, 405, 410), _URL),
    **dict.fromkeys((307, 308), "Sayso follows no redirect to another origin: give it the final URL."),
    407: "Check the user and password of the proxy.",
    413: "Send less.",
    429: "Try again later.",
}


class Failure(Exception):
    delivery: str

    def reply_to(self, request_id: envelope.Id, code: int = envelope.INTERNAL_ERROR) -> Object:
        reply = envelope.error(request_id, code, str(self))
        reply["error"]["data"] = {"sayso/delivery": self.delivery}
        return reply


class Unsent(Failure):
    """The server has provably not acted."""

    delivery = "unsent"

    def __init__(self, why: str, advice: str = "Try again later.") -> None:
        super().__init__(f"{why}, so the call did not run. {advice}")


class Refused(Unsent):
    def __init__(self, status: int, advice: str | None = None) -> None:
        super().__init__(f"the server answered with HTTP {status}", advice or _REFUSALS[status])
        self.status = status


class Expired(Unsent):
    def __init__(self) -> None:
        super().__init__("the server has ended the session")


class Lost(Failure):
    delivery = "lost"

    def __init__(self, why: str) -> None:
        super().__init__(f"{why}, so the call may have run. Check its effect before you repeat it.")
        self.why = why


class Broken(Lost):
    """The connection ended, so a stream can be resumed."""


class Oversized(Lost):
    def __init__(self) -> None:
        super().__init__(f"the server's answer is larger than {limits.MESSAGE_BYTES // limits.MIB} MiB")


class Silent(Lost):
    def __init__(self) -> None:
        super().__init__("the server took too long to answer")


def of_status(status: int) -> Failure:
    return Refused(status) if status in _REFUSALS else Lost(f"the server answered with HTTP {status}")
