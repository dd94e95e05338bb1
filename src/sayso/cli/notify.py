import re

import click

from sayso.cli import common
from sayso.config.channels import ADDRESS
from sayso.config.environment import Environment
from sayso.core import display


@click.group()
def command() -> None:
    """Try the channels by which people hear of requests."""


@command.command()
@click.argument("channel", required=False)
@click.option(
    "--to", "address", metavar="ADDRESS", help="Where e-mail goes. By default, to your own address."
)
@common.json_option
@click.pass_obj
def test(environment: Environment, channel: str | None, address: str | None, as_json: bool) -> None:
    """Send a test notice by CHANNEL, or by every channel in config.yaml."""
    if address is not None and not re.fullmatch(ADDRESS, address):
        raise click.BadParameter("Write one address, such as ada@example.com.", param_hint="--to")
    with common.as_viewer(environment) as api:
        results = api.post("/notices/test", channel=channel, to=address)["channels"]
    if as_json:
        common.print_json(results)
    else:
        for result in results:
            outcome = f"failed. {result['failure']}" if result["failure"] else "sent."
            click.echo(display.visible_line(f"{result['channel']} ({result['type']}): {outcome}"))
    if any(result["failure"] for result in results):
        raise SystemExit(1)
