import click

from sayso.cli import relaying
from sayso.config.environment import Environment
from sayso.core import limits
from sayso.core.call import checked_name
from sayso.core.errors import InvalidInput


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
    default=relaying.DEFAULT_AGENT,
    show_default=True,
    metavar="NAME",
    help="The agent's name, where no SAYSO_AGENT_KEY gives it.",
)
@click.option(
    "--wait",
    type=click.FloatRange(0, limits.LONGEST_WAIT),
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
    relaying.run(environment, list(server_command), name, agent, wait)
