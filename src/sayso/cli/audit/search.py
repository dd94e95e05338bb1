import time
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, tzinfo

import click

from sayso.audit import listing
from sayso.cli import card, common
from sayso.client.person import PersonApi
from sayso.config.environment import Environment
from sayso.core import status_filters, times
from sayso.core.jsontext import Object

_PAGE = 1000

Found = Iterable[tuple[Object, listing.Call]]


@click.command()
@click.option("--request", metavar="ID", help="Only the entries of this request.")
@click.option("--agent", metavar="NAME", help="Only of this agent.")
@click.option(
    "--tool", metavar="NAME", help="Only of this tool, such as create_refund or payments.create_refund."
)
@click.option("--person", metavar="NAME", help="Only what this person did, or what was done to their access.")
@click.option(
    "--status",
    type=click.Choice(status_filters.OF_ENTRIES, case_sensitive=False),
    metavar="STATUS",
    help="Only of requests that now have this status, such as rejected. `approved` includes those that then "
    "ran, `unsent` is for those that have yet to, and `passed` is for reads.",
)
@click.option("--event", metavar="EVENT", help="Only this event, such as request.voted.")
@click.option(
    "--since", metavar="TIME", help="From a date or time, such as 2026-12-01, or an age, such as 24h."
)
@click.option("--until", metavar="TIME", help="Up to such a time. A date counts whole.")
@click.option(
    "--zone",
    "zone_name",
    metavar="ZONE",
    help="The zone of those times and of the text's: `local`, or a name such as Europe/Berlin. By default UTC.",
)
@click.option("--last", type=click.IntRange(1, _PAGE), metavar="N", help="Only the last N entries.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON Lines: one entry a line.")
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV with each entry's call, for a spreadsheet.")
@click.pass_obj
def log(
    environment: Environment,
    /,
    last: int | None,
    as_json: bool,
    as_csv: bool,
    zone_name: str | None,
    **search: str | None,
) -> None:
    """Print the log, oldest entry first."""
    if as_json and as_csv:
        raise click.UsageError("Choose one of --json and --csv.")
    zone = None if zone_name == "local" else times.zone_named(zone_name or "UTC")
    for name in ("since", "until"):
        if (text := search[name]) and (given := times.written(text)) and given.tzinfo is None:
            search[name] = times.iso(times.moment(text, time.time(), name == "until", zone))
            if zone_name is None:
                click.echo(f"--{name} {text} is taken as UTC. For your own zone, add --zone local.", err=True)
    with common.as_viewer(environment) as api:
        found = _find(api, search, last, None if as_json else "whole" if as_csv else "start")
        lines: Iterable[str | bytes]
        if as_json:
            lines = listing.as_json_lines(entry for entry, _ in found)
        else:
            lines = listing.as_csv(found) if as_csv else _as_text(found, zone)
        for line in lines:
            click.echo(line, nl=False)


def _find(api: PersonApi, search: Object, last: int | None, calls: str | None) -> Found:
    after, end = -1, float("inf")
    if last:  # With their calls, these may take several pages.
        if not (latest := api.get("/log", limit=last, **search)["entries"]):
            return
        after, end = latest[0]["index"] - 1, latest[-1]["index"]
    while after < end:
        page = api.get("/log", after=after, limit=last or _PAGE, calls=calls, **search)
        if not (entries := page["entries"]):
            return
        pairs: Found = zip(entries, page["calls"] if calls else [{}] * len(entries), strict=True)
        yield from (pair for pair in pairs if pair[0]["index"] <= end)
        after = entries[-1]["index"]


def _as_text(found: Found, zone: tzinfo | None) -> Iterator[str]:
    for entry, call in found:
        parts = [
            entry["actor"],
            entry.get("request"),
            listing.subject(entry),
            *listing.excerpts(call).values(),
        ]
        when = entry["time"]
        if zone is not UTC:
            when = datetime.fromisoformat(when).astimezone(zone).isoformat(timespec="milliseconds")
        what = card.safe("  ".join(filter(None, parts)))
        yield f"{entry['index']:>5}  {card.dim(when)}  {entry['event']:<17}  {what}\n"
