import click

from sayso.cli import card, common, selection
from sayso.config.environment import Environment
from sayso.core import lifecycle


@click.command()
@click.argument("typed", metavar="ID...", nargs=-1, shell_complete=selection.completing(*lifecycle.OPEN))
@click.option("--left", is_flag=True, help="Withdraw every pending call with no vote and no waiting agent.")
@selection.agent_option
@click.option("--comment", help="A note for the agent and the log.")
@click.pass_obj
def command(
    environment: Environment, typed: tuple[str, ...], left: bool, agent: str | None, comment: str | None
) -> None:
    """End requests that have not run, also ones that you approved.

    For a running call, this gives up on the server's answer, so that the next approved call can start.
    """
    if bool(typed) == left or (agent and typed):
        raise click.UsageError("Give the ids of requests, or --left, which --agent can narrow.")
    with common.as_decider(environment) as api:
        chosen = selection.whole_ids(api, typed, *lifecycle.OPEN) or [
            row["id"] for row in api.queue(agent=agent, left="true")
        ]
        if not chosen:
            common.tell("Every pending call has a vote or a waiting agent.")
        selection.for_each(
            chosen,
            lambda each: card.after_decision(api.decide(each, "withdraw", comment=comment, if_left=left)),
        )
