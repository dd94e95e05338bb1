"""What the relay knows of the client, the requests that it makes of the server, and what the two may speak."""

from collections.abc import Callable
from functools import partial

from sayso.core import jsontext, limits
from sayso.core.call import is_tool_name
from sayso.core.errors import SaysoError
from sayso.core.jsontext import Object
from sayso.core.protocol import ListExtensions
from sayso.mcp import envelope
from sayso.relay.outbox import Outbox

# By the start of `clientInfo.name`: a little less than the time after which that client gives up on a call.
_LONGER_WAITS = {
    "claude-code": 25 * limits.MINUTE,
    "Visual Studio Code": 25 * limits.MINUTE,
    "gemini-cli": 570,
    "codex-mcp-client": 280,
}
_SERVER_INFO = "io.modelcontextprotocol/serverInfo"
_PROTOCOL_META = (envelope.PROTOCOL_VERSION, envelope.CLIENT_INFO, envelope.CLIENT_CAPABILITIES)


def patience_of(client_name: str) -> float:
    return next(
        (wait for known, wait in _LONGER_WAITS.items() if client_name.startswith(known)), limits.DEFAULT_WAIT
    )


class Client:
    """The relay speaks the client's version of MCP: with `initialize`, or with `_meta` on each request."""

    def __init__(self, wait: float | None) -> None:
        self._wait = wait
        self._info: Object = {}
        self._meta: Object | None = None
        self.has_initialized = False

    def on_initialize(self, params: Object) -> None:
        self._info, self._meta, self.has_initialized = jsontext.object_at(params, "clientInfo"), None, True

    def on_meta(self, meta: Object) -> None:
        self._info, self._meta = jsontext.object_at(meta, envelope.CLIENT_INFO) or self._info, meta

    @property
    def base_params(self) -> Object:
        """What a request of Sayso's own needs, to be taken as this client's."""
        meta = self._meta
        return {"_meta": {key: meta[key] for key in _PROTOCOL_META if key in meta}} if meta else {}

    @property
    def wait(self) -> float:
        return patience_of(str(self._info.get("name"))) if self._wait is None else self._wait


OnReply = Callable[[Object, bytes], None]
OVERSIZED: Object = {"error": {"message": "too large"}}
"""Stands in for a reply that was past the size limit."""


class Upstream:
    """Sayso's own requests. Their ids begin with a random prefix, so they never collide with the client's."""

    def __init__(self, outbox: Outbox, client: Client, prefix: str) -> None:
        self.outbox, self.client, self._prefix = outbox, client, prefix
        self._count = 0
        self.awaited: dict[envelope.Id, OnReply] = {}
        self.is_closed = False
        self.name: str | None = None
        """What the server first said it is."""

    def on_result(self, result: Object) -> None:
        """A server names itself in answer to `initialize`, or since 2026-07-28 on any result."""
        info = jsontext.object_at(result, "serverInfo") or jsontext.object_at(
            jsontext.object_at(result, "_meta"), _SERVER_INFO
        )
        if self.name is None and is_tool_name(name := info.get("name")):
            self.name = name

    def new_id(self) -> str:
        self._count += 1
        return f"{self._prefix}-{self._count}"

    def is_own(self, value: object) -> bool:
        return isinstance(value, str) and value.startswith(self._prefix)

    def request(self, request_id: str, method: str, params: Object, on_reply: OnReply) -> None:
        self.awaited[request_id] = on_reply
        self.outbox.to_server({"jsonrpc": "2.0", "id": request_id, "method": method, "params": params})

    def ask(self, method: str, params: Object, on_reply: OnReply) -> str:
        """Send a request in the client's version of MCP. Returns its id."""
        self.request(request_id := self.new_id(), method, {**self.client.base_params, **params}, on_reply)
        return request_id


Named = dict[str, list[str]]
OnNamed = Callable[[Named | SaysoError], None]


class Extensions:
    """Those that the policy names, with their methods. The service is asked only once a peer uses an unknown one."""

    def __init__(self, outbox: Outbox) -> None:
        self._outbox = outbox
        self._named: Named | None = None
        self._revision: int | None = None
        self._epoch = 0
        self._is_asking = False
        self.waiting: list[OnNamed] = []
        self.is_full = False
        self._bytes = 0

    def on_gate_revision(self, revision: int | None) -> None:
        if revision != self._revision:
            self._revision, self._named, self._epoch = revision, None, self._epoch + 1

    def when_known(self, then: OnNamed, size: int) -> None:
        if self._named is not None:
            then(self._named)
            return
        self.waiting.append(then)
        self._bytes += size
        self.is_full = len(self.waiting) > limits.BACKLOG_CALLS or self._bytes > limits.BACKLOG_BYTES
        self._ask()

    def release_all(self, outcome: Named | SaysoError) -> None:
        waiting, self.waiting, self._bytes, self.is_full = self.waiting, [], 0, False
        for then in waiting:
            then(outcome)

    def _ask(self) -> None:
        if self.waiting and not self._is_asking:
            self._is_asking, on_answer = True, partial(self._on_answer, self._epoch)
            self._outbox.ask(ListExtensions(), on_answer, on_answer)

    def _on_answer(self, epoch: int, answer: Named | SaysoError) -> None:
        self._is_asking = False
        if isinstance(answer, SaysoError):
            self.release_all(answer)
        elif epoch == self._epoch:
            self._named = answer
            self.release_all(answer)
        else:
            self._ask()
