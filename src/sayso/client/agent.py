"""`Gate` over HTTP, with an agent's key."""

import os
from collections.abc import Callable
from typing import Any, cast

from sayso.client import local
from sayso.client.channel import Channel
from sayso.config.environment import Environment
from sayso.core import limits, protocol, roles
from sayso.core.call import Server
from sayso.core.errors import Revoked, Unauthenticated, UnknownRelay
from sayso.core.jsontext import Object


class AgentKey:
    """SAYSO_AGENT_KEY, or on a laptop the agent's key in the home, made on first use."""

    def __init__(self, environment: Environment, agent: str) -> None:
        if environment.url and not environment.agent_key:
            raise Unauthenticated("SAYSO_URL is set, so the agent needs its key in SAYSO_AGENT_KEY.")
        self._home = environment.home
        self._agent = agent
        self._file = self._home.agent_key_file(agent)
        self._is_given = environment.agent_key is not None
        self._key = environment.agent_key

    def get(self, channel: Channel) -> str:
        if self._key is None:
            self._key = self._stored() or self._make(channel, instead_of=None)
        return self._key

    def use(self, channel: Channel, operation: Callable[[str], Any]) -> Any:
        key = self.get(channel)
        try:
            return operation(key)
        except Revoked:
            if self._is_given or self._stored() == key:
                raise
        except Unauthenticated:
            if self._is_given:
                raise
        # The store no longer knows the home's key, as after its database was deleted.
        self._key = self._make(channel, instead_of=key)
        return operation(self._key)

    def _stored(self) -> str | None:
        try:
            return self._file.read_text(encoding="utf-8-sig", errors="replace").strip() or None
        except OSError:
            return None

    def _make(self, channel: Channel, instead_of: str | None) -> str:
        connection = channel.connect()
        with local.starting(self._home):
            if (stored := self._stored()) and stored != instead_of:
                return stored
            with self._home.issue_pass(roles.HOME) as secret:
                made = connection.send("POST", "/tokens", {"name": self._agent, "role": "agent"}, secret)
            self._home.write(self._file, made["token"])
            return str(made["token"])


def _random_id() -> str:
    """In the form of a UUID. That module alone would add a twentieth to a hook's time."""
    digits = os.urandom(16).hex()
    return "-".join((digits[:8], digits[8:12], digits[12:16], digits[16:20], digits[20:]))


class HttpGate:
    """`wait` may run beside the other operations; those must come from one thread at a time."""

    def __init__(self, environment: Environment, agent: str, server: Server) -> None:
        self._path = f"/relays/{_random_id()}"
        self._server = server
        self._key = AgentKey(environment, agent)
        self._operations = Channel(environment)
        self._polls = Channel(environment)

    def register(self, tools: list[Object], complete: bool, server_name: str | None = None) -> list[str]:
        fields = {"tools": tools, "complete": complete, "server_name": server_name}
        return cast(list[str], self._post("/tools", fields)["passing"])

    def glance(self, tool: str, definition: Object, arguments: Object, input: Object) -> bool:
        """For a hook, with no relay. True means that the call is a read, and is logged. Otherwise, submit it."""
        call = {
            "server": self._server._asdict(),
            "tool": tool,
            "definition": definition,
            "arguments": arguments,
            "input": input,
        }
        answer = self._key.use(
            self._operations, lambda key: self._operations.send("POST", "/glances", call, key)
        )
        return answer["is_read"] is True

    def survey(self, body: Object) -> Object:
        """For a hook: whether a rule on files needs its survey of a call, and what of that to keep."""
        call = {"server": self._server._asdict(), **body}
        answer = self._key.use(
            self._operations, lambda key: self._operations.send("POST", "/surveys", call, key)
        )
        return cast(Object, answer)

    def submit(self, submission: protocol.Submission) -> protocol.RequestState | None:
        return cast(protocol.RequestState | None, self._post("/submit", dict(submission))["request"])

    def resume(self, request_id: str, waiter: str, input: Object | None) -> protocol.RequestState:
        answer = self._post("/resume", {"request": request_id, "waiter": waiter, "input": input})
        return cast(protocol.RequestState, answer["request"])

    def follow(
        self, request_id: str, waiter: str, responses: Object | None, cancels: bool
    ) -> protocol.RequestState:
        fields = {"request": request_id, "waiter": waiter, "responses": responses, "cancels": cancels}
        return cast(protocol.RequestState, self._post("/follow", fields)["request"])

    def leave(self, waiter: str, answered: bool) -> None:
        self._post("/leave", {"waiter": waiter, "answered": answered})

    def claim(
        self,
        request_id: str,
        definition_digest: str | None,
        sights: list[protocol.PreviewReply] | None = None,
    ) -> protocol.ClaimAnswer:
        return cast(
            protocol.ClaimAnswer,
            self._post("/claim", {"request": request_id, "definition": definition_digest, "sights": sights}),
        )

    def preview(self, request_id: str, stamp: str, sights: list[protocol.PreviewReply]) -> None:
        self._post("/preview", {"request": request_id, "stamp": stamp, "sights": sights})

    def report(self, request_id: str, report: protocol.Report) -> None:
        self._post("/report", {"request": request_id, **report})

    def log_reads(self, batch: int, reads: list[protocol.Read]) -> None:
        self._post("/reads", {"batch": batch, "reads": reads})

    def key(self) -> str:
        return self._key.get(self._operations)

    def wait(self, cursor: int, running: list[str], seconds: float = limits.POLL) -> protocol.News:
        fields = {"cursor": cursor, "running": running, "seconds": seconds}
        news = self._as_relay(
            self._polls, lambda key: self._polls.poll("POST", f"{self._path}/wait", fields, key)
        )
        return cast(protocol.News, news)

    def close(self) -> None:
        self._as_relay(self._operations, lambda key: self._operations.send("DELETE", self._path, None, key))

    def _post(self, path: str, fields: Object) -> Any:
        return self._as_relay(
            self._operations, lambda key: self._operations.send("POST", self._path + path, fields, key)
        )

    def _as_relay(self, channel: Channel, operation: Callable[[str], Any]) -> Any:
        """Run `operation`, first introducing this relay if the service does not know it."""
        try:
            return self._key.use(channel, operation)
        except UnknownRelay:
            key = self._key.get(channel)
            channel.send("PUT", self._path, self._server._asdict(), key)
            return operation(key)
