"""How many calls passed, were allowed, were asked about and were refused, and how long people took."""

from bisect import bisect_right
from collections import Counter
from datetime import datetime, time, timedelta, tzinfo
from itertools import pairwise
from math import ceil
from statistics import median
from typing import NamedTuple

from sayso.core import limits
from sayso.core.roles import Actor, Permission
from sayso.service.context import Service
from sayso.service.requests import records
from sayso.store import overview

ANSWERS = ("approved", "rejected", "pending", "unanswered")
WAITS = (10, limits.MINUTE, 10 * limits.MINUTE, limits.HOUR)


class Step(NamedTuple):
    """An hour or a day."""

    start: datetime
    counts: Counter[str]
    """By "passed", "allowed", "asked" and "denied", and those that were asked also by `ANSWERS`."""


class Waits(NamedTuple):
    median: float
    ninth_decile: float
    counts: list[int]
    """Of those under each of `WAITS`, and of the rest."""


class Figures(NamedTuple):
    steps: list[Step]
    totals: Counter[str]
    waits: Waits | None
    is_whole: bool
    """False for one who sees only some requests, and no reads."""


def edges(now: float, days: int, zone: tzinfo) -> list[float]:
    """Of the hours of one day, or of whole days in `zone`, which a change of the clocks makes uneven."""
    local = datetime.fromtimestamp(now, zone)
    if days == 1:
        hour = local.replace(minute=0, second=0, microsecond=0).timestamp()
        return [hour + limits.HOUR * n for n in range(-23, 2)]
    return [
        datetime.combine(local.date() + timedelta(n), time(), zone).timestamp() for n in range(1 - days, 2)
    ]


def of(service: Service, person: Actor, between: list[float], zone: tzinfo) -> Figures:
    service.require(person, Permission.VIEW)
    service.catch_up_log()
    steps = []
    with service.read() as snapshot:
        theirs = records.audiences_of(snapshot, person)
        for since, until in pairwise(between):
            counts = Counter(overview.count_outcomes(snapshot, theirs, since, until))
            counts["asked"] = sum(counts[answer] for answer in ANSWERS)
            if Permission.AUDIT in person.permissions:
                counts["passed"] = overview.count_reads(snapshot, since, until)
            steps.append(Step(datetime.fromtimestamp(since, zone), counts))
        waits = sorted(overview.waits(snapshot, theirs, between[0], between[-1]))
    totals = sum((step.counts for step in steps), Counter[str]())
    return Figures(steps, totals, _summed_up(waits) if waits else None, theirs is None)


def _summed_up(waits: list[float]) -> Waits:
    counts = Counter(bisect_right(WAITS, wait) for wait in waits)
    return Waits(median(waits), waits[ceil(0.9 * len(waits)) - 1], [counts[n] for n in range(len(WAITS) + 1)])
