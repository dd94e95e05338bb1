"""Starts a server as its client would, and lists its tools. It calls none."""

from contextlib import closing, suppress

from sayso.config import secret_store
from sayso.config.home import Home
from sayso.core.errors import SaysoError
from sayso.installer import entry_env, secrets
from sayso.installer.client import Client
from sayso.installer.survey import Relayed, Server, is_relayed
from sayso.mcp.client import Launch, McpClient, ServerLost


class NotTried(Exception):
    """Only the client has what the server needs."""


def _launch_of(client: Client, server: Server, timeout: float) -> Launch:
    scope, _, entry = server
    if not entry.get("command"):
        raise NotTried("the client connects to it by itself")
    if entry.get("envFile"):
        raise NotTried("the client reads its variables from a file")

    def expanded(value: object) -> str:
        try:
            return entry_env.expanded(client, server, str(value))
        except KeyError as error:
            raise NotTried(f"{error.args[0]} has no value here") from None

    given = {name: expanded(value) for name, value in (entry.get("env") or {}).items() if value is not None}
    directory = (scope.project or client.machine.folder) / expanded(entry.get("cwd") or ".")
    if not directory.is_dir():
        raise NotTried(f"there is no folder {directory}")
    return Launch(
        list(map(expanded, client.command_of(entry))),
        client.inherited(entry) | given,
        timeout,
        str(directory),
    )


def count_tools(client: Client, server: Server, timeout: float) -> int:
    """Raises `NotTried`, or `ServerLost` with no secret in its message."""
    launch = _launch_of(client, server, timeout)
    try:
        with closing(McpClient(launch, can_elicit=False)) as connected:
            connected.initialize()
            return sum(not tool["name"].startswith("sayso_") for tool in connected.list_tools())
    except (ServerLost, SaysoError, ValueError) as error:
        private = {
            name: launch.environment[name]
            for name in (*(server.entry.get("env") or ()), *server.entry.get("env_vars", ()))
            if isinstance(name, str) and name in launch.environment and name != "SAYSO_HOME"
        }
        if is_relayed(server.entry) and (store := Relayed.of(server.entry).option("--secrets")):
            with suppress(SaysoError):
                private |= secret_store.load(Home.at(launch.environment.get("SAYSO_HOME")), store)
        raise ServerLost(secrets.without_values(str(error), launch.command, private)) from None
