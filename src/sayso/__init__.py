"""Sayso: no AI agent writes without a person's say-so.

from sayso import guard, Rejected

@guard
def create_refund(customer: str, amount: int) -> str: ...
"""

TYPE_CHECKING = False  # `typing` alone would take longer to import than this package
if TYPE_CHECKING:
    from sayso.core.errors import Unavailable
    from sayso.entrances.guard.decorator import guard, resume
    from sayso.entrances.guard.errors import AlreadyRan, Denied, Expired, NotRun, Pending, Rejected

__all__ = [
    "AlreadyRan",
    "Denied",
    "Expired",
    "NotRun",
    "Pending",
    "Rejected",
    "Unavailable",
    "guard",
    "resume",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'sayso' has no attribute {name!r}")
        module = {
            "guard": "entrances.guard.decorator",
            "resume": "entrances.guard.decorator",
            "Unavailable": "core.errors",
        }
        return getattr(
            __import__(f"sayso.{module.get(name, 'entrances.guard.errors')}", fromlist=[name]), name
        )
