"""Starting a server of config.yaml, and knowing it again."""

from sayso.config import environment
from sayso.config.home import Home
from sayso.config.servers import Composio, Served
from sayso.config.yamlfile import expand
from sayso.core.call import GATEWAY, Server, digest_of
from sayso.database import address
from sayso.mcp import server_identity
from sayso.mcp.process import ServerEnd, ServerProcess
from sayso.mcp.remote import RemoteServer, composio


def identify(name: str, served: Served) -> Server:
    """The same on every node. No relay outside the service can have this fingerprint."""
    if served.composio:
        server = _account(served.composio).identity(name)
        return server._replace(fingerprint=GATEWAY + server.fingerprint)
    if served.database:
        server = address.parse(expand(served.database)).identity(name)
        return server._replace(fingerprint=GATEWAY + server.fingerprint)
    if served.command:
        label = server_identity.identify(served.command, served.cwd or "the gateway", name).label
    else:
        label = server_identity.identify_remote(served.url or "", name).label
    place = [expand(word) for word in (*(served.command or ()), served.cwd or "", served.url or "")]
    return Server(name, GATEWAY + digest_of(place), label)


def start(served: Served, home: Home) -> ServerEnd:
    if served.composio:
        return _account(served.composio).connect(home)
    if served.database:
        from sayso.database.server import DatabaseServer  # The SQL parser is slow to import.

        address.check_is_not_the_store(place := address.parse(expand(served.database)), home)
        return DatabaseServer(place)
    if served.command:
        variables = {**environment.basics(), **{name: expand(value) for name, value in served.env.items()}}
        return ServerProcess(
            list(map(expand, served.command)), variables, directory=served.cwd and expand(served.cwd)
        )
    return RemoteServer(
        expand(served.url or ""), {name: expand(value) for name, value in served.headers.items()}, home
    )


def _account(given: Composio) -> composio.Account:
    return composio.Account(expand(given.url or composio.BASE_URL), expand(given.key), expand(given.user))
