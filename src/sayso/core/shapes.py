"""What an agent sends to ask people for an approval, and what it gets back. Shared by HTTP and MCP."""

from typing import Annotated, Any, ClassVar, Literal, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from sayso.core import jsontext, limits
from sayso.core.errors import InvalidInput

Model = TypeVar("Model", bound=BaseModel)
Risk = Literal["low", "medium", "high"]

_MOST_PROBLEMS = 1000  # Pydantic describes all or none, and a description takes a kilobyte.


def _whole(value: Any) -> Any:
    """JSON Schema counts 60.0 as an integer."""
    number = float(value) if isinstance(value, float | jsontext.Number) else None
    return int(number) if number is not None and number.is_integer() else value


Whole = BeforeValidator(_whole)
Name = Annotated[str, Field(min_length=1, max_length=320)]


Seconds = Annotated[int, Field(ge=1, le=limits.LONGEST_LIFETIME), Whole]


class Strict(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")
    most_bytes: ClassVar[int] = limits.BODY_BYTES
    """As the body of a request."""


def checked(model: type[Model], value: Any) -> Model:
    if isinstance(value, dict) and len(value) > _MOST_PROBLEMS:
        raise InvalidInput(f"body: it has {len(value):,} keys, which are too many.")
    try:
        return model.model_validate(value)
    except ValidationError as error:
        if error.error_count() > _MOST_PROBLEMS:
            raise InvalidInput(
                f"body: {error.error_count():,} of its values are not as they should be."
            ) from None
        problems = (
            f"{jsontext.path_text(each['loc']) or 'body'}: {each['msg']}" for each in error.errors()[:5]
        )
        raise InvalidInput("; ".join(problems)[:1000] + ".") from None


class Ask(Strict):
    most_bytes = limits.ARGUMENTS_BODY_BYTES

    summary: str = Field(
        min_length=1, max_length=500, pattern=r"\S", description="The one line that the person reads."
    )
    payload: dict[str, Any] = Field(
        default_factory=dict, description="The exact action. The person can edit it."
    )
    risk: Risk | None = None
    context: str | None = Field(None, max_length=4000)
    reasoning: str | None = Field(None, max_length=10_000)
    recent_actions: list[Any] = Field(default_factory=list, max_length=10)
    requested_by: str | None = Field(None, max_length=200)
    approvers: list[Name] = Field(
        default_factory=list, max_length=50, description="Names or e-mail addresses, or a single `group:KEY`."
    )
    required: Annotated[
        int, Field(ge=1, le=limits.LARGEST_QUORUM, description="How many of them must approve."), Whole
    ] = 1
    expires_in_sec: Annotated[int, Field(ge=60, le=limits.LONGEST_LIFETIME), Whole] = limits.PENDING_LIFETIME
    remind_after_sec: Seconds | None = Field(None, description="Remind the approvers after this long.")
    escalate_to: list[Name] = Field(
        default_factory=list,
        max_length=50,
        description="People, or a single `group:KEY`, who are also asked after `remind_after_sec`, "
        "or else after half the time.",
    )
    webhook_url: str | None = Field(
        None, max_length=2000, description="It must be on the operator's allow-list."
    )
    join: bool = Field(False, description="Join the same request, if that is open or its outcome is unread.")


class Approval(BaseModel):
    id: str
    number: int = Field(
        description="Rises with each request. Give the last one as `after` for the next page."
    )
    status: Literal["pending", "approved", "rejected", "expired", "withdrawn"]
    approved: bool = Field(description="True only when people approved, and it is not erased.")
    summary: str
    payload: dict[str, Any] = Field(description="With the approver's edits. Act on this one.")
    edited: bool
    erased: bool = Field(description="Its payload has been erased, so there is nothing left to act on.")
    decided_by: str | None
    decided_at: str | None
    comment: str | None
    read_before: bool = Field(description="The outcome was given before. One approval is for one action.")
    expires_at: str
    url: str = Field(description="The card. It only points there, and signs nobody in.")


class Approvals(BaseModel):
    approvals: list[Approval]


def status_as_asked(approval: jsontext.Object) -> str:
    """For clients that cannot hear of an edit: a yes to an edited action is a no to theirs."""
    is_no = approval["status"] == "withdrawn" or (approval["status"] == "approved" and approval["edited"])
    return "rejected" if is_no else str(approval["status"])
