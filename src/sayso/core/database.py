"""What the service, the relay and the server of `sayso db` say to each other. docs/database.md has the design."""

import re
from typing import Literal, NotRequired, TypedDict, cast

from sayso.core.jsontext import Object

Engine = Literal["postgres", "mysql", "sqlite"]

TOOL = "execute_sql"
UNDO = "undo"
"""In place of a tool, in the request that a person makes to undo a write."""
DIRECTIONS = "sayso/directions"
"""A key of a call's `params`. A relay refuses it from a client, so only the service can give directions."""
DECLINED = "sayso/declined"
"""In a result's `_meta`: the call was no read after all, or its write was rolled back as not the approved one."""
PREPARE = "sayso/prepare"
"""The server's request to the relay before it commits."""

_FINGERPRINT = re.compile(r"(?:gateway:)?db:(postgres|mysql|sqlite):")


def engine_of(fingerprint: str) -> Engine | None:
    """The relay makes a fingerprint, so no other party's server can pass for `sayso db`."""
    found = _FINGERPRINT.match(fingerprint)
    return cast(Engine, found[1]) if found else None


def engine_among(known_as: list[str] | None) -> Engine | None:
    """For where only a tool's record is at hand. It only explains, and never decides."""
    return next(filter(None, map(engine_of, known_as or ())), None)


class Directions(TypedDict):
    step: Literal["inspect", "read", "preview", "rehearse", "write", "outcome"]
    mask: NotRequired[list[str]]
    side_effects: NotRequired[list[str]]
    harmless: NotRequired[list[str]]
    statement_timeout: NotRequired[float]
    lock_timeout: NotRequired[float]
    must_prove: NotRequired[bool]
    """For a read that the service has not seen: unless the server finds it to be one, it declines."""
    approved: NotRequired[Object]
    """The `bound` of the effect that may be committed. If it is empty no row may change, and without it any may."""
    rows: NotRequired[str | None]
    """For an undo: the rows that its write kept."""
    ticket: NotRequired[str]
    """For an outcome: how the engine knows the transaction."""
