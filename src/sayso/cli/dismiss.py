import click

from sayso.cli import common, selection
from sayso.config.environment import Environment


@click.command()
@click.argument("typed", metavar="ID...", nargs=-1, shell_complete=selection.completing(selection.ALERTS))
@click.option("--all", "dismisses_all", is_flag=True, help="Dismiss all that went wrong.")
@click.pass_obj
def command(environment: Environment, typed: tuple[str, ...], dismisses_all: bool) -> None:
    """Say that you have seen that requests went wrong, so that they are no longer listed."""
    if bool(typed) == dismisses_all:
        raise click.UsageError("Give the ids of requests, or --all.")
    with common.as_decider(environment) as api:

        def dismiss(request_id: str) -> str:
            api.decide(request_id, "dismiss")
            return f"Dismissed {request_id}."

        named = selection.whole_ids(api, typed, selection.ALERTS)
        selection.for_each(named or [row["id"] for row in selection.listed(api, selection.ALERTS)], dismiss)
