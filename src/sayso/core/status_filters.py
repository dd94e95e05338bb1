"""The words by which the history and the log are filtered, and the statuses that each selects."""

from sayso.core.lifecycle import Status

PASSED = "passed"
"""Selects the log's reads, which are no requests."""
UNSENT = "unsent"
"""In place of the status of a call that is approved and has yet to run."""

OF_REQUESTS = tuple(dict.fromkeys(("pending", "approved", UNSENT, *map(str, Status))))
OF_ENTRIES = (PASSED, *OF_REQUESTS)

_APPROVED = ("approved", UNSENT, "running", "released", "succeeded", "failed", "unknown")


def statuses_of(word: str) -> tuple[str, ...]:
    """A call that was approved stays so when it runs."""
    return _APPROVED if word == Status.APPROVED else (word,)
