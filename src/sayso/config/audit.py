"""The `audit` section of config.yaml."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from sayso.config.policy_file import Several
from sayso.config.yamlfile import Expanded, Section
from sayso.core import limits, times
from sayso.core.errors import InvalidInput


def _seconds(value: object) -> float:
    try:
        return times.duration(str(value), limits.LONGEST_RETENTION)
    except InvalidInput as error:
        raise ValueError(str(error)) from None


def _seconds_or_forever(value: object) -> float | None:
    return None if str(value).lower() == "forever" else _seconds(value)


class Checkpoints(Section):
    to: Several[Expanded] = Field(repr=False)
    """Addresses to post each to, or folders to write each into."""
    every: Annotated[float, BeforeValidator(_seconds)] = limits.HOUR


class Audit(Section):
    retention: Annotated[float | None, BeforeValidator(_seconds_or_forever)] = limits.RETENTION
    key_file: Several[Expanded] = []
    """The first signs. The others are earlier keys, with which the log is handed over to it."""
    checkpoints: Checkpoints | None = None
