import os
import sys
from contextlib import suppress
from urllib.parse import urlsplit

import click

from sayso.cli import common
from sayso.client import local
from sayso.config.environment import Environment
from sayso.core.errors import SaysoError


def _origin(_context: click.Context, _option: click.Parameter, url: str | None) -> str | None:
    if url is None:
        return None
    try:
        parts = urlsplit(url.lower())
        if parts.scheme in ("http", "https") and parts.hostname and not parts.path.strip("/"):
            is_default_port = parts.port == {"http": 80, "https": 443}[parts.scheme]
            return f"{parts.scheme}://{parts.netloc.rpartition(':')[0] if is_default_port else parts.netloc}"
    except ValueError:
        pass
    raise click.BadParameter("give a scheme and a host with no path, such as https://sayso.example.com")


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", type=click.IntRange(0, 65535), help="[default: the last one used, else a free one]")
@click.option(
    "--public-url", callback=_origin, metavar="URL", help="Where others reach it. Needed beyond loopback."
)
@click.option("--on-demand", is_flag=True, hidden=True)
@click.pass_obj
def command(
    environment: Environment, host: str, port: int | None, public_url: str | None, on_demand: bool
) -> None:
    """Run the service in the foreground.

    On a laptop you need not: the first command that needs the service starts it.
    """
    from sayso.web.server import serve

    if not on_demand:
        serve(
            environment.home,
            host=host,
            port=port,
            public_url=public_url,
            on_ready=lambda url: common.tell(f"Sayso serves {environment.home.path} at {url}"),
        )
        return
    try:
        serve(environment.home, on_demand=True, on_ready=lambda _: _answer_starter(local.READY))
    except SaysoError as error:
        _answer_starter(str(error))
        sys.exit(1)


def _answer_starter(line: str) -> None:
    """The command that started this service reads one line, and may be gone by now."""
    with suppress(OSError):
        os.write(sys.stdout.fileno(), f"{line}\n".encode())
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
