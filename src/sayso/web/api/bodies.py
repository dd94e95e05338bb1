"""The shapes of request bodies and query strings. Nothing is coerced, and an unknown field is an error."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from sayso.core import limits
from sayso.core.jsontext import Object
from sayso.core.lifecycle import Status
from sayso.core.protocol import Index as Index
from sayso.core.protocol import Key as Key
from sayso.core.protocol import Line as Line
from sayso.core.protocol import ToolName as ToolName
from sayso.core.shapes import Strict

Comment = Annotated[str, Field(max_length=limits.COMMENT_CHARS)]
PageSize = Annotated[int, Field(ge=1, le=1000)]


Body = Strict


class Query(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Nothing(Body):
    pass


class Reject(Body):
    digest: Key | None = None
    comment: Comment | None = None


class Withdraw(Reject):
    status: Annotated[Status, Field(strict=False)] | None = Field(
        default=None, description="Only if it still has this."
    )
    if_left: bool = Field(
        default=False, description="Only if it is pending, with no vote and no waiting agent."
    )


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
    most_bytes = limits.ARGUMENTS_BODY_BYTES

    arguments: Object | None = None
    grant: GrantTerms | None = None
    preview: Key | None = Field(
        default=None, description='The digest of the preview that was seen, or "none".'
    )


class TryAlways(Body):
    only_reads: bool = Field(default=False, description="Take the tool for a read, in place of a rule.")


class Always(Reject, TryAlways):
    shown: Key = Field(description="From try-always. Nothing is decided if anything else would be written.")
    preview: Key | None = None


class TryEdit(Body):
    most_bytes = limits.ARGUMENTS_BODY_BYTES

    arguments: Object
    digest: Key | None = None


class Settle(Body):
    ran: bool


class AcceptTool(Body):
    agent: Key
    server: Key
    name: ToolName
    digest: Key


class RequestsQuery(Query):
    status: Status | None = None
    after: Index = -1
    limit: PageSize = 100


class CallsQuery(Query):
    after: Index = -1


class ChangesQuery(Query):
    cursor: Index | None = None
