"""The one interface between the agent's side and the service.

Every operation can be repeated after a lost answer with no second effect.
"""

from typing import NotRequired, Protocol, TypedDict

from sayso.core.jsontext import Object


class PreviewRead(TypedDict):
    """One read for a preview."""

    tool: str
    arguments: Object
    unless: str | None
    """Skip it if the text of the reply before matches this pattern."""


class PreviewReads(TypedDict):
    stamp: str
    calls: list[PreviewRead]


class PreviewReply(TypedDict):
    """The server's reply to a look as JSON text, or why there is none."""

    reply: str | None
    failure: str | None


class RequestState(TypedDict):
    """What a relay may know of a request."""

    id: str
    revision: int
    status: str
    server: str
    tool: str
    url: str
    reason: str
    halt: str | None
    """Why no write can start now."""
    expires_at: str
    ended_at: str | None
    decided_by: str | None
    edited_by: str | None
    comment: str | None
    edited_arguments: Object | None
    edited_calls: NotRequired[str | None]
    """What the edit made of the calls inside that of a meta-tool, in words for the agent."""
    result: str | None
    """The server's reply as JSON text, once there is one and this relay waits for it."""
    answered: bool
    """Some waiter has been given the outcome."""
    is_abandoned: bool
    """A person has given up on the server's answer."""
    looks: PreviewReads | None
    """For the request's preview; or, with `turn`, for the second look that its claim must bring."""
    replaced_by: str | None
    turn: int | None
    """Set while this relay may claim the request. Lower turns were approved earlier."""


class Submission(TypedDict):
    waiter: str
    tool: str
    definition: Object | None
    arguments: Object
    input: Object | None
    idempotency_key: str | None
    """With one, the call joins the request that has this key, for ever, and no other."""
    key_parts: NotRequired[list[str]]
    """For a caller that may have lost some of a key of the form `scope/part/part`: what it has, surest first."""


class Claim(TypedDict):
    """The single-use right to send this call."""

    tool: str
    arguments: Object
    input: Object | None


class ClaimAnswer(TypedDict):
    request: RequestState
    claim: Claim | None


class Question(TypedDict):
    """What a server asked for with `input_required`."""

    state: str | None
    methods: dict[str, str]


class Report(TypedDict):
    status: str
    result: str | None
    reason: str | None
    question: Question | None
    answered: list[str]
    """The waiters that were given the outcome."""
    sights: NotRequired[list[PreviewReply] | None]
    """The looks of the claim, made once more after the server's answer."""


class Read(TypedDict):
    time: float
    tool: str
    arguments: str


class News(TypedDict):
    cursor: int
    gate_revision: int
    """When this moves, the relay must ask again which tools pass."""
    requests: list[RequestState]
    store_warning: NotRequired[str | None]
    """That the store is not the one that the home had before."""
    new_home: NotRequired[str | None]
    """An id, if the service started in a home with no past."""


class Gate(Protocol):
    """The service, as one relay sees it."""

    def register(self, tools: list[Object], complete: bool, server_name: str | None = None) -> list[str]:
        """Tell of listed tools, and of `serverInfo.name`. Returns the tools that may pass without asking."""

    def submit(self, submission: Submission) -> RequestState | None:
        """Have a call judged, and start waiting for it. None means that it is a read: send it."""

    def resume(self, request_id: str, waiter: str, input: Object | None) -> RequestState:
        """Start waiting for a known request."""

    def follow(self, request_id: str, waiter: str, responses: Object | None, cancels: bool) -> RequestState:
        """Start waiting for a task's request, in its latest round. First answer that round, or withdraw it."""

    def leave(self, waiter: str, answered: bool) -> None:
        """Stop waiting, with or without having been given the outcome."""

    def claim(
        self, request_id: str, definition_digest: str | None, sights: list[PreviewReply] | None = None
    ) -> ClaimAnswer:
        """`definition_digest` is of the tool as listed now, and None if the server would not list its tools."""

    def preview(self, request_id: str, stamp: str, sights: list[PreviewReply]) -> None: ...

    def report(self, request_id: str, report: Report) -> None: ...

    def log_reads(self, batch: int, reads: list[Read]) -> None: ...

    def wait(self, cursor: int, running: list[str], seconds: float = ...) -> News:
        """Block until a request of this relay changes. Renews the relay's lease and those of `running`."""

    def close(self) -> None: ...
