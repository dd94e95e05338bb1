"""The agent protocol: every operation between the agent's side and the service, with its route and its fields.

Every operation can be repeated after a lost answer with no second effect. The service checks bodies against
these annotations. Released relays use the same routes and keys, so neither can be renamed.
"""

from typing import Annotated, Any, Literal, NotRequired, Protocol, TypedDict

from sayso.core import limits
from sayso.core.database import Directions
from sayso.core.jsontext import Object
from sayso.core.operation import Answer as Answer
from sayso.core.operation import CheckRead as CheckRead
from sayso.core.operation import OpenRelay as OpenRelay
from sayso.core.operation import Operation as Operation
from sayso.core.operation import Survey as Survey


class Limit:
    """Bounds on a field, such as `max_length`. Pydantic applies them, and this module need not import it."""

    def __init__(self, **bounds: object) -> None:
        self._bounds = bounds

    def __get_pydantic_core_schema__(self, source: type, handler: Any) -> Object:
        return {**handler(source), **self._bounds}


_NO_CONTROLS = r"^[^\x00-\x1f]*$"
Key = Annotated[str, Limit(min_length=1, max_length=128, pattern=_NO_CONTROLS)]
ToolName = Annotated[str, Limit(min_length=1, max_length=limits.TOOL_NAME_CHARS, pattern=_NO_CONTROLS)]
Line = Annotated[str, Limit(max_length=4000, pattern=_NO_CONTROLS)]
Index = Annotated[int, Limit(ge=-1, le=2**53)]
Outcome = Literal["succeeded", "failed", "unknown", "stale"]
"""Only `sayso db` can report `stale`: it has rolled back, and `sights` holds the effect that it found."""


class ServerFields(TypedDict):
    name: Key
    fingerprint: Key
    label: Line


class PreviewRead(TypedDict):
    """One read for a preview."""

    tool: str
    arguments: Object
    unless: str | None
    """Skip it if the text of the previous reply matches this pattern."""
    directions: NotRequired[Directions]


class PreviewReads(TypedDict):
    stamp: str
    calls: list[PreviewRead]


class PreviewReply(TypedDict):
    """The server's reply to a preview read as JSON text, or why there is none."""

    reply: str | None
    failure: Line | None


PreviewReplies = Annotated[list[PreviewReply], Limit(max_length=10)]


class RequestState(TypedDict):
    """What a relay may know of a request."""

    id: str
    revision: int
    """It only grows. News can repeat a state unchanged."""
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
    """What the edit did to the inner calls of a meta-tool, in words for the agent."""
    result: str | None
    """The server's reply as JSON text, once there is one and this relay waits for it."""
    answered: bool
    """Some waiter has been given the outcome."""
    is_abandoned: bool
    """A person has given up on the server's answer."""
    looks: PreviewReads | None
    """The reads for the request's preview. With `turn`, the reads whose replies its claim must bring."""
    replaced_by: str | None
    turn: int | None
    """Set while this relay may claim the request. Lower turns were approved earlier."""


class Submission(TypedDict):
    waiter: Key
    tool: ToolName
    definition: Object | None
    arguments: Object
    input: Object | None
    idempotency_key: NotRequired[Key | None]
    """With one, the call joins the request that has this key, for ever, and no other."""
    key_parts: NotRequired[Annotated[list[Key], Limit(max_length=8)]]
    """For a caller that may have lost some of a key of the form `scope/part/part`: what it has, surest first."""
    will_read: NotRequired[Literal["always", "if_held"] | None]
    """When the caller will read a database's catalogue, should the answer ask for that."""
    sights: NotRequired[PreviewReplies | None]
    """The replies to those reads."""


class Instruction(TypedDict, total=False):
    """The answer to a submission that has no request."""

    reads: list[PreviewRead]
    """Make these, and submit it again with their replies."""
    directions: Directions
    """It is a read: send it with these."""
    is_standing: bool
    """No rule looks at this tool's reads, so until the gate's revision changes its server may tell them itself."""


class Claim(TypedDict):
    """The single-use right to send this call."""

    tool: str
    arguments: Object
    input: Object | None
    directions: NotRequired[Directions]


class Start(TypedDict):
    """From a caller on the machine whose files the call may change."""

    session: Key | None
    checkpoints: Annotated[list[Key], Limit(max_length=limits.CHECKPOINTS_A_CALL)] | None
    """Those taken for this call. With None, the answer may name the paths that need one, in place of the claim."""
    problem: Line | None
    """Why none could be taken. The call then runs only if a person approves it."""


class ClaimAnswer(TypedDict):
    request: RequestState
    claim: Claim | None
    paths: NotRequired[list[str]]


class FileChanges(TypedDict):
    spans: list[Annotated[list[Key], Limit(min_length=2, max_length=2)]]
    """The checkpoints before and after."""
    files: Annotated[
        list[Annotated[list[str], Limit(min_length=2, max_length=2)]], Limit(max_length=limits.LISTED_FILES)
    ]
    """Each path, and whether it was `added`, `changed` or `deleted`; followed by ", not covered" if it is lost."""
    count: Index
    """Of all the files, listed or not."""
    refs: list[Annotated[list[str | None], Limit(min_length=3, max_length=3)]]
    """Each name, with what it pointed to before and after."""
    left_out: list[str]


