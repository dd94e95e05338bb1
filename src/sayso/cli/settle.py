import click

from sayso.cli import card, common, selection
from sayso.config.environment import Environment


@click.command()
@click.argument("request_id", metavar="ID", shell_complete=selection.completing(selection.ALERTS))
@click.option("--ran/--not-run", default=None, help="What you found when you checked its effect.")
@click.pass_obj
def command(environment: Environment, request_id: str, ran: bool | None) -> None:
    """Say whether a call with an unknown outcome ran. Nothing is sent."""
    if ran is None:
        raise click.UsageError("Give --ran or --not-run.")
    with common.as_decider(environment) as api:
        request = api.decide(request_id, "settle", ran=ran)
    click.echo(
        f"Request {request['id']} is {card.status_text(request['status'])}. {card.safe(request['reason'])}"
    )
