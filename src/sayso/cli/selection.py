"""Naming requests on the command line: by id, by the start of one, or by the shell's completion."""

import sys
from collections.abc import Callable, Iterable
from contextlib import suppress

import click
from click.shell_completion import CompletionItem

from sayso.cli import card, common
from sayso.client import local
from sayso.client.person import PersonApi
from sayso.config.environment import Environment
from sayso.core import display
from sayso.core.errors import Conflict, Forbidden, InvalidInput, NotFound, SaysoError
from sayso.core.jsontext import Object

ALERTS = "alerts"
"""In place of a status."""
_ID_CHARS, _LEAST_CHARS = 10, 3

agent_option = click.option(
    "--agent", callback=common.name_of("an agent"), metavar="NAME", help="Only those of this agent."
)


def listed(api: PersonApi, *statuses: str) -> list[Object]:
    return [
        row
        for status in statuses
        for row in (api.get("/alerts", limit=1000)["requests"] if status == ALERTS else api.queue(status))
    ]


def whole_ids(api: PersonApi, typed: Iterable[str], *statuses: str) -> list[str]:
    """The start of an id must fit just one request with such a status. Otherwise nothing is done."""
    starts = [each.strip().lower() for each in typed]
    known = (
        [row["id"] for row in listed(api, *statuses)] if any(len(each) < _ID_CHARS for each in starts) else []
    )
    return list(dict.fromkeys(each if len(each) >= _ID_CHARS else _whole(each, known) for each in starts))


def _whole(start: str, known: list[str]) -> str:
    if len(start) < _LEAST_CHARS:
        raise InvalidInput(f"Give at least {_LEAST_CHARS} characters of an id. Nothing was done.")
    match [each for each in known if each.startswith(start)]:
        case [only]:
            return only
        case []:
            raise NotFound(
                f"There is no request {start!r} among those that `sayso pending` lists. Nothing was done."
            )
        case several:
            raise InvalidInput(
                f"{start!r} is the start of {', '.join(several[:10])}. Give more of it. Nothing was done."
            )


def for_each(request_ids: list[str], act: Callable[[str], str]) -> None:
    """A request that is refused does not keep the others waiting, but the exit code tells of it."""
    refused = 0
    for request_id in request_ids:
        try:
            click.echo(act(request_id))
        except (Conflict, Forbidden, NotFound) as error:
            common.tell(f"sayso: {card.safe(error)}")
            refused += 1
    if refused:
        sys.exit(1)


def completing(*statuses: str) -> Callable[[click.Context, click.Parameter, str], list[CompletionItem]]:
    def complete(_context: click.Context, _parameter: click.Parameter, start: str) -> list[CompletionItem]:
        with suppress(SaysoError):
            environment = Environment.take()
            if environment.url or local.find(environment.home):  # A key press must not start the service.
                with common.as_viewer(environment) as api:
                    return [_item(row) for row in listed(api, *statuses) if row["id"].startswith(start)]
        return []

    return complete


def _item(row: Object) -> CompletionItem:
    words = display.shortened(f"{row['agent']}: {row['headline'] or row['tool']}", 70)
    return CompletionItem(row["id"], help=display.visible_line(words))
