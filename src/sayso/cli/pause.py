import click

from sayso.cli import common
from sayso.config.environment import Environment


@click.command()
@click.pass_obj
def command(environment: Environment) -> None:
    """Let nothing but reads run, until `sayso unpause`.

    Approved calls wait too, and so do those that a rule or a grant allows. A call already sent runs on.
    """
    with common.as_viewer(environment) as api:
        api.post("/pause")
    click.echo("Paused. Only reads run until `sayso unpause`.")
