import click

from sayso.cli import common, selection
from sayso.config.environment import Environment
from sayso.core import lifecycle, limits
from sayso.notify import browser


@click.command()
@click.argument(
    "request_id",
    metavar="[ID]",
    required=False,
    shell_complete=selection.completing(*lifecycle.OPEN, selection.ALERTS),
)
@click.option("--print", "only_print", is_flag=True, help="Print the link, and open no browser.")
@click.pass_obj
def command(environment: Environment, request_id: str | None, only_print: bool) -> None:
    """Open the inbox in your browser, signed in. With an ID, open that request."""
    with common.as_decider(environment) as api:
        link = api.post("/sign-in-links", request=request_id)["url"]
    if not only_print and browser.show(link):
        common.tell("The inbox is opening in your browser. If it does not, run `sayso open --print`.")
    else:
        minutes = limits.SIGN_IN_LINK_LIFETIME // limits.MINUTE
        common.tell(f"This link signs you in once, within {minutes} minutes. Do not give it to an agent.")
        click.echo(link)
