"""Times as text. Inside Sayso a time is seconds since the epoch."""

import re
from datetime import UTC, datetime

from sayso.core.errors import InvalidInput


def iso(time: float) -> str:
    return datetime.fromtimestamp(time, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def from_iso(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()


def moment(text: str, now: float, is_end: bool = False) -> float:
    """Parses a date or a time, in UTC unless it says otherwise, or an age such as "24h"."""
    try:
        given = datetime.fromisoformat(text.strip().upper())
    except ValueError:
        try:
            return now - duration(text, now)
        except InvalidInput:
            raise InvalidInput(
                f"{text[:40]!r} is no time. Write 2026-12-01, 2026-12-01T14:30, or an age such as 24h."
            ) from None
    is_whole_day = is_end and len(text.strip()) <= len("2026-12-01")
    return given.replace(tzinfo=given.tzinfo or UTC).timestamp() + 86400 * is_whole_day


def span(seconds: float) -> str:
    """A length of time in its largest unit, such as "3 min"."""
    seconds = max(0, seconds)
    for unit, size, threshold in (("days", 86400, 2 * 86400), ("h", 3600, 5400), ("min", 60, 60)):
        if seconds >= threshold:
            return f"{round(seconds / size)} {unit}"
    return f"{round(seconds)} s"


_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_PART = (
    r"(\d{1,9}(?:\.\d+)?) ?(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?|w(?:eeks?)?) ?"
)


def duration(text: str, longest: float) -> float:
    """Parses "90s", "30m", "1h30m", "7 days" and the like into seconds."""
    if re.search(r"\d ?M\b", text):
        raise InvalidInput("M could mean minutes or months. Write m for minutes, or days as in 30d")
    tidy = text.strip().lower()
    if not re.fullmatch(f"(?:{_PART})+", tidy):
        raise InvalidInput(
            f"{text[:40]!r} is no length of time. Write it with a unit, such as 30m, 24h or 7d"
        )
    seconds = sum(float(number) * _UNIT_SECONDS[unit[0]] for number, unit in re.findall(_PART, tidy))
    if not 0 < seconds <= longest:
        raise InvalidInput(f"the time must be more than 0 and at most {span(longest)}")
    return seconds
