"""Logs the passed reads of many connections in one transaction. One each would take half of a busy node's time."""

import threading

from sayso.service import submitting
from sayso.service.context import Service
from sayso.service.submitting import ReadBatch


class ReadPool:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._waiting: dict[str, ReadBatch] = {}
        self._logged: set[str] = set()
        self._writing = threading.Lock()

    def log(self, relay_id: str, batch: ReadBatch) -> bool:
        """False if it must be logged by itself. Whoever's turn it is writes for all who wait."""
        self._waiting[relay_id] = batch
        with self._writing:
            if relay_id in self._waiting:
                taken = {each: self._waiting.pop(each) for each in list(self._waiting)}
                self._logged |= submitting.log_reads_together(self._service, taken)
            is_logged = relay_id in self._logged
            self._logged.discard(relay_id)
        return is_logged
