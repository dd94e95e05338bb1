"""Always allow, at a terminal: for `approve` and `watch`."""

from collections.abc import Iterator

import click

from sayso.cli import card
from sayso.client.person import PersonApi
from sayso.core.display import counted
from sayso.core.jsontext import Object

QUESTION = "Approve, and always allow this?"


def show(api: PersonApi, request_id: str, only_reads: bool) -> Object:
    offer = api.decide(request_id, "try-always", only_reads=only_reads)
    click.echo("\n".join(_lines(offer)))
    return offer


def confirm(api: PersonApi, request_id: str, offer: Object, **body: object) -> None:
    request = api.decide(request_id, "always", shown=offer["shown"], only_reads=offer["only_reads"], **body)
    click.echo(card.after_decision(request))
    if request["held"]:
        click.echo(f"The rule is not in the policy. {card.held_line(request['held'])}")
        return
    click.echo("The rule is in the policy." if offer["rule"] else "`sayso tools hold` takes this back.")


def _lines(offer: Object) -> Iterator[str]:
    yield f"\n{click.style(card.safe(offer['meaning']), bold=True)}\n"
    for line in offer["rule"].rstrip("\n").split("\n") if offer["rule"] else offer["reads"]:
        yield f"  {card.safe(line)}"
    past, waiting = offer["past"], offer["waiting"]
    if past["count"]:
        rejected = f", and {past['rejected']:,} of those were rejected" if past["rejected"] else ""
        yield f"\nIt would have passed {past['count']:,} of {counted(offer['judged'], 'recent request')}{rejected}:"
        yield from map(_example, past["examples"])
    else:
        yield "\nIt would have passed no recent request."
    if waiting["count"]:
        yield f"It covers {counted(waiting['count'], 'other waiting request')}, still yours to decide:"
        yield from map(_example, waiting["examples"])


def _example(request: Object) -> str:
    return f"  {request['id']}  {card.status_text(request['status'])}  {card.safe(request['excerpt'])}"
