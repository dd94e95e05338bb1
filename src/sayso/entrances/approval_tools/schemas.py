"""The tools' inputs and results. Their names and bounds are those of confirm-mcp and of Raposa Aval."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, model_validator

from sayso.core import limits
from sayso.core.shapes import Risk, Strict, Whole

_WEEK_MINUTES = 10_080
Id = Annotated[str, Field(min_length=1, max_length=128, description="The `id` that an earlier result gave.")]
Action = Annotated[str, Field(min_length=1, max_length=200, description="What you want to do, in one line.")]
Context = Annotated[
    str,
    Field(
        min_length=1,
        max_length=4000,
        description="All that the person needs: exact targets, amounts, and why.",
    ),
]
RiskLevel = Annotated[
    Risk, Field(description="high: money, or cannot be undone. medium: hard to undo. low: easy to undo.")
]
RequestedBy = Annotated[str, Field(max_length=200, description="Your name, as the person should see it.")]
ExpiresIn = Annotated[
    int,
    Field(ge=60, le=limits.LONGEST_LIFETIME, description="Seconds until an undecided request expires."),
    Whole,
]


class RequestApproval(Strict):
    summary: str = Field(min_length=1, max_length=500, description="The one line that the person reads.")
    notify: str = Field(
        min_length=1, max_length=320, description="An approver's e-mail address or name, or `group:<key>`."
    )
    payload: dict[str, Any] = Field(
        default_factory=dict, description="The exact action as data. The person can edit it."
    )
    reasoning: str = Field("", max_length=10_000, description="Why you want to do this.")
    recent_actions: list[str | dict[str, Any]] = Field(
        default_factory=list, max_length=10, description="What you did just before, oldest first."
    )
    ttl_minutes: Annotated[
        int, Field(ge=5, le=_WEEK_MINUTES, description="Minutes until an undecided request expires."), Whole
    ] = 1440
    wait_minutes: float = Field(
        15, ge=0, le=_WEEK_MINUTES, description="Minutes to wait here for the decision."
    )


class CheckApproval(Strict):
    id: Id


class CreateApproval(Strict):
    action: Action
    context: Context
    risk: RiskLevel
    requested_by: RequestedBy = "mcp-agent"
    expires_in_sec: ExpiresIn = limits.PENDING_LIFETIME
    webhook_url: str = Field(
        "", max_length=2000, description="Told of the decision. It must be on the operator's allow-list."
    )


class GetApproval(Strict):
    approval_id: Id


class RequestHumanApproval(Strict):
    action: Action = ""
    context: Context = ""
    risk: RiskLevel = "high"
    requested_by: RequestedBy = "mcp-agent"
    expires_in_sec: ExpiresIn = limits.PENDING_LIFETIME
    wait_sec: Annotated[
        int, Field(ge=0, le=limits.LONGEST_WAIT, description="Seconds to wait here for the decision."), Whole
    ] = 600
    approval_id: Id = Field(
        "", description="To go on waiting after a timeout, that result's `id`, and nothing else."
    )

    @model_validator(mode="after")
    def _asks_or_goes_on(self) -> Self:
        if self.approval_id and self.model_fields_set & {"action", "context"}:
            raise ValueError(
                "give approval_id alone to go on waiting, or leave it out to ask about a new action"
            )
        if not self.approval_id and (missing := {"action", "context", "risk"} - self.model_fields_set):
            raise ValueError(f"give {', '.join(sorted(missing))}; or approval_id to go on waiting")
        return self


class Confirmation(BaseModel):
    id: str = Field(description="For check_approval.")
    status: Literal["APPROVED", "REJECTED", "EXPIRED", "PENDING"] = Field(description="Act only on APPROVED.")
    effectivePayload: dict[str, Any] | None = Field(
        description="When APPROVED, the payload with the person's edits."
    )
    edited: bool = Field(description="Whether the person changed the payload.")
    decided_by: str | None = Field(description="Who decided.")
    comment: str | None = Field(description="What they told you.")
    message: str = Field(description="What to do next.")


class Created(BaseModel):
    id: str = Field(description="For get_approval or request_human_approval.")
    status: Literal["pending"] = Field(description="Nobody has decided yet, so do not act.")


class Decision(BaseModel):
    id: str = Field(description="The request's id.")
    status: Literal["pending", "approved", "rejected", "expired", "timeout"] = Field(
        description="After timeout the request is still open."
    )
    approved: bool = Field(description="True only when a person approved. Act on nothing else.")
    decided_by: str | None = Field(description="Who decided.")
    decided_at: str | None = Field(description="When, in ISO 8601 and UTC.")
    comment: str | None = Field(description="What they told you.")
    message: str = Field(description="What to do next.")
