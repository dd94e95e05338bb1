"""The reader's time zone, of which static/zone.js tells the service in a cookie."""

import re
from contextlib import suppress
from datetime import UTC, timedelta, timezone, tzinfo
from typing import NamedTuple

from starlette.requests import Request

from sayso.core import times
from sayso.core.errors import InvalidInput

_COOKIE = re.compile(r"([\w/+-]{1,64}):(-?\d{1,3})", re.ASCII)


class Zone(NamedTuple):
    rules: tzinfo
    told: str
    """The browser's name for it, by which the script knows that it was heard."""

    def __str__(self) -> str:
        return str(self.rules)


def of(request: Request) -> Zone:
    """A program has no such cookie, and gets UTC. A zone that this machine lacks is taken as its offset now."""
    if not (cookie := _COOKIE.fullmatch(request.cookies.get("sayso_zone", ""))):
        return Zone(UTC, "UTC")
    with suppress(InvalidInput):
        return Zone(times.zone_named(cookie[1]), cookie[1])
    return Zone(timezone(timedelta(minutes=int(cookie[2]))), cookie[1])
