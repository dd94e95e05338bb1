import click

from sayso.cli import always, card, common, editor, grants, selection
from sayso.config.environment import Environment
from sayso.core import limits
from sayso.core.display import counted
from sayso.core.errors import Conflict
from sayso.core.jsontext import Object


def _folders(_context: click.Context, _option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    if not all(name and folder for name, _, folder in (pair.partition("=") for pair in pairs)):
        raise click.BadParameter("write ARGUMENT=FOLDER, such as path=/home/me/project")
    return dict(pair.split("=", 1) for pair in pairs)


@click.command()
@click.argument("request_id", metavar="ID", shell_complete=selection.completing("pending"))
@click.option(
    "--arguments",
    callback=common.parsed_by(editor.parse_arguments),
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
    callback=common.duration(limits.LONGEST_LIFETIME),
    metavar="TIME",
    help="Also allow this agent to make this call for so long, such as 30m. [with --uses alone: 1h]",
)
@click.option("--uses", type=click.IntRange(1), metavar="N", help="Also allow up to N more such calls.")
@click.option(
    "--any",
    "free",
    multiple=True,
    metavar="ARGUMENT",
    help="Let this argument have any value, also if this call leaves it out.",
)
@click.option(
    "--same",
    multiple=True,
    metavar="ARGUMENT",
    help="Keep this argument as here. With no --any, the call's others may then differ.",
)
@click.option(
    "--under",
    multiple=True,
    callback=_folders,
    metavar="ARGUMENT=FOLDER",
    help="Keep this path under FOLDER. With no --any, the call's other arguments may then differ.",
)
@click.option("--any-arguments", is_flag=True, help="Allow any arguments at all, but for --same and --under.")
@click.option("--always", "adds_rule", is_flag=True, help="Also add a rule for such calls to the policy.")
@click.option("--only-reads", is_flag=True, help="Also let this tool, which has no hint, pass as a read.")
@click.option(
    "--yes",
    is_flag=True,
    help="Do not ask before --always or --only-reads, or before a grant approves other pending requests.",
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
    free: tuple[str, ...],
    same: tuple[str, ...],
    under: dict[str, str],
    any_arguments: bool,
    adds_rule: bool,
    only_reads: bool,
    yes: bool,
) -> None:
    """Approve a request, as it is or edited, and optionally more calls like it."""
    widening = {"same": same, "under": under, "any": free, "any_arguments": any_arguments}
    grant = None
    if seconds or uses:
        grant = {"seconds": seconds or limits.GRANT_LIFETIME, "uses": uses, **widening}
    elif any(widening.values()):
        raise click.UsageError("--any, --same and --under shape a grant, so they need --for or --uses.")
    if strike and arguments is not None:
        raise click.UsageError("--arguments gives all the calls, so leave out there what you would --strike.")
    if adds_rule + only_reads + bool(grant or strike or arguments is not None) > 1:
        raise click.UsageError(
            "--always and --only-reads go with no grant, no edit, and not with each other."
        )
    with common.as_decider(environment) as api:
        if adds_rule or only_reads:
            offer = always.show(api, request_id, only_reads)
            if not yes and common.has_terminal():
                click.confirm(always.QUESTION, abort=True, err=True)
            always.confirm(api, request_id, offer, comment=comment, digest=digest)
            return
        if strike:
            shown = api.show(request_id)
            if shown["edited_by"] and shown["status"] == "pending" and not digest:
                raise Conflict(
                    f"{shown['edited_by']} has edited request {shown['id']}, so its calls may have new numbers. "
                    f"Look at it again, and add --digest {shown['digest']}"
                )
            arguments, struck = editor.without_calls(shown, shown["arguments"], set(strike))
            digest = digest or shown["digest"]
        body = {"arguments": arguments, "comment": comment, "digest": digest, "grant": grant}
        if grant:
            if arguments is not None:  # A grant cannot wait for the edit's preview, as a vote can.
                api.decide(request_id, "try-edit", arguments=arguments, digest=digest)
            grant["releases"] = _confirm_releases(api.decide(request_id, "try-grant", **body), yes)
        request = api.decide(request_id, "approve", **body)
        if strike:
            click.echo(f"Struck {card.safe(struck)}.")
        if arguments is not None:
            shown = api.show(request_id)
            if shown["status"] == "pending" and shown["lapsed_edit"]:
                click.echo(f"{card.render(shown)}\n")
            elif reason := (shown["preview"] or {}).get("reason"):
                click.echo(f"The edited call has no preview. {card.safe(reason)}")
        click.echo(card.after_decision(request))
        for given in api.get("/grants")["grants"] if grant else ():
            if given["id"] == request["new_grant"]:
                click.echo(f"Granted: {grants.grant_line(given)}")


def _confirm_releases(trial: Object, yes: bool) -> list[str]:
    if released := trial["releases"]:
        click.echo(f"A grant for {card.safe(trial['bounds'])} also approves what is waiting:")
        for each in released:
            title = f"Request {each['id']}  {card.safe(each['effect'] or '')}".rstrip()
            click.echo("\n".join([title, *card.fields(each["arguments"])]))
        if not yes and common.has_terminal():
            click.confirm(f"Approve {counted(len(released), 'more request')}?", abort=True, err=True)
    return [each["id"] for each in released]
