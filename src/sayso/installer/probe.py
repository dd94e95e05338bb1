"""Starts a server as its client would, and lists its tools. It calls none."""

import tempfile
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from sayso.check.peer import Launch, Lost, Peer
from sayso.config import secret_store
from sayso.config.home import Home
from sayso.core.errors import SaysoError
from sayso.installer import entry_env, secrets
from sayso.installer.client import Client
from sayso.installer.survey import Relayed, Server, is_relayed


class NotTried(Exception):
    """Only the client has what the server needs."""


class Start(NamedTuple):
    command: list[str]
    environment: dict[str, str]
    directory: str


def as_the_client_would(client: Client, server: Server) -> Start:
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
    return Start(
        list(map(expanded, client.command_of(entry))), client.inherited(entry) | given, str(directory)
    )


def count_tools(client: Client, server: Server, timeout: float) -> int:
    """Raises `NotTried`, or `Lost` with no secret in its message."""
    start = as_the_client_would(client, server)
    with tempfile.TemporaryDirectory(prefix="sayso-") as folder:
        launch = Launch(start.command, start.environment, Path(folder, "errors"), timeout, start.directory)
        try:
            with closing(Peer(launch, can_elicit=False)) as peer:
                peer.greet()
                return sum(not tool["name"].startswith("sayso_") for tool in peer.tools())
        except (Lost, SaysoError, ValueError) as error:
            private = {
                name: start.environment[name]
                for name in (*(server.entry.get("env") or ()), *server.entry.get("env_vars", ()))
                if isinstance(name, str) and name in start.environment and name != "SAYSO_HOME"
            }
            if is_relayed(server.entry) and (store := Relayed.of(server.entry).option("--secrets")):
                with suppress(SaysoError):
                    private |= secret_store.load(Home.at(start.environment.get("SAYSO_HOME")), store)
            raise Lost(secrets.without_values(str(error), start.command, private)) from None
