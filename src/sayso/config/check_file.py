"""sayso-check.yaml: the settings of `sayso check`."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from sayso.config import yamlfile
from sayso.config.policy_file import AnyCase
from sayso.config.yamlfile import Section


class Tool(Section):
    name: str
    argument: str
    arguments: dict[str, Any] = Field(default_factory=dict)


class WriteGate(Section):
    enabled: bool = True
    severity: Annotated[Literal["advisory", "scored", "critical"], AnyCase] = "advisory"
    tools: list[Tool] = Field(default_factory=list)


class Checks(Section):
    write_gate: WriteGate = Field(WriteGate(), alias="write-gate")


class CheckFile(Section):
    version: Literal[1] = 1
    checks: Checks = Checks.model_validate({})


def load(file: Path) -> WriteGate:
    return yamlfile.Document(str(file), yamlfile.read_text(file) or "", CheckFile).value.checks.write_gate
