import logging
import os
import sys
from contextlib import suppress

import click

from sayso.cli import common
from sayso.client import local
from sayso.config.addresses import checked_public_url
from sayso.config.environment import Environment
from sayso.core import limits
from sayso.core.errors import SaysoError


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    help="The port to listen on.  [default: the last one used, else a free one]",
)
@click.option(
    "--public-url",
    callback=common.parsed_by(checked_public_url),
    metavar="URL",
    help="Where others reach it. Needed beyond loopback.",
)
@click.option(
    "--log-format",
    type=click.Choice(["text", "json"]),
    default="text",
    show_default=True,
    help="JSON also has a line for each HTTP request.",
)
@click.option(
    "--workers",
    type=click.IntRange(1, limits.WORKERS),
    default=1,
    show_default=True,
    help="Processes that share the port. More than one needs PostgreSQL.",
)
@click.option("--on-demand", is_flag=True, hidden=True)
@click.pass_obj
def command(
    environment: Environment,
    host: str,
    port: int | None,
    public_url: str | None,
    log_format: str,
    workers: int,
    on_demand: bool,
) -> None:
    """Run the service in the foreground.

    On a laptop you need not: the first command that needs the service starts it.
    """
    with common.importing():
        from sayso.server import logs, supervisor
        from sayso.server.node import serve

    if log_format == "json":
        logs.write_json()
    log = logging.getLogger("sayso")
    tell = log.info if log_format == "json" else common.tell

    def on_ready(url: str) -> None:
        if on_demand:
            _answer_starter(local.READY)
        else:
            tell(f"Sayso serves {environment.home.path} at {url}")

    try:
        if workers > 1:
            supervisor.serve(
                environment.home, workers, host, port, public_url, log_format == "json", on_ready
            )
        else:
            serve(
                environment.home,
                host=host,
                port=port,
                public_url=public_url,
                on_demand=on_demand,
                on_ready=on_ready,
            )
    except SaysoError as error:
        if on_demand:
            _answer_starter(str(error))
        elif log_format == "json":
            log.error("%s", error)
        else:
            raise
        sys.exit(1)


def _answer_starter(line: str) -> None:
    """The command that started this service reads one line, and may be gone by now."""
    with suppress(OSError):
        os.write(sys.stdout.fileno(), f"{line}\n".encode())
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
