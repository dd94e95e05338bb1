"""The `audit` section of config.yaml."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from sayso.config.policy_file import Several
from sayso.config.yamlfile import Expanded, Seconds, Section, seconds
from sayso.core import limits


def _seconds_or_forever(value: object) -> float | None:
    return None if str(value).lower() == "forever" else seconds(value)


class Checkpoints(Section):
    to: Several[Expanded] = Field(repr=False)
    """Addresses to post each to, or folders to write each into."""
    every: Seconds = limits.HOUR


class Audit(Section):
    retention: Annotated[float | None, BeforeValidator(_seconds_or_forever)] = limits.RETENTION
    key_file: Several[Expanded] = []
    """The first key signs. The others are earlier keys, which are needed to sign a rotation to it."""
    checkpoints: Checkpoints | None = None
