"""One entry of the log: a line of ASCII JSON, whose bytes never change once written.

An entry holds who did what and when. Whatever might have to be erased (arguments, results, comments)
is content: it is stored beside the log, and the entry holds only its salted digest.
"""

import hashlib
import json
from typing import Any, NamedTuple

from sayso.core import roles, times
from sayso.core.jsontext import Object

FORMAT = 1
SALT_BYTES = 16
LATE_REPORT = "outcome.reported"
"""A relay's report on a request that a person had settled. Its `status` replaces the person's."""

_encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode


class Content(NamedTuple):
    digest: str
    salt: bytes
    body: bytes


def salted(body: bytes, salt: bytes) -> Content:
    """The salt keeps a short value, such as an amount, from being guessed once it is erased."""
    digest = hashlib.sha256(salt)
    digest.update(body)
    return Content(digest.hexdigest(), salt, body)


def line(index: int, time: float, event: str, actor: str, facts: dict[str, Any]) -> bytes:
    entry = {"v": FORMAT, "index": index, "time": times.iso(time), "event": event, "actor": actor}
    entry.update((key, value) for key, value in facts.items() if value is not None)
    return _encode(entry).encode()


def is_settled_by_hand(entry: Object) -> bool:
    """Whether a person recorded this outcome. A relay's report has the agent as its actor."""
    return entry["event"] in ("request.succeeded", "request.failed") and entry["actor"] not in (
        entry["agent"],
        roles.SAYSO,
    )
