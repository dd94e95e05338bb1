"""Makes the reads behind a preview, which the service has named and judged. The client never sees them."""

import re
from collections import deque
from collections.abc import Callable
from functools import partial

from sayso.core import display, jsontext, limits
from sayso.core.jsontext import Object
from sayso.core.protocol import PreviewRead, PreviewReply, RequestState, SendPreview
from sayso.relay.outbox import Outbox
from sayso.relay.peers import Client, Upstream

_AT_ONCE = 4

Done = Callable[[list[PreviewReply]], None]


class _Job:
    def __init__(self, looks: list[PreviewRead], done: Done, deadline: float) -> None:
        self.looks, self.done, self.deadline = looks, done, deadline
        self.sights: list[PreviewReply] = []
        self.last_text = ""


class Looker:
    def __init__(self, outbox: Outbox, client: Client, upstream: Upstream) -> None:
        self._outbox, self._client, self._upstream = outbox, client, upstream
        self._active: dict[str, _Job] = {}
        self._waiting: deque[tuple[str, str, list[PreviewRead]]] = deque()
        self._stamps: set[str] = set()
        self._now = 0.0

    def consider(self, state: RequestState, now: float) -> None:
        self._now = now
        wanted = state["looks"]
        if wanted and state["turn"] is None and wanted["stamp"] not in self._stamps:
            self._stamps.add(wanted["stamp"])
            self._waiting.append((state["id"], wanted["stamp"], wanted["calls"]))
            self._start_waiting()

    def look(self, looks: list[PreviewRead], done: Done, now: float) -> None:
        self._next(_Job(looks, done, now + limits.LOOK_TIME))

    def tick(self, now: float) -> None:
        self._now = now
        for sent_as, job in list(self._active.items()):
            if now >= job.deadline:
                del self._active[sent_as], self._upstream.awaited[sent_as]
                self._outbox.to_server(
                    {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": sent_as}}
                )
                failure = f"The server took more than {limits.LOOK_TIME} seconds."
                job.sights += [PreviewReply(reply=None, failure=failure)] * (len(job.looks) - len(job.sights))
                self._next(job)

    def _start_waiting(self) -> None:
        while self._waiting and len(self._active) < _AT_ONCE and not self._upstream.is_closed:
            self._start(*self._waiting.popleft())

    def _start(self, request_id: str, stamp: str, looks: list[PreviewRead]) -> None:
        self.look(
            looks,
            lambda sights: self._outbox.tell(SendPreview(request=request_id, stamp=stamp, sights=sights)),
            self._now,
        )

    def _next(self, job: _Job) -> None:
        for look in job.looks[len(job.sights) :]:
            if look["unless"] and re.search(look["unless"], job.last_text):
                job.sights.append(PreviewReply(reply=None, failure="It was not read."))
                continue
            sent_as = self._upstream.new_id()
            self._active[sent_as] = job
            params = {**self._client.base_params, "name": look["tool"], "arguments": look["arguments"]}
            self._upstream.request(sent_as, "tools/call", params, partial(self._on_reply, sent_as))
            return
        job.done(job.sights)
        self._start_waiting()

    def _on_reply(self, sent_as: str, reply: Object, line: bytes) -> None:
        job = self._active.pop(sent_as)
        if 0 < len(line) <= limits.LOOK_BYTES:
            job.sights.append(PreviewReply(reply=line.decode(errors="replace"), failure=None))
            job.last_text = display.result_text(jsontext.object_at(reply, "result"))
        else:
            job.sights.append(PreviewReply(reply=None, failure="The server's answer is too large."))
        self._next(job)
