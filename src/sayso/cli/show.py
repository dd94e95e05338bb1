import click

from sayso.cli import card, common, selection
from sayso.config.environment import Environment
from sayso.core import lifecycle


@click.command()
@click.argument(
    "request_id", metavar="ID", shell_complete=selection.completing(*lifecycle.OPEN, selection.ALERTS)
)
@common.json_option
@click.pass_obj
def command(environment: Environment, request_id: str, as_json: bool) -> None:
    """Show all of one request, and its result if it ran."""
    with common.as_viewer(environment) as api:
        request = api.show(*selection.whole_ids(api, [request_id], *lifecycle.OPEN, selection.ALERTS))
    if as_json:
        common.print_json(request)
    else:
        click.echo(card.render(request))
