"""The work of `sayso run`, kept apart from click, whose import alone is a third of a relay's start."""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from sayso.config import relay_startup
from sayso.config.environment import Environment
from sayso.core import limits
from sayso.core.call import DEFAULT_AGENT, Server, is_name
from sayso.core.errors import InvalidInput
from sayso.core.protocol import Gate
from sayso.mcp.process import ServerEnd, ServerProcess


def run_if_plain(words: list[str]) -> None:
    """Run `[--OPTION VALUE]... -- COMMAND...`. Anything else, and every mistake, is left to click."""
    if "--" not in words[:-1] or (end := words.index("--")) % 2:
        return
    options = dict(zip(words[:end:2], words[1:end:2], strict=True))
    name, wait, secrets, path = (
        options.pop(flag, None) for flag in ("--name", "--wait", "--secrets", "--path")
    )
    agent = options.pop("--agent", DEFAULT_AGENT)
    has_plain_wait = wait is None or (wait.isdecimal() and len(wait) < 9 and int(wait) <= limits.LONGEST_WAIT)
    if not options and has_plain_wait and is_name(agent) and (name is None or is_name(name)):
        environment, command, variables = with_secrets(Environment.take(), words[end + 1 :], secrets, path)
        run(environment, command, variables, name, agent, None if wait is None else int(wait))


def with_secrets(
    environment: Environment, command: list[str], secrets: str | None, path: str | None
) -> tuple[Environment, list[str], dict[str, str]]:
    """The server's command and variables, with what `--secrets` and `--path` name."""
    stored: dict[str, str] = {}
    if secrets is not None:
        from sayso.config import secret_store

        command, stored = secret_store.filled(command, secret_store.load(environment.home, secrets))
        if key := stored.get("SAYSO_AGENT_KEY"):
            os.environ["SAYSO_AGENT_KEY"] = key
            environment = environment._replace(
                agent_key=Environment.take().agent_key or environment.agent_key
            )
    variables = relay_startup.servers_variables(stored)
    if path:
        variables["PATH"] = os.pathsep.join([variables.get("PATH") or os.defpath, path])
    return environment, command, variables


def run(
    environment: Environment,
    command: list[str],
    variables: dict[str, str],
    name: str | None,
    agent: str,
    wait: float | None,
) -> NoReturn:
    prepare(environment)
    # The server starts first, and everything else is imported while it does.
    server = ServerProcess(command, variables)

    def identity() -> Server:
        from sayso.mcp.server_identity import identify

        return identify(command, str(Path.cwd()), name)

    relay(environment, server, identity, agent, wait, command)


def run_remote(
    environment: Environment,
    url: str,
    headers: list[str],
    variables: dict[str, str],
    name: str | None,
    agent: str,
    wait: float | None,
) -> NoReturn:
    from sayso.mcp.remote import address
    from sayso.mcp.remote.endpoint import Target
    from sayso.mcp.remote.login import Login
    from sayso.mcp.remote.server import RemoteServer
    from sayso.mcp.server_identity import identify_remote
    from sayso.notify import browser

    prepare(environment)
    relay_startup.adopt_for_remote(variables)
    full_url = address.expanded(url, variables)
    login = Login(full_url, environment.home, browser.launch if browser.exists() else None, written=url)
    server = RemoteServer(Target(full_url, address.headers_of(headers, variables), login))
    relay(environment, server, lambda: identify_remote(full_url, name, written=url), agent, wait)


def prepare(environment: Environment) -> None:
    if environment.url and not environment.agent_key:
        raise InvalidInput("SAYSO_URL is set, so the relay needs the agent's key in SAYSO_AGENT_KEY.")
    if not environment.url:
        environment.home.prepare()


def relay(
    environment: Environment,
    server: ServerEnd,
    identity: Callable[[], Server],
    agent: str,
    wait: float | None,
    command: list[str] | None = None,
) -> NoReturn:
    """With `command`, the server is a process on this machine."""
    from sayso.entrances.stdio.streams import StdioRelay

    def connect() -> Gate:
        from sayso.client.agent import HttpGate
        from sayso.entrances.stdio.file_gate import FileGate

        gate = HttpGate(environment, agent, identity())
        return FileGate(gate, environment.home, command) if command else gate

    code = StdioRelay(server, connect, wait).run()
    sys.stderr.flush()
    os._exit(code)  # Threads still block on pipes that only the other side can close.
