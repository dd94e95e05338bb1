"""Carries out the undos whose checkpoints are in this service's own home, so that a card alone is enough."""

import logging
import threading
import time

from sayso.core.errors import SaysoError
from sayso.core.request import Request
from sayso.core.roles import PERMISSIONS, Actor, Role
from sayso.gateway.gate import LocalGate
from sayso.service.context import Service
from sayso.service.workspaces import undo

_log = logging.getLogger("sayso")
_LOOK_SECONDS = 0.5


class FileUndos:
    def __init__(self, service: Service) -> None:
        self._service, self._looking = service, threading.Lock()
        self._attended: set[str] = set()

    def attend(self) -> None:
        """Returns at once."""
        threading.Thread(target=self._look, daemon=True).start()

    def _look(self) -> None:
        with self._looking:
            try:
                found = [
                    each for each in undo.unclaimed(self._service) if each.request.id not in self._attended
                ]
            except SaysoError:
                return
            for request, checkpoint, is_of_this_home in found:
                from sayso.workspace import checkpoints

                # If they were pruned, its preview says so and ends it.
                if is_of_this_home or checkpoints.is_kept(self._service.home.path, checkpoint):
                    self._attended.add(request.id)
                    threading.Thread(target=self._carry_out, args=(request,), daemon=True).start()

    def _carry_out(self, request: Request) -> None:
        from sayso.entrances.undo import carry_out

        agent = Actor(request.agent, PERMISSIONS[Role.AGENT])
        try:
            if self._wait_until_free(request.id):
                carry_out(
                    self._service.home, LocalGate(self._service, agent, request.server, False), request.id
                )
        except SaysoError as error:
            _log.error("The undo %s was left undone: %s", request.id, error)

    def _wait_until_free(self, request_id: str) -> bool:
        """False if it ends first. The relay of a service that was killed keeps it for a moment."""
        while not self._service.wakeups.closed:
            found = {each.request.id: each.request for each in undo.unclaimed(self._service)}
            if request_id not in found:
                break
            if found[request_id].is_relay_gone:
                return True
            time.sleep(_LOOK_SECONDS)
        return False
