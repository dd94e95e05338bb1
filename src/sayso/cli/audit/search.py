from collections.abc import Iterable, Iterator

import click

from sayso.audit import listing
from sayso.cli import card, common
from sayso.client.person import PersonApi
from sayso.config.environment import Environment
from sayso.core.jsontext import Object
from sayso.core.lifecycle import Status

_PAGE = 1000


@click.command()
@click.option("--request", metavar="ID", help="Only the entries of this request.")
@click.option("--agent", metavar="NAME", help="Only of this agent.")
@click.option("--tool", metavar="NAME", help="Only of this tool.")
@click.option("--person", metavar="NAME", help="Only what this person did, or what was done to their access.")
@click.option(
    "--status",
    type=click.Choice(["passed", *map(str, Status)], case_sensitive=False),
    metavar="STATUS",
    help="Only of requests that now have this status, such as rejected; or `passed`, for reads.",
)
@click.option("--event", metavar="EVENT", help="Only this event, such as request.voted.")
@click.option(
    "--since", metavar="TIME", help="From a date or time in UTC, such as 2026-12-01, or an age, such as 24h."
)
@click.option("--until", metavar="TIME", help="Up to such a time. A date counts whole.")
@click.option("--last", type=click.IntRange(1, _PAGE), metavar="N", help="Only the last N entries.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON Lines: one entry a line.")
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV, for a spreadsheet.")
@click.pass_obj
def log(
    environment: Environment, /, last: int | None, as_json: bool, as_csv: bool, **search: str | None
) -> None:
    """Print the log, oldest entry first."""
    if as_json and as_csv:
        raise click.UsageError("Choose one of --json and --csv.")
    with common.as_viewer(environment) as api:
        entries = api.get("/log", limit=last, **search)["entries"] if last else _all(api, search)
        for line in (listing.as_json_lines if as_json else listing.as_csv if as_csv else _as_text)(entries):
            click.echo(line, nl=False)


def _all(api: PersonApi, search: Object) -> Iterator[Object]:
    after = -1
    while page := api.get("/log", after=after, limit=_PAGE, **search)["entries"]:
        yield from page
        after = page[-1]["index"]


def _as_text(entries: Iterable[Object]) -> Iterator[str]:
    for entry in entries:
        what = card.safe(
            "  ".join(filter(None, [entry["actor"], entry.get("request"), listing.subject(entry)]))
        )
        yield f"{entry['index']:>5}  {card.dim(entry['time'])}  {entry['event']:<17}  {what}\n"
