import click

from sayso.cli import card, common, selection
from sayso.config.environment import Environment


@click.command()
@click.argument("typed", metavar="ID...", nargs=-1, shell_complete=selection.completing("pending"))
@click.option("--all", "rejects_all", is_flag=True, help="Reject every request that is pending now.")
@selection.agent_option
@click.option("--comment", help="Tell the agent why, or what to do instead.")
@click.pass_obj
def command(
    environment: Environment,
    typed: tuple[str, ...],
    rejects_all: bool,
    agent: str | None,
    comment: str | None,
) -> None:
    """Reject requests. Nothing runs. The start of an id is enough."""
    if bool(typed) == rejects_all or (agent and typed):
        raise click.UsageError("Give the ids of requests, or --all, which --agent can narrow.")
    with common.as_decider(environment) as api:
        chosen = selection.whole_ids(api, typed, "pending") or [row["id"] for row in api.queue(agent=agent)]
        if not chosen:
            common.tell(f"Nothing{f' of {agent}' * bool(agent)} is pending.")
        selection.for_each(
            chosen, lambda each: card.after_decision(api.decide(each, "reject", comment=comment))
        )
