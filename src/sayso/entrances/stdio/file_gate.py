"""Takes a checkpoint before each write of a filesystem server that runs on this machine."""

import os
from pathlib import Path
from typing import Any

from sayso.config.home import Home
from sayso.core.call import FILE_SERVER_TOOLS
from sayso.core.protocol import ClaimAnswer, ClaimRequest, Gate, Operation, Register, SendReport, Start


class FileGate:
    def __init__(self, gate: Gate, home: Home, command: list[str]) -> None:
        self._gate, self._home, self._command = gate, home, command
        self._tools: set[object] = set()
        self._befores: dict[str, list[str]] = {}
        self._own_session = os.urandom(8).hex()

    def send(self, operation: Operation[Any]) -> Any:
        if isinstance(operation, Register):
            self._tools |= FILE_SERVER_TOOLS.intersection(str(tool.get("name")) for tool in operation.tools)
        elif isinstance(operation, ClaimRequest) and self._tools == FILE_SERVER_TOOLS:
            return self._claim(operation)
        elif isinstance(operation, SendReport) and operation.request in self._befores:
            from sayso.entrances import checkpoints

            # It stays in the report, for when that is sent again.
            operation.report["changes"] = checkpoints.changes_since(
                self._home, self._befores.pop(operation.request)
            )
        return self._gate.send(operation)

    def _claim(self, claim: ClaimRequest) -> ClaimAnswer:
        from sayso.entrances import checkpoints

        claim.start = Start(session=None, checkpoints=None, problem=None)
        answer = self._gate.send(claim)
        if paths := answer.get("paths"):
            session = checkpoints.session_of_client() or self._own_session
            claim.start = checkpoints.start(self._home, session, [("/", self._meanings(paths))])
            self._befores[claim.request] = claim.start["checkpoints"] or []
            answer = self._gate.send(claim)
            if answer["claim"] is None:
                del self._befores[claim.request]
        return answer

    def _meanings(self, paths: list[str]) -> list[str]:
        """The server looks for a relative path in each folder that it may use."""
        folders = [".", *filter(os.path.isdir, map(os.path.expanduser, self._command[1:]))]
        given = map(os.path.expanduser, (path for path in paths if "\0" not in path))
        named = (os.path.normpath(Path(folder, path).absolute()) for path in given for folder in folders)
        return list(dict.fromkeys(named))
