import click

from sayso.cli import common
from sayso.config.environment import Environment


@click.command()
@click.pass_obj
def command(environment: Environment) -> None:
    """Let approved writes run again."""
    with common.as_decider(environment) as api:
        api.post("/unpause")
    click.echo("Approved writes run again.")
