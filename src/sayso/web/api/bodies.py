"""The shapes of request bodies and query strings. Nothing is coerced, and an unknown field is an error."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from sayso.core import limits
from sayso.core.lifecycle import Status
from sayso.core.shapes import Strict

_NO_CONTROLS = r"^[^\x00-\x1f]*$"
_LARGEST_INDEX = 2**53

Object = dict[str, Any]
Key = Annotated[str, Field(min_length=1, max_length=128, pattern=_NO_CONTROLS)]
ToolName = Annotated[str, Field(min_length=1, max_length=limits.TOOL_NAME_CHARS, pattern=_NO_CONTROLS)]
Line = Annotated[str, Field(max_length=4000, pattern=_NO_CONTROLS)]
Comment = Annotated[str, Field(max_length=limits.COMMENT_CHARS)]
Index = Annotated[int, Field(ge=-1, le=_LARGEST_INDEX)]
PageSize = Annotated[int, Field(ge=1, le=1000)]


Body = Strict


class Query(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Nothing(Body):
    pass


class OpenRelay(Body):
    name: Key
    fingerprint: Key
    label: Line


class Register(Body):
    tools: list[Object] = Field(max_length=limits.TOOLS_PER_SERVER)
    complete: bool
    server_name: str | None = Field(None, max_length=limits.TOOL_NAME_CHARS)


class Submit(Body):
    waiter: Key
    tool: ToolName
    definition: Object | None
    arguments: Object
    input: Object | None
    idempotency_key: Key | None = None
    key_parts: list[Key] = Field([], max_length=8)


class Glance(Body):
    server: OpenRelay
    tool: ToolName
    definition: Object
    arguments: Object
    input: Object


class Resume(Body):
    request: Key
    waiter: Key
    input: Object | None


class Follow(Body):
    request: Key
    waiter: Key
    responses: Object | None
    cancels: bool


class Leave(Body):
    waiter: Key
    answered: bool


class PreviewReply(Body):
    reply: str | None
    failure: Line | None


class Preview(Body):
    request: Key
    stamp: Key
    sights: list[PreviewReply] = Field(max_length=10)


class Claim(Body):
    request: Key
    definition: Key | None
    sights: list[PreviewReply] | None = Field(default=None, max_length=10)


class Question(Body):
    state: str | None
    methods: dict[str, str]


class Report(Body):
    request: Key
    status: Literal["succeeded", "failed", "unknown"]
    result: str | None
    reason: Line | None
    question: Question | None
    answered: list[Key]
    sights: list[PreviewReply] | None = Field(default=None, max_length=10)


class Read(Body):
    time: float = Field(strict=False, ge=0, le=2**33)
    tool: ToolName
    arguments: str


class Reads(Body):
    batch: Index
    reads: list[Read] = Field(max_length=limits.READS_PER_BATCH)


class Wait(Body):
    cursor: Index
    seconds: float = Field(default=limits.POLL, strict=False, ge=0, le=limits.POLL)
    running: list[Key] = Field(max_length=limits.PENDING_PER_AGENT)


class Reject(Body):
    digest: Key | None = None
    comment: Comment | None = None


class GrantTerms(Body):
    seconds: int = Field(default=limits.GRANT_LIFETIME, ge=1, le=limits.LONGEST_LIFETIME)
    uses: int | None = Field(default=None, ge=1, le=1_000_000)
    any: list[str] = Field(default=[], max_length=1000, description="Arguments that may have any value.")
    same: list[str] = Field(
        default=[],
        max_length=1000,
        description="Arguments to keep. With no `any`, the call's others may differ.",
    )
    under: dict[str, Line] = Field(
        default={}, max_length=1000, description="As `same`, for paths in a folder."
    )
    any_arguments: bool = False
    releases: list[Key] | None = Field(
        default=None,
        max_length=limits.PENDING_PER_AGENT,
        description="The ids from try-grant. The grant is refused if it would release another request.",
    )


class Approve(Reject):
    arguments: Object | None = None
    grant: GrantTerms | None = None
    preview: Key | None = Field(
        default=None, description='The digest of the preview that was seen, or "none".'
    )


class TryEdit(Body):
    arguments: Object
    digest: Key | None = None


class Settle(Body):
    ran: bool


class AcceptTool(Body):
    agent: Key
    server: Key
    name: ToolName
    digest: Key


class SignInLink(Body):
    person: Key | None = Field(None, description="Someone other than the caller, who must then be an admin.")
    request: Key | None = None


class RequestsQuery(Query):
    status: Status | None = None
    after: Index = -1
    limit: PageSize = 100


class CallsQuery(Query):
    after: Index = -1


class ChangesQuery(Query):
    cursor: Index | None = None
