import click

from sayso.cli import common, relaying
from sayso.config.environment import Environment
from sayso.core.call import checked_name


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("--url", metavar="URL", help="A remote server, in place of a command.")
@click.option(
    "--header",
    "headers",
    multiple=True,
    metavar="'NAME: VALUE'",
    help="A header for --url. In both, ${VARIABLE} is read from the environment.",
)
@click.option(
    "--name",
    callback=common.parsed_by(lambda name: checked_name(name, "a server")),
    metavar="NAME",
    help="The server's name. [default: from its command or URL]",
)
@common.agent_option
@common.wait_option(
    help="How long a held call stays open before it is answered 'pending'. "
    "[default: 50, or longer for a client known to allow it]",
)
@click.argument("server_command", nargs=-1, metavar="[-- COMMAND...]")
@click.pass_obj
def command(
    environment: Environment,
    url: str | None,
    headers: tuple[str, ...],
    name: str | None,
    agent: str,
    wait: float | None,
    server_command: tuple[str, ...],
) -> None:
    """Run an MCP server behind the gate.

    This is the command for your MCP client's configuration:

    \b
      sayso run -- npx -y @modelcontextprotocol/server-filesystem ~/notes
      sayso run --url https://mcp.example.com/mcp --header 'Authorization: Bearer ${TOKEN}'
    """
    if (url is None) == (not server_command):
        raise click.UsageError("Give either the server's command after `--`, or its --url.")
    if url is not None:
        relaying.run_remote(environment, url, list(headers), name, agent, wait)
    if headers:
        raise click.UsageError("--header goes with --url.")
    relaying.run(environment, list(server_command), name, agent, wait)
