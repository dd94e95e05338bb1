"""Makes the reads behind a preview, which the service has named and judged. The client never sees them."""

from collections import deque
from collections.abc import Callable
from functools import partial

from sayso.core import lifecycle, limits, preview_reading
from sayso.core.database import DIRECTIONS
from sayso.core.jsontext import Object
from sayso.core.protocol import PreviewRead, PreviewReads, PreviewReply, RequestState, SendPreview
from sayso.mcp import envelope
from sayso.relay.peers import Upstream

_AT_ONCE = 4

Done = Callable[[list[PreviewReply]], None]


class _Job:
    def __init__(self, reads: list[PreviewRead], done: Done, deadline: float, request_id: str | None) -> None:
        self.reads, self.done, self.deadline, self.request_id = reads, done, deadline, request_id
        self.replies: list[PreviewReply] = []


class PreviewReader:
    def __init__(self, upstream: Upstream, clock: Callable[[], float]) -> None:
        self._outbox, self._upstream, self._clock = upstream.outbox, upstream, clock
        self._active: dict[_Job, str] = {}
        """Each with the id of its read that is at the server."""
        self._waiting: deque[tuple[str, PreviewReads]] = deque()
        self._started: set[tuple[str, str]] = set()
        self.unfinished_writes: set[str] = set()
        """Requests that may take effect between a later call's last look and its write."""

    @property
    def needs_tick(self) -> bool:
        return bool(self._active)

    def consider(self, state: RequestState) -> None:
        """Start on the reads that the request's card waits for, if any. Those of one that has ended are stopped."""
        if state["status"] not in lifecycle.OPEN and (self._active or self._waiting):
            self._waiting = deque(each for each in self._waiting if each[0] != state["id"])
            for job in [job for job in self._active if job.request_id == state["id"]]:
                self._cancel(job)
            self._start_waiting()
        wanted = state["looks"]
        if wanted and state["turn"] is None and (state["id"], wanted["stamp"]) not in self._started:
            self._started.add((state["id"], wanted["stamp"]))
            self._waiting.append((state["id"], wanted))
            self._start_waiting()

    def look(self, reads: list[PreviewRead], done: Done, request_id: str | None = None) -> None:
        """Reads on which an approval rests. `sayso db`, whose reads have directions, checks as it commits."""
        if self.unfinished_writes and not all("directions" in read for read in reads):
            why = f"Request {min(self.unfinished_writes)} is still running, and may yet change what this call acts on."
            done([preview_reading.failed(why)] * len(reads))
        else:
            self.read(reads, done, request_id)

    def read(self, reads: list[PreviewRead], done: Done, request_id: str | None = None) -> None:
        self._next(_Job(reads, done, self._clock() + limits.LOOK_TIME, request_id))

    def tick(self) -> None:
        for job in [job for job in self._active if self._clock() >= job.deadline]:
            self._cancel(job)
            job.replies += [preview_reading.failed(preview_reading.LATE)] * (
                len(job.reads) - len(job.replies)
            )
            self._next(job)

    def _cancel(self, job: _Job) -> None:
        del self._upstream.awaited[sent_as := self._active.pop(job)]
        self._outbox.to_server(envelope.notification("cancelled", requestId=sent_as))

    def _start_waiting(self) -> None:
        while self._waiting and len(self._active) < _AT_ONCE and not self._upstream.is_closed:
            request_id, wanted = self._waiting.popleft()
            self.look(wanted["calls"], partial(self._send, request_id, wanted["stamp"]), request_id)

    def _send(self, request_id: str, stamp: str, replies: list[PreviewReply]) -> None:
        self._outbox.tell(SendPreview(request=request_id, stamp=stamp, sights=replies))

    def _next(self, job: _Job) -> None:
        if read := preview_reading.next_read(job.reads, job.replies):
            params: Object = {"name": read["tool"], "arguments": read["arguments"]}
            params |= {DIRECTIONS: read["directions"]} if "directions" in read else {}
            self._active[job] = self._upstream.ask("tools/call", params, partial(self._on_reply, job))
        else:
            job.done(job.replies)
            self._start_waiting()

    def _on_reply(self, job: _Job, _: Object, line: bytes) -> None:
        del self._active[job]
        job.replies.append(preview_reading.replied(line))
        self._next(job)
