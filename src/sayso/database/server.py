"""`sayso db` as an MCP server inside its relay's process."""

import gc
import queue
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from sayso.core import jsontext, limits
from sayso.core.database import DIRECTIONS, PREPARE
from sayso.core.errors import Conflict
from sayso.core.jsontext import Object
from sayso.core.version import VERSION
from sayso.database import tools
from sayso.database.address import Address
from sayso.database.calls import Call, lost
from sayso.database.engine import Heavy
from sayso.database.guard import Prepared
from sayso.database.sessions import Session, Sessions
from sayso.database.worker import Worker
from sayso.mcp import envelope
from sayso.mcp.in_process import InProcessServer

_REVISIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
_MODERN = "2026-07-28"
_INFO = {"name": "sayso-db", "version": VERSION}
_FRESH_EACH_TIME = {"ttlMs": 0, "cacheScope": "private"}


class DatabaseServer(InProcessServer):
    def __init__(
        self, address: Address, is_shared: bool = True, calls_at_once: int = limits.DATABASE_SESSIONS
    ) -> None:
        """If its process `is_shared` with other agents, large calls run in a process of their own."""
        self._address, self._is_shared = address, is_shared
        if (
            not is_shared
        ):  # Large SQL makes a million tokens, in which the collector would look again and again.
            gc.set_threshold(100_000)
        self._worker: Worker | None = None
        self._moving = threading.RLock()
        self._sessions = Sessions(address)
        self._tools = tools.definitions(address.engine)
        self._threads = ThreadPoolExecutor(calls_at_once, "sayso-db")
        self._calls: dict[envelope.Id, Session] = {}
        self._answers: dict[envelope.Id, queue.SimpleQueue[Object]] = {}
        super().__init__()

    @property
    def _is_busy(self) -> bool:
        return bool(self._calls or (self._worker and self._worker.is_busy))

    def _close(self) -> None:
        for call_id in list(self._calls):
            self._cancel(call_id)
        self._threads.shutdown(wait=False, cancel_futures=True)
        with self._moving:
            if self._worker:
                self._worker.end()
        self._sessions.close()

    def _take(self, message: Object, line: bytes) -> None:
        method, params = message.get("method"), jsontext.object_at(message, "params")
        if method is None:
            if answers := self._answers.get(message.get("id", "")):
                answers.put(message)
            else:
                self._pass_on(message.get("id", ""), line)
        elif method == "notifications/cancelled":
            threading.Thread(target=self._cancel, args=(params.get("requestId"), line), daemon=True).start()
        elif method == "tools/call" and self._is_shared and len(line) > limits.SHARED_CALL_BYTES:
            self._move(message["id"], line)
        elif method == "tools/call":
            session = self._calls[message["id"]] = Session(self._sessions, can_move=self._is_shared)
            self._threads.submit(self._call, message, line, session)
        elif "id" in message:
            self._reply(message, self._answer(method, params))

    def _answer(self, method: str, params: Object) -> Object:
        offer: Object = {"capabilities": {"tools": {}}}
        if method == "initialize":
            asked = params.get("protocolVersion")
            return {
                "result": {
                    **offer,
                    "protocolVersion": asked if asked in _REVISIONS else _REVISIONS[-1],
                    "serverInfo": _INFO,
                }
            }
        if method == "server/discover":
            meta = {"io.modelcontextprotocol/serverInfo": _INFO}
            return {"result": {**offer, **_FRESH_EACH_TIME, "supportedVersions": [_MODERN], "_meta": meta}}
        if method == "tools/list":
            return {"result": {"tools": self._tools, **(_FRESH_EACH_TIME if _is_modern(params) else {})}}
        if method == "ping":
            return {"result": {}}
        return {"error": {"code": envelope.METHOD_NOT_FOUND, "message": "This server has only tools."}}

    def _reply(self, request: Object, reply: Object) -> None:
        if "result" in reply and _is_modern(jsontext.object_at(request, "params")):
            reply = {"result": {"resultType": "complete", **reply["result"]}}
        self._emit(jsontext.dump({"jsonrpc": "2.0", "id": request["id"], **reply}))

    def _move(self, call_id: envelope.Id, line: bytes) -> None:
        with self._moving:
            if not (self._worker and self._worker.take(call_id, line)):
                self._worker = Worker(self._address, self._emit, call_id, line)

    def _pass_on(self, call_id: envelope.Id, line: bytes) -> None:
        with self._moving:
            if self._worker:
                self._worker.pass_on(call_id, line)

    def _call(self, message: Object, line: bytes, session: Session) -> None:
        call_id, params = message["id"], message["params"]
        directions = jsontext.with_floats(params.get(DIRECTIONS))
        try:
            reply = Call(session, params, directions, partial(self._prepare, call_id, session)).reply()
        except Heavy:
            session.release()
            with self._moving:  # A cancellation is seen here, or finds the call at the worker.
                if not session.is_cancelled:
                    self._move(call_id, line)
                    del self._calls[call_id]
                    return
            reply = {"result": {"content": [{"type": "text", "text": "It was cancelled."}], "isError": True}}
        except Exception as error:  # Its text could hold a masked value.
            sys.excepthook(
                type(error), RuntimeError(f"{type(error).__name__} in sayso db"), error.__traceback__
            )
            reply = lost(f"Sayso failed with {type(error).__name__}.")
        session.release()
        del self._calls[call_id]
        self._reply(message, reply)

    def _prepare(self, call_id: envelope.Id, session: Session, prepared: Prepared) -> None:
        """Returns once the service has stored it, and has found that the request is still wanted."""
        answers = self._answers[call_id] = queue.SimpleQueue()
        try:
            if not session.is_cancelled:
                request = {"jsonrpc": "2.0", "id": call_id, "method": PREPARE, "params": prepared._asdict()}
                self._emit(jsontext.dump(request))
            answer = {} if session.is_cancelled else answers.get()
        finally:
            del self._answers[call_id]
        if "result" not in answer:
            raise Conflict(jsontext.object_at(answer, "error").get("message") or "It was cancelled.")

    def _cancel(self, call_id: envelope.Id, notice: bytes = b"") -> None:
        if session := self._calls.get(call_id):
            session.cancel()
            if answers := self._answers.get(call_id):
                answers.put({})
        if notice:
            self._pass_on(call_id, notice)


def _is_modern(params: Object) -> bool:
    return envelope.PROTOCOL_VERSION in jsontext.object_at(params, "_meta")
