"""Lists the requests that an unpause or an acceptance releases."""

import click

from sayso.cli import card
from sayso.core.display import counted
from sayso.core.errors import Forbidden
from sayso.core.jsontext import Object


def show(trial: Object, action: str) -> None:
    """Raises if the service would refuse, so that nobody is asked in vain."""
    if trial["obstacle"]:
        raise Forbidden(trial["obstacle"])
    if trial["requests"]:
        click.echo(f"{action} releases {counted(len(trial['requests']), 'request')}:")
        click.echo("\n".join(f"  {card.row_line(row)}" for row in trial["requests"]))


def report(trial: Object, answer: Object) -> None:
    """Where nobody was asked, more can have come since the list was made."""
    if late := [each for each in answer["released"] if each not in trial["releases"]]:
        click.echo(f"It also released what came in meanwhile: {', '.join(late)}")
