"""Lists the requests that an unpause or an acceptance releases."""

import click

from sayso.cli import card
from sayso.core import display, lifecycle
from sayso.core.errors import Forbidden
from sayso.core.jsontext import Object

_EXCERPT_CHARS = 80


def request_line(row: Object) -> str:
    tool = row["tool"] if row["server"] == row["agent"] else f"{row['server']}.{row['tool']}"
    excerpt = display.shortened(display.json_text(row["excerpt"], indent=None), _EXCERPT_CHARS)
    call = card.safe(f"{row['agent']}: {tool}")
    if row["headline"] and row["status"] in lifecycle.UNCLAIMED:
        call += f"  {card.safe(display.shortened(row['headline'], _EXCERPT_CHARS))}"
    return f"{row['id']}  {card.since(row['created_at']):>6} ago  {call}  {card.dim(excerpt)}"


def show(trial: Object, action: str) -> None:
    """Raises if the service would refuse, so that nobody is asked in vain."""
    if trial["obstacle"]:
        raise Forbidden(trial["obstacle"])
    if trial["requests"]:
        click.echo(f"{action} releases {card.count(len(trial['requests']), 'request')}:")
        click.echo("\n".join(f"  {request_line(row)}" for row in trial["requests"]))


def report(trial: Object, answer: Object) -> None:
    """Where nobody was asked, more can have come since the list was made."""
    if late := [each for each in answer["released"] if each not in trial["releases"]]:
        click.echo(f"It also released what came in meanwhile: {', '.join(late)}")
