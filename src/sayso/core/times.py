"""Times as text. Inside Sayso a time is seconds since the epoch."""

from datetime import UTC, datetime


def iso(time: float) -> str:
    return datetime.fromtimestamp(time, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def from_iso(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()


def span(seconds: float) -> str:
    """A length of time in its largest unit, such as "3 min"."""
    seconds = max(0, seconds)
    for unit, size, threshold in (("days", 86400, 2 * 86400), ("h", 3600, 5400), ("min", 60, 60)):
        if seconds >= threshold:
            return f"{round(seconds / size)} {unit}"
    return f"{round(seconds)} s"
