"""Times as text. Inside Sayso a time is seconds since the epoch."""

import re
from datetime import UTC, datetime, timedelta, tzinfo

from sayso.core.errors import InvalidInput

_FIRST_YEAR, _LAST_YEAR = 1971, 2999


def iso(time: float) -> str:
    return datetime.fromtimestamp(time, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def from_iso(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()


def zone_named(name: str) -> tzinfo:
    from zoneinfo import ZoneInfo, ZoneInfoNotFoundError  # The relay and the hook start without it.

    try:
        return UTC if name.upper() == "UTC" else ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise InvalidInput(f"There is no time zone {name[:40]!r}. Write it as in Europe/Berlin.") from None


def written(text: str) -> datetime | None:
    """None unless it is a date or a time."""
    try:
        return datetime.fromisoformat(text.strip().upper())
    except ValueError:
        return None


def moment(text: str, now: float, is_end: bool = False, zone: tzinfo | None = UTC) -> float:
    """Parses an age such as "24h", or a date or a time, which is in `zone` unless it says otherwise.

    None is this machine's zone. A time that a change of the clocks repeats or skips gives the longer period.
    """
    if (given := written(text)) is None:
        try:
            return now - duration(text, now)
        except InvalidInput:
            raise InvalidInput(
                f"{text[:40]!r} is no time. Write 2026-12-01, 2026-12-01T14:30, or an age such as 24h."
            ) from None
    if not _FIRST_YEAR <= given.year <= _LAST_YEAR:  # Beyond these, the calendar's arithmetic can fail.
        given = datetime(min(max(given.year, _FIRST_YEAR), _LAST_YEAR), 1, 1, tzinfo=UTC)
    if is_end and len(text.strip()) <= len("2026-12-01"):
        given += timedelta(days=1)
    readings = [given.replace(tzinfo=given.tzinfo or zone, fold=fold).timestamp() for fold in (0, 1)]
    return max(readings) if is_end else min(readings)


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
