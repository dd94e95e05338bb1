import click

from sayso.cli import common, releases
from sayso.config.environment import Environment
from sayso.core.display import counted


@click.command()
@click.option("--yes", is_flag=True, help="Do not ask before it releases the calls that wait.")
@click.pass_obj
def command(environment: Environment, yes: bool) -> None:
    """Let approved writes run again. Those that the pause has held back are listed first."""
    with common.as_decider(environment) as api:
        pause = api.get("/pause")
        if not pause["paused_by"]:
            click.echo("Writes are not paused.")
            return
        releases.show(pause, "Unpausing")
        asks = common.has_terminal() and not yes
        if asks and pause["releases"]:
            click.confirm(f"Release {counted(len(pause['releases']), 'request')}?", abort=True, err=True)
        answer = api.post("/unpause", releases=pause["releases"] if asks else None)
    click.echo("Approved writes run again.")
    releases.report(pause, answer)
