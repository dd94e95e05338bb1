import click

from sayso.cli import card, common
from sayso.config.environment import Environment
from sayso.core import display


@click.command()
@common.json_option
@click.pass_obj
def command(environment: Environment, as_json: bool) -> None:
    """List the requests that wait for a decision, oldest first."""
    with common.as_viewer(environment) as api:
        common.warn_of_controls(api)
        requests = list(api.requests("pending"))
    if as_json:
        common.print_json(requests)
        return
    for request in requests:
        call = card.safe(f"{request['agent']}: {request['server']}.{request['tool']}")
        shown = request["brief"]["summary"] if request["brief"] else request["arguments"]
        arguments = display.shortened(display.json_text(shown, indent=None), 60)
        click.echo(
            f"{request['id']}  {card.since(request['created_at']):>6} ago  {call}  {card.dim(arguments)}"
        )
    common.tell(
        "`sayso show ID` shows all of one; `sayso watch` decides them." if requests else "Nothing is pending."
    )
