"""An open call of the client that waits for a request's outcome."""

from sayso.core import jsontext, limits
from sayso.core.call import RESUME_TOOL
from sayso.core.errors import SaysoError
from sayso.core.jsontext import Object
from sayso.core.protocol import PreviewReply
from sayso.mcp import envelope
from sayso.relay import answers


class Waiter:
    def __init__(self, key: str, message: Object, size: int, now: float, wait: float) -> None:
        self.key = key
        self.message = message
        self.size = size
        self.id: envelope.Id = message["id"]
        self.params: Object = message["params"]
        self.deadline = now + wait
        self.request_id: str | None = None
        self.is_submitted = False
        self.sights: list[PreviewReply] | None = None
        """The replies to the reads that the service wanted before it would judge the call."""
        self.epoch = 0
        """The catalogue's, when it was submitted."""
        self.note = ""
        """What the relay knows of why the call is held, and the service does not."""
        self.had_grace = False
        self.has_left = False
        """The client closed while the call was at the server. It is sent the answer, and may never read it."""
        self.takes_a_task = False
        self.is_silent = False
        """It keeps a task's request waited for between two polls, and gets no answer."""
        meta = jsontext.object_at(self.params, "_meta")
        self.is_modern = envelope.PROTOCOL_VERSION in meta
        self._token = meta.get("progressToken")
        self.next_progress = now if self.wants_progress else float("inf")
        self._progress: float | None = None
        self._offset: float = 0

    @property
    def wants_progress(self) -> bool:
        return envelope.is_id(self._token) and not self.is_silent

    @property
    def is_repeat(self) -> bool:
        """Whether the client has made the call itself again, as opposed to asking after its request."""
        return bool(self.params.get("name", RESUME_TOOL) != RESUME_TOOL)

    @property
    def input(self) -> Object | None:
        return {
            key: self.params[key] for key in envelope.INPUT_KEYS if self.params.get(key) is not None
        } or None

    def response(self, reply: Object) -> Object:
        if self.is_modern and isinstance(reply.get("result"), dict):
            reply = {"result": {"resultType": "complete", **reply["result"]}}
        return {"jsonrpc": "2.0", "id": self.id, **reply}

    def refusal(self, error: SaysoError) -> Object:
        return answers.of_refusal(error, is_resume=not self.is_repeat)

    def own_progress(self, text: str, now: float) -> Object:
        self.next_progress = now + limits.PROGRESS_INTERVAL
        self._progress = 0 if self._progress is None else self._progress + 1
        return self._notification({"progress": self._progress, "message": text})

    def server_progress(self, params: Object) -> Object | None:
        """The server's progress, shifted so that the values keep rising after Sayso's own."""
        progress, total = jsontext.with_floats([params.get("progress"), params.get("total")])
        if not self.wants_progress or not isinstance(progress, int | float):
            return None
        self.next_progress = float("inf")
        if self._progress is not None and progress + self._offset <= self._progress:
            self._offset = self._progress + 1 - progress
        self._progress = progress + self._offset
        shifted = {"total": total + self._offset} if isinstance(total, int | float) else {}
        return self._notification({**params, "progress": self._progress, **shifted})

    def _notification(self, params: Object) -> Object:
        params = {**params, "progressToken": self._token}
        return {"jsonrpc": "2.0", "method": "notifications/progress", "params": params}