class Question(TypedDict):
    """What a server asked for with `input_required`."""

    state: str | None
    methods: dict[str, str]


class Report(TypedDict):
    status: Outcome
    result: str | None
    reason: Line | None
    question: Question | None
    answered: list[Key]
    """The waiters that were given the outcome."""
    sights: NotRequired[PreviewReplies | None]
    """The replies to the claim's preview reads, made once more after the call."""
    changes: NotRequired[FileChanges | None]


class Read(TypedDict):
    time: Annotated[float, Limit(strict=False, ge=0, le=2**33)]
    tool: ToolName
    arguments: str


class News(TypedDict):
    cursor: int
    """Opaque: send it back with the next `Wait`, and never compare two."""
    gate_revision: int
    """When this changes, the relay must ask again which tools pass."""
    requests: list[RequestState]
    store_warning: NotRequired[str | None]
    """Says that the store is not the one that the home had before."""
    new_home: NotRequired[str | None]
    """An id, if the service started in an empty home."""


class HookCall(TypedDict):
    server: ServerFields
    tool: ToolName
    definition: Object
    arguments: Object
    input: Object


class Gate(Protocol):
    """The service, as one relay sees it. A `Wait` may run beside another operation; no two others may."""

    def send(self, operation: Operation[Answer]) -> Answer: ...


class CloseRelay(Operation[object]):
    """Say goodbye, so that another relay can take this one's requests at once."""

    method, path = "DELETE", "/relays/{relay}"


class Register(Operation[list[str]]):
    """Tell of listed tools, and of `serverInfo.name`. Answers with the tools that may pass without asking."""

    path, answer_key = "/relays/{relay}/tools", "passing"
    tools: Annotated[list[Object], Limit(max_length=limits.TOOLS_PER_SERVER)]
    complete: bool
    server_name: Annotated[str, Limit(max_length=limits.TOOL_NAME_CHARS)] | None = None

    def ends_a_listing(self) -> bool:
        return self.complete


class ListExtensions(Operation[dict[str, list[str]]]):
    """The extensions of MCP that the policy names for this relay's server, each with its methods."""

    path, answer_key = "/relays/{relay}/extensions", "extensions"


class Submit(Operation[RequestState | Instruction | None]):
    """Have a call judged, and start waiting for it. An empty answer means that it is a read: send it."""

    path, inline, answer_key = "/relays/{relay}/submit", "submission", "request"
    submission: Submission


class Resume(Operation[RequestState]):
    """Start waiting for a known request. It changes nothing where the service knows the waiter."""

    path, answer_key = "/relays/{relay}/resume", "request"
    request: Key
    waiter: Key
    input: Object | None


class Follow(Operation[RequestState]):
    """Start waiting for a task's request, in its latest round. First answer that round, or withdraw it."""

    path, answer_key = "/relays/{relay}/follow", "request"
    request: Key
    waiter: Key
    responses: Object | None
    cancels: bool


class Leave(Operation[object]):
    """Stop waiting, with or without having been given the outcome."""

    path = "/relays/{relay}/leave"
    waiter: Key
    answered: bool


class SendPreview(Operation[object]):
    """Give the replies to the preview reads that `stamp` names."""

    path = "/relays/{relay}/preview"
    request: Key
    stamp: Key
    sights: PreviewReplies


class ClaimRequest(Operation[ClaimAnswer]):
    """Ask for the right to send an approved call."""

    path = "/relays/{relay}/claim"
    request: Key
    definition: Key | None
    """The digest of the tool as it is listed now. None if the server would not list its tools."""
    sights: PreviewReplies | None = None
    start: Start | None = None


class Prepare(Operation[object]):
    """For `sayso db`: ask for leave to commit, and store what an undo, or a lost connection, will need."""

    path = "/relays/{relay}/prepare"
    request: Key
    ticket: Line | None
    rows: Annotated[str, Limit(max_length=limits.KEPT_BYTES)] | None
    findings: Object | None


class SendReport(Operation[object]):
    """Say how a claimed call ended."""

    path, inline = "/relays/{relay}/report", "report"
    request: Key
    report: Report


class LogReads(Operation[object]):
    """Log reads that the relay passed by itself. A batch that arrives twice is logged once."""

    path = "/relays/{relay}/reads"
    batch: Index
    reads: Annotated[list[Read], Limit(max_length=limits.READS_PER_BATCH)]


class Wait(Operation[News]):
    """Block until there is news for this relay. Polling shows that it lives, and renews its `running` claims."""

    path, is_poll = "/relays/{relay}/wait", True
    cursor: Index
    """From the last news, or -1 for everything that is open."""
    running: Annotated[list[Key], Limit(max_length=limits.PENDING_PER_AGENT)]
    seconds: Annotated[float, Limit(strict=False, ge=0, le=limits.POLL)] = limits.POLL


class ReportRelease(Operation[object]):
    """For a hook, with no relay: say how a released call ended, as far as its client tells."""

    path = "/outcomes"
    request: Key
    status: Literal["succeeded", "failed"] | None
    reason: Line | None
    changes: FileChanges | None
