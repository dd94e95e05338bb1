import click

from sayso.cli import common
from sayso.config.environment import Environment
from sayso.core import limits
from sayso.entrances.hooks import CLIENTS


@click.command()
@click.argument("client", type=click.Choice(CLIENTS))
@click.option(
    "--agent",
    callback=common.name_of("an agent"),
    metavar="NAME",
    help="The agent's name, where no SAYSO_AGENT_KEY gives it. [default: the client's]",
)
@common.wait_option(
    default=limits.DEFAULT_WAIT,
    show_default=True,
    help=f"How long a call waits. Give the client a timeout that is over {limits.HOOK_GRACE} seconds longer.",
)
@click.option(
    "--workspace", is_flag=True, help="Hold commands to the sandbox, as `import --workspace` set it up."
)
@click.pass_obj
def command(environment: Environment, client: str, agent: str | None, wait: float, workspace: bool) -> None:
    """Gate a coding agent's own shell and file tools.

    The client runs this before and after each tool call, with the call on standard input.
    """
    from sayso.entrances.hooks import main

    main.run(client, agent or client, wait, workspace, environment)
