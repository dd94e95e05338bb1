"""A remote server, behind the same two pipes as a child process."""

from collections.abc import Callable

from sayso.config.home import Home
from sayso.core.jsontext import Object
from sayso.mcp import envelope
from sayso.mcp.in_process import InProcessServer
from sayso.mcp.remote.address import Address, checked_headers
from sayso.mcp.remote.calls import Call, Calls
from sayso.mcp.remote.endpoint import Endpoint
from sayso.mcp.remote.failures import Unsent
from sayso.mcp.remote.login import Login
from sayso.mcp.remote.transport import Transport


class RemoteServer(InProcessServer):
    """The caller expands any variables in `url` and `headers`. Nothing is sent before the first message."""

    def __init__(
        self,
        url: str,
        headers: dict[str, str],
        home: Home,
        login: Login | None = None,
        relocate: Callable[[], str] | None = None,
    ) -> None:
        """Without `login` it uses the home's stored tokens, and never opens a browser."""
        endpoint = Endpoint(
            Address.of(url), checked_headers(url, headers), login or Login(url, home), relocate
        )
        self._calls = Calls(lambda line: self._emit(endpoint.masked(line)))
        self._transport = Transport(endpoint, self._calls)
        super().__init__()

    def _take(self, message: Object, line: bytes) -> None:
        self._transport.send(Call(message, line))

    def _too_large(self, request_id: envelope.Id) -> Object:
        return Unsent("the request is too large", "Send less.").reply_to(request_id)

    @property
    def _is_busy(self) -> bool:
        return self._transport.is_busy

    def _close(self) -> None:
        self._transport.close()
