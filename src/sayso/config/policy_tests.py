"""A file of calls with the verdicts that a policy should give them."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import Field

from sayso.config.policy_file import AnyCase
from sayso.config.yamlfile import Section
from sayso.core.database import Engine


class Case(Section):
    name: str | None = None
    agent: str = "agent"
    server: str
    tool: str
    arguments: dict[str, Any] = Field(default_factory=dict)
    read_only: bool = False
    """Whether the server hints so."""
    input_schema: dict[str, Any] = Field(default_factory=lambda: {"additionalProperties": True})
    database: Annotated[Engine, AnyCase] | None = None
    """If the server is `sayso db`."""
    project: str | None = None
    """For a hook's call, as are the next four: its workspace, if that is not the current folder."""
    cwd: str | None = None
    session: str | None = None
    mode: str | None = None
    sandboxed: bool = False
    requester: str | None = None
    now: Annotated[datetime, Field(strict=False)] | None = None
    expect: Annotated[Literal["allow", "ask", "deny"], AnyCase]
    rule: str | None = None
    approvers: dict[str, int] | None = None


class Cases(Section):
    version: Literal[1] = 1
    policy: str | None = None
    """Its path, from this file's folder."""
    tests: list[Case] = Field(min_length=1)
