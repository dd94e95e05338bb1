import click

from sayso.cli import card, common
from sayso.config.environment import Environment


@click.command()
@click.argument("request_id", metavar="ID")
@click.option("--comment", help="Tell the agent why, or what to do instead.")
@click.pass_obj
def command(environment: Environment, request_id: str, comment: str | None) -> None:
    """Reject a request. Nothing runs."""
    with common.as_decider(environment) as api:
        request = api.decide(request_id, "reject", comment=comment)
    click.echo(card.after_decision(request))
