import re

import click

from sayso.cli import common
from sayso.config.environment import Environment
from sayso.core import display
from sayso.mcp.remote.address import expanded
from sayso.mcp.remote.login import Login
from sayso.notify import browser


@click.command()
@click.argument("url")
@click.option("--print", "only_print", is_flag=True, help="Print the page's address, and open no browser.")
@click.option("--scope", metavar="'A B'", default="", help="The scopes to ask for. [default: the server's]")
@click.option("--logout", is_flag=True, help="Revoke and delete the tokens.")
@click.pass_obj
def command(environment: Environment, url: str, only_print: bool, scope: str, logout: bool) -> None:
    """Log in to a remote MCP server with OAuth.

    `sayso run --url` and the gateway then use the tokens, and renew them.
    """
    if not re.fullmatch(r"[ !#-\[\]-~]*", scope):
        raise click.BadParameter("Write scopes in ASCII, with spaces between them.", param_hint="--scope")
    login = Login(expanded(url), environment.home)
    if logout:
        also = "" if login.log_out() else " The server did not revoke the tokens: end the access there too."
        common.tell(f"Logged out.{also}")
        return

    def show(page: str) -> bool:
        if not only_print and browser.exists() and browser.launch(page):
            common.tell("Go on in your browser. If it shows nothing, try --print.")
        else:
            common.tell(
                "Open this page. On another machine, it ends at an address on 127.0.0.1: curl that here."
            )
            click.echo(display.visible_line(page))
        return True

    login.log_in(show, scopes=tuple(scope.split()))
    common.tell("Logged in.")
