"""Keeps a home's `service.log` from growing without bound, however long a fault lasts."""

import os
from contextlib import suppress

from sayso.config.home import Home
from sayso.core import limits


def trim(home: Home) -> None:
    """Its end moves to `service.log.1`. The file itself stays, since a service has it open to append to."""
    with suppress(OSError):
        if home.service_log.stat().st_size <= limits.SERVICE_LOG_BYTES:
            return
        with home.service_log.open("r+b") as log:
            log.seek(-limits.SERVICE_LOG_BYTES, os.SEEK_END)
            end = log.read(limits.SERVICE_LOG_BYTES)
            log.truncate(0)
        (older := home.service_log.with_suffix(".log.1")).touch(mode=0o600)
        older.write_bytes(end)
