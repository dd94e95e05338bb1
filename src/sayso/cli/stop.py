import click

from sayso.cli import common
from sayso.client import local
from sayso.config.environment import Environment


@click.command()
@click.pass_obj
def command(environment: Environment) -> None:
    """Stop the service, by force if need be. Requests are kept, and a relay that still runs starts it again."""
    common.refuse_agents()
    if environment.url:
        with common.as_manager(environment) as api:
            api.post("/stop")
    elif not local.end(environment.home):
        common.tell("Sayso was not running.")
        return
    common.tell("Stopped.")
