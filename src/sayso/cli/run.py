import os
import sys
from pathlib import Path

import click

from sayso.config.environment import Environment
from sayso.core.call import checked_name
from sayso.core.errors import InvalidInput
from sayso.core.gate import Gate
from sayso.proxy.upstream import ServerProcess


def _name(_context: click.Context, option: click.Parameter, name: str | None) -> str | None:
    try:
        return (
            None if name is None else checked_name(name, "an agent" if option.name == "agent" else "a server")
        )
    except InvalidInput as error:
        raise click.BadParameter(str(error)) from None


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("--name", callback=_name, metavar="NAME", help="The server's name. [default: from its command]")
@click.option(
    "--agent",
    callback=_name,
    default="agent",
    show_default=True,
    metavar="NAME",
    help="The agent's name, where no SAYSO_AGENT_KEY gives it.",
)
@click.option(
    "--wait",
    type=click.FloatRange(0, 7 * 86400),
    metavar="SECONDS",
    help="How long a held call stays open before it is answered 'pending'. "
    "[default: 50, or longer for a client known to allow it]",
)
@click.argument("server_command", nargs=-1, required=True, metavar="-- COMMAND...")
@click.pass_obj
def command(
    environment: Environment,
    name: str | None,
    agent: str,
    wait: float | None,
    server_command: tuple[str, ...],
) -> None:
    """Run a stdio MCP server behind the gate.

    This is the command for your MCP client's configuration:

    \b
      sayso run -- npx -y @modelcontextprotocol/server-filesystem ~/notes
    """
    if environment.url and not environment.agent_key:
        raise InvalidInput("SAYSO_URL is set, so the relay needs the agent's key in SAYSO_AGENT_KEY.")
    if not environment.url:
        environment.home.prepare()
    # The server starts first, and everything else is imported while it does.
    server = ServerProcess(list(server_command))

    from sayso.proxy.stdio import StdioRelay

    def connect() -> Gate:
        from sayso.client.agent import HttpGate
        from sayso.proxy.naming import identify

        return HttpGate(environment, agent, identify(list(server_command), str(Path.cwd()), name))

    code = StdioRelay(server, connect, wait).run()
    sys.stderr.flush()
    os._exit(code)  # Threads still block on pipes that only the other side can close.
