"""The life of a request. Every change of status is checked against this one table."""

from enum import StrEnum


class Status(StrEnum):
    PENDING = "pending"
    APPROVED = "approved"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    UNKNOWN = "unknown"
    RELEASED = "released"
    REJECTED = "rejected"
    DENIED = "denied"
    EXPIRED = "expired"
    WITHDRAWN = "withdrawn"
    STALE = "stale"


_ENDS_UNRUN = {Status.DENIED, Status.EXPIRED, Status.WITHDRAWN, Status.STALE}
ROLLED_BACK = (Status.STALE, Status.WITHDRAWN)
"""Only a write of `sayso db` can end so once it is running."""

# Nothing leads from RUNNING back to APPROVED, which is why a call is sent at most once.
TRANSITIONS: dict[Status, set[Status]] = {
    Status.PENDING: {Status.APPROVED, Status.REJECTED, *_ENDS_UNRUN},
    Status.APPROVED: {Status.RUNNING, Status.RELEASED, Status.PENDING, *_ENDS_UNRUN},
    Status.RUNNING: {Status.SUCCEEDED, Status.FAILED, Status.UNKNOWN, *ROLLED_BACK},
    Status.UNKNOWN: {Status.SUCCEEDED, Status.FAILED},
}

HEARD_LATER = (Status.SUCCEEDED, Status.FAILED)
"""A released call is over unless its client tells the hook one of these."""

UNCLAIMED = (Status.PENDING, Status.APPROVED)
ASKABLE_AGAIN = (Status.REJECTED, Status.EXPIRED, Status.WITHDRAWN)
NEVER_RAN = (*ASKABLE_AGAIN, Status.STALE, Status.DENIED)
OPEN = (*UNCLAIMED, Status.RUNNING)


def can_move(source: Status, target: Status) -> bool:
    return target in (HEARD_LATER if source is Status.RELEASED else TRANSITIONS.get(source, ()))
