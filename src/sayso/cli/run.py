import click

from sayso.cli import common, relaying
from sayso.config.environment import Environment
from sayso.core.call import checked_name


@click.command(context_settings={"allow_interspersed_args": False})
@click.option(
    "--name",
    callback=common.parsed_by(lambda name: checked_name(name, "a server")),
    metavar="NAME",
    help="The server's name. [default: from its command]",
)
@common.agent_option
@common.wait_option(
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
