import sys
from contextlib import suppress

import click

from sayso.cli import common
from sayso.client import local
from sayso.client.connection import Connection
from sayso.config.environment import Environment
from sayso.core.errors import SaysoError


@click.command()
@common.json_option
@click.pass_obj
def command(environment: Environment, as_json: bool) -> None:
    """Say whether the service runs, and where. Exits with 1 if it does not."""
    home = environment.home
    if environment.url:
        status = Connection(environment.url).send("GET", "/status", None, None)
    else:
        found = local.find(home)
        status = {**(found.status if found else {"url": None, "pid": None}), "home": str(home.path)}
    is_running = status["pid"] is not None
    if as_json:
        common.print_json({"running": is_running, **status})
    elif is_running:
        click.echo(f"Sayso {status['version']} runs at {status['url']} (process {status['pid']}).")
    else:
        click.echo("Sayso is not running. The first command that needs it starts it.")
    if not as_json and "home" in status:
        click.echo(f"Its home is {home.path}")
    if not as_json and status.get("database") == "postgresql":
        click.echo("Its store is on PostgreSQL.")
    if is_running and not as_json:
        with suppress(SaysoError), common.as_viewer(environment) as api:
            common.warn_of_controls(api)
    sys.exit(0 if is_running else 1)
