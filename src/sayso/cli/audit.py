from collections.abc import Iterator

import click

from sayso.cli import card, common
from sayso.client.person import PersonApi
from sayso.config.environment import Environment
from sayso.core import display
from sayso.core.jsontext import Object

_PAGE = 1000


@click.group()
def command() -> None:
    """Read the log of everything that happened."""


@command.command()
@click.option("--request", "request_id", metavar="ID", help="Only the entries of this request.")
@click.option("--last", type=click.IntRange(1, _PAGE), metavar="N", help="Only the last N entries.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON Lines: one entry a line.")
@click.pass_obj
def log(environment: Environment, request_id: str | None, last: int | None, as_json: bool) -> None:
    """Print the log, oldest entry first."""
    with common.as_viewer(environment) as api:
        entries = (
            api.get("/log", request=request_id, limit=last)["entries"] if last else _all(api, request_id)
        )
        for entry in entries:
            click.echo(display.json_text(entry, indent=None) if as_json else _line(entry))


def _all(api: PersonApi, request_id: str | None) -> Iterator[Object]:
    after = -1
    while page := api.get("/log", request=request_id, after=after, limit=_PAGE)["entries"]:
        yield from page
        after = page[-1]["index"]


def _line(entry: Object) -> str:
    subject = [
        entry.get("request"),
        "tool" in entry and f"{entry['server']}.{entry['tool']}",
        entry.get("principal"),
        "role" in entry and f"({entry['role']})",
        entry.get("attempt"),
        "grant" in entry and f"grant {entry['grant']}",
        entry.get("reason"),
    ]
    what = card.safe("  ".join(str(part) for part in subject if part))
    return f"{entry['index']:>5}  {card.dim(entry['time'])}  {entry['event']:<17}  {card.safe(entry['actor'])}  {what}"
