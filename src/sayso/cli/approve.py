import click

from sayso.cli import card, common, editing
from sayso.config.environment import Environment
from sayso.core import limits, times
from sayso.core.errors import Conflict
from sayso.core.jsontext import Object


def _seconds(text: str) -> int:
    return max(1, round(times.duration(text, limits.LONGEST_LIFETIME)))


def _folders(_context: click.Context, _option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    if not all(name and folder for name, _, folder in (pair.partition("=") for pair in pairs)):
        raise click.BadParameter("write ARGUMENT=FOLDER, such as path=/home/me/project")
    return dict(pair.split("=", 1) for pair in pairs)


@click.command()
@click.argument("request_id", metavar="ID")
@click.option(
    "--arguments",
    callback=common.parsed_by(editing.parse_arguments),
    metavar="JSON",
    help="Run the call with these arguments, all of them, in place of the agent's.",
)
@click.option(
    "--strike",
    multiple=True,
    type=click.IntRange(1),
    metavar="N",
    help="Leave out call N of a meta-tool's batch, as `show` numbers them.",
)
@click.option("--comment", help="A note for the agent and the log.")
@click.option("--digest", help="Approve only if the request still has this digest, from `show --json`.")
@click.option(
    "--for",
    "seconds",
    callback=common.parsed_by(_seconds),
    metavar="TIME",
    help="Also allow this agent's calls of this tool for so long, such as 30m. [with --uses alone: 1h]",
)
@click.option("--uses", type=click.IntRange(1), metavar="N", help="Also allow up to N more such calls.")
@click.option(
    "--same", multiple=True, metavar="ARGUMENT", help="Only calls in which this argument is as here."
)
@click.option(
    "--under",
    multiple=True,
    callback=_folders,
    metavar="ARGUMENT=FOLDER",
    help="Only calls whose path is under FOLDER.",
)
@click.pass_obj
def command(
    environment: Environment,
    request_id: str,
    arguments: Object | None,
    strike: tuple[int, ...],
    comment: str | None,
    digest: str | None,
    seconds: int | None,
    uses: int | None,
    same: tuple[str, ...],
    under: dict[str, str],
) -> None:
    """Approve a request, as it is or edited, and optionally more calls like it."""
    grant = None
    if seconds or uses:
        grant = {"seconds": seconds or limits.GRANT_LIFETIME, "uses": uses, "same": same, "under": under}
    elif same or under:
        raise click.UsageError("--same and --under bound a grant, so they need --for or --uses.")
    if strike and arguments is not None:
        raise click.UsageError("--arguments gives all the calls, so leave out there what you would --strike.")
    with common.as_decider(environment) as api:
        if strike:
            shown = api.show(request_id)
            if shown["edited_by"] and shown["status"] == "pending" and not digest:
                raise Conflict(
                    f"{shown['edited_by']} has edited request {shown['id']}, so its calls may have new numbers. "
                    f"Look at it again, and add --digest {shown['digest']}"
                )
            arguments, struck = editing.without_calls(shown, shown["arguments"], set(strike))
            digest = digest or shown["digest"]
        request = api.decide(
            request_id, "approve", arguments=arguments, comment=comment, digest=digest, grant=grant
        )
        if strike:
            click.echo(f"Struck {card.safe(struck)}.")
        click.echo(card.after_decision(request))
        for given in api.get("/grants")["grants"] if grant else ():
            if given["id"] == request["new_grant"]:
                click.echo(f"Granted: {card.grant_line(given)}")
