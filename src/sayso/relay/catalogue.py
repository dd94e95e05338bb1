"""The server's tools as it lists them now, and which of them the service lets pass.

Clients call tools without listing them and change notices may never come, so the relay lists for itself.
Anything that may outdate the listing starts a new *epoch*, and a call waits for a listing of its epoch.
"""

from collections import deque
from collections.abc import Callable
from functools import partial

from sayso.core import jsontext, limits
from sayso.core.call import RESUME_TOOL, digest_of, is_tool_name
from sayso.core.database import Directions
from sayso.core.jsontext import Object
from sayso.core.protocol import Register
from sayso.mcp import envelope
from sayso.relay.peers import OVERSIZED, Upstream


class _Fetch:
    def __init__(self, epoch: int, deadline: float) -> None:
        self.epoch, self.deadline = epoch, deadline
        self.request_id = ""
        self.pages = self.size = 0
        self.tools: list[Object] = []
        self.cursors: set[int] = set()
        """Their hashes, since a cursor can be any value of any size."""


class Catalogue:
    def __init__(self, upstream: Upstream, clock: Callable[[], float]) -> None:
        self._outbox, self._upstream, self._clock = upstream.outbox, upstream, clock
        self.definitions: dict[str, Object | None] = {}
        """None for a name that is listed twice."""
        self.passing: frozenset[str] = frozenset()
        """Empty whenever the listing may be outdated, so that the fast path needs this one look-up."""
        self.standing: Directions | None = None
        """With these, `sayso db` may itself tell which calls are reads. They end with their epoch."""
        self.failure: str | None = None
        """Why the last listing did not end well, so that `definitions` says nothing of the server."""
        self.outage: str | None = None
        """Why the server itself did not answer the last listing."""
        self.epoch = 1
        self._listed_epoch = 0
        self._listed_at = 0.0
        self._allowed: frozenset[str] = frozenset()
        self._registered: str | None = None
        self._registering = 0
        self._gate_revision: int | None = None
        self._fetch: _Fetch | None = None
        self._wants_listing = False
        self._waiting: deque[tuple[int, Callable[[], None]]] = deque()

    @property
    def is_current(self) -> bool:
        return self._listed_epoch == self.epoch and not self._registering

    @property
    def needs_tick(self) -> bool:
        """A current listing needs it too, to grow old."""
        is_under_way = self._fetch is not None or self._registering > 0 or self._wants_listing
        return is_under_way or self._listed_epoch == self.epoch

    def invalidate(self) -> None:
        self.epoch += 1
        self.passing, self.standing = frozenset(), None

    def on_list_changed(self) -> None:
        """List again soon even if no call comes, so that requests for a changed tool end as stale."""
        self.invalidate()
        self._wants_listing = self._listed_epoch > 0

    def on_gate_revision(self, revision: int | None) -> None:
        """The policy, a pin or with None the store may have changed, so ask the service again what passes."""
        if revision != self._gate_revision:
            self._gate_revision, self._registered, self._allowed = revision, None, frozenset()
            self.invalidate()

    def when_current(self, then: Callable[[], None]) -> None:
        self._waiting.append((self.epoch, then))
        self._advance()

    def tick(self) -> None:
        if self._fetch and self._clock() >= self._fetch.deadline:
            del self._upstream.awaited[self._fetch.request_id]
            self.outage = f"The server has not listed its tools in {limits.LISTING_TIMEOUT} seconds."
            self._end_fetch(self._fetch, f"it took more than {limits.LISTING_TIMEOUT} seconds")
        elif self.is_current and self._clock() > self._listed_at + limits.LISTING_LIFETIME:
            self.invalidate()
        elif self._wants_listing:
            self._advance()

    def release_all(self) -> None:
        """The service or the server is lost, so every waiting call can be refused at once."""
        while self._waiting:
            self._waiting.popleft()[1]()

    def on_client_page(self, result: Object, is_first: bool, epoch: int) -> None:
        """A page that the client asked for, in `epoch`. Whatever the client was shown counts as listed."""
        tools = _tools_of(result)
        if is_first and result.get("nextCursor") is None:
            self._adopt(tools, epoch)
        elif any(digest_of(tool) != digest_of(self.definitions.get(tool["name"])) for tool in tools):
            self._outbox.tell(Register(tools=tools, complete=False, server_name=self._upstream.name))
            self.invalidate()
            self._registered, self._wants_listing = None, True
        self._advance()

    def _advance(self) -> None:
        if not self._registering:
            self.passing = self._allowed if self.is_current else frozenset()
            while self._waiting and self._waiting[0][0] <= self._listed_epoch and not self._registering:
                self._waiting.popleft()[1]()
        is_needed = self._waiting or self._wants_listing
        if is_needed and self._listed_epoch < self.epoch and not self._fetch and not self._upstream.is_closed:
            self._wants_listing = False
            self._fetch = _Fetch(self.epoch, self._clock() + limits.LISTING_TIMEOUT)
            self._ask_for_page(self._fetch, {})

    def _ask_for_page(self, fetch: _Fetch, params: Object) -> None:
        fetch.request_id = self._upstream.ask("tools/list", params, partial(self._on_page, fetch))

    def _on_page(self, fetch: _Fetch, reply: Object, line: bytes) -> None:
        result = jsontext.object_at(reply, "result")
        self._upstream.on_result(result)
        self.outage = (
            envelope.delivery_of(reply)
            and f"The server did not list its tools. {envelope.complaint_of(reply)}"
        )
        cursor = result.get("nextCursor")
        has_come_round = hash(repr(cursor)) in fetch.cursors
        fetch.cursors.add(hash(repr(cursor)))
        fetch.pages += 1
        fetch.size += len(line)
        fetch.tools += _tools_of(result)
        if has_come_round:  # Every page has been seen, and a tool on one that came again is not listed twice.
            fetch.tools = list({digest_of(tool): tool for tool in fetch.tools}.values())
        if reply is OVERSIZED or fetch.size > limits.MESSAGE_BYTES:
            self._end_fetch(fetch, f"their list is larger than {limits.MESSAGE_BYTES // limits.MIB} MiB")
        elif not isinstance(result.get("tools"), list):
            self._end_fetch(fetch, f"it answered with {'an error' if 'error' in reply else 'no list'}")
        elif len(fetch.tools) > limits.TOOLS_PER_SERVER:
            self._end_fetch(fetch, f"it has more than {limits.TOOLS_PER_SERVER} tools")
        elif cursor is None or has_come_round:
            self._end_fetch(fetch, None)
        elif fetch.pages >= limits.TOOL_PAGES:
            self._end_fetch(fetch, f"it has more than {limits.TOOL_PAGES} pages of them")
        else:
            self._ask_for_page(fetch, {"cursor": cursor})

    def _end_fetch(self, fetch: _Fetch, failure: str | None) -> None:
        self._fetch = None
        if failure is None:
            self._adopt(fetch.tools, fetch.epoch)
        else:
            # A page that was not seen could list any tool a second time, so none counts as listed.
            self.failure = f"Cannot list the server's tools: {failure}. No call runs unasked until it can."
            self._outbox.notes.append(self.failure)
            self.definitions, self._allowed, self._registered = {}, frozenset(), None
            self._listed_epoch, self._listed_at = max(self._listed_epoch, fetch.epoch), self._clock()
        self._advance()

    def _adopt(self, tools: list[Object], epoch: int) -> None:
        self._listed_epoch, self._listed_at = max(self._listed_epoch, epoch), self._clock()
        self.failure = self.outage = None
        # Compared by digest, since to Python a hint of 1 equals one of true.
        listing = digest_of(tools)
        if listing == self._registered:
            return
        self.definitions = {}
        for tool in tools:
            self.definitions[tool["name"]] = None if tool["name"] in self.definitions else tool
        self._registered = listing
        self._registering += 1
        self._allowed = self.passing = frozenset()
        self._outbox.tell(
            Register(tools=tools, complete=True, server_name=self._upstream.name), self._on_registered
        )

    def _on_registered(self, allowed: list[str] | None) -> None:
        self._registering -= 1
        if allowed is None:
            self._registered = None
        elif not self._registering and self._registered is not None:
            self._allowed = frozenset(allowed)
        self._advance()


def _tools_of(result: Object) -> list[Object]:
    listed = result.get("tools")
    return [
        tool
        for tool in (listed if isinstance(listed, list) else ())
        if isinstance(tool, dict) and is_tool_name(tool.get("name")) and tool["name"] != RESUME_TOOL
        if _is_plain(tool)
    ]


def _is_plain(tool: Object) -> bool:
    """A definition that the service could not store exactly counts as not listed."""
    return jsontext.depth(tool) <= 2 * limits.ARGUMENTS_DEPTH and jsontext.is_strict(tool)
