"""`Gate` over HTTP, with an agent's key."""

import os
from collections.abc import Callable

from sayso.client import local
from sayso.client.channel import Channel
from sayso.config.environment import Environment
from sayso.core.call import Server
from sayso.core.errors import Revoked, Unauthenticated, UnknownRelay
from sayso.core.hints import TYPE_CHECKING, Any, cast
from sayso.core.operation import Answer, OpenRelay, Operation

if TYPE_CHECKING:
    from sayso.core.protocol import ServerFields


class AgentKey:
    """SAYSO_AGENT_KEY, or on a laptop the agent's key in the home, made on first use."""

    def __init__(self, environment: Environment, agent: str) -> None:
        if environment.url and not environment.agent_key:
            raise Unauthenticated("SAYSO_URL is set, so the agent needs its key in SAYSO_AGENT_KEY.")
        self._home = environment.home
        self._agent = agent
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
        return self._home.agent_key(self._agent)

    def _make(self, channel: Channel, instead_of: str | None) -> str:
        from sayso.core import roles

        connection = channel.connect()
        with local.starting(self._home):
            if (stored := self._stored()) and stored != instead_of:
                return stored
            with self._home.issue_pass(roles.HOME) as secret:
                wanted = {"name": self._agent, "role": "agent", "for_a_relay": True}
                made = connection.send("POST", "/tokens", wanted, secret)
            self._home.write(self._home.agent_key_file(self._agent), made["token"])
            return str(made["token"])


def _random_id() -> str:
    """In the form of a UUID. That module alone would add a twentieth to a hook's time."""
    digits = os.urandom(16).hex()
    return "-".join((digits[:8], digits[8:12], digits[12:16], digits[16:20], digits[20:]))


class HttpGate:
    def __init__(self, environment: Environment, agent: str, server: Server) -> None:
        self.server = cast("ServerFields", server._asdict())
        self._id = _random_id()
        self._opening = OpenRelay(server=self.server)
        self._key = AgentKey(environment, agent)
        self._operations = Channel(environment)
        self._polls = Channel(environment)

    def key(self) -> str:
        return self._key.get(self._operations)

    def send(self, operation: Operation[Answer]) -> Answer:
        channel = self._polls if operation.is_poll else self._operations
        try:
            response = self._exchange(channel, operation)
        except UnknownRelay:
            self._exchange(channel, self._opening)
            response = self._exchange(channel, operation)
        if operation.ends_a_listing():
            self._opening.has_listed = True
        return cast(Answer, response[operation.answer_key] if operation.answer_key else response)

    def _exchange(self, channel: Channel, operation: Operation[Any]) -> Any:
        send = channel.poll if channel is self._polls else channel.send
        path = operation.path.format(relay=self._id)
        return self._key.use(channel, lambda key: send(operation.method, path, operation.body(), key))
