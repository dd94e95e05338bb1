import click

from sayso.cli import card, common
from sayso.config.environment import Environment


@click.command()
@click.argument("request_id", metavar="ID")
@click.option("--comment", help="A note for the agent and the log.")
@click.pass_obj
def command(environment: Environment, request_id: str, comment: str | None) -> None:
    """End a request that has not run, also one that you approved.

    For a running call, this gives up on the server's answer, so that the next approved call can start.
    """
    with common.as_decider(environment) as api:
        request = api.decide(request_id, "withdraw", comment=comment)
    click.echo(card.after_decision(request))
