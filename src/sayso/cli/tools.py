from itertools import groupby

import click

from sayso.cli import card, common, releases
from sayso.config.environment import Environment
from sayso.core import display
from sayso.core.errors import NotFound
from sayso.core.jsontext import Object
from sayso.policy import statements


@click.group(invoke_without_command=True)
@common.json_option
@click.pass_context
def command(context: click.Context, as_json: bool) -> None:
    """List the tools that Sayso has seen, how it treats each, and what has changed."""
    if context.invoked_subcommand:
        return
    with common.as_viewer(context.obj) as api:
        tools = api.get("/tools")["tools"]
    if as_json:
        common.print_json(tools)
        return
    for (server, agent), group in groupby(tools, key=lambda tool: (tool["server"], tool["agent"])):
        own = list(group)
        click.echo(click.style(card.safe(server), bold=True) + card.dim(f" for {card.safe(agent)}"))
        width = min(48, max(len(tool["name"]) for tool in own))
        for tool in own:
            rules = card.dim(f"  ({card.safe(', '.join(tool['rules']))})") if tool["rules"] else ""
            word = card.dim("  (a person said that it only reads)") if tool["is_vouched_for"] else ""
            click.echo(f"  {card.safe(tool['name'].ljust(width))}  {tool['treatment']}{word}{rules}")
        click.echo()
    if entries := statements.merged(tool["suggested_entry"] for tool in tools):
        click.echo(
            f"To let the proven reads of these SQL tools pass, add to policy.yaml:\n{display.visible(entries)}\n"
        )
    changed = [tool for tool in tools if tool["review"]]
    for tool in changed:
        _show_change(tool)
    if changed:
        common.tell("`sayso tools accept` accepts these changes.")
    if not tools:
        common.tell("Sayso has seen no tool yet. It learns them when an agent connects.")


def _show_change(tool: Object) -> None:
    name = click.style(card.safe(f"{tool['server']}.{tool['name']}"), bold=True)
    click.echo(f"{name} for {card.safe(tool['agent'])}: {tool['review']}")
    click.echo("\n".join([*card.changes(tool["was"] or {}, tool["definition"] or {}), ""]))


@command.command()
@click.argument("server", required=False)
@click.argument("names", metavar="[TOOL]...", nargs=-1)
@click.option("--yes", is_flag=True, help="Do not ask.")
@click.pass_obj
def accept(environment: Environment, server: str | None, names: tuple[str, ...], yes: bool) -> None:
    """Accept changed and new tools: all of them, or those of SERVER, or those named.

    Calls that waited only for that then run. They are listed first.
    """
    with common.as_decider(environment) as api:
        chosen = [
            tool
            for tool in api.get("/tools")["tools"]
            if tool["review"] and server in (None, tool["server"]) and (not names or tool["name"] in names)
        ]
        if not chosen and server:
            raise NotFound("No such tool waits to be accepted. `sayso tools` shows those that do.")
        if not chosen:
            common.tell("No tool waits to be accepted.")
        for tool in chosen:
            _show_change(tool)
            trial = api.post("/tools/try-accept", **_names(tool))
            releases.show(trial, "Accepting it")
            asks = common.has_terminal() and not yes and (trial["releases"] or not names)
            if asks and not click.confirm("Accept it?", err=True):
                continue
            answer = api.post("/tools/accept", **_names(tool), releases=trial["releases"] if asks else None)
            click.echo(f"Accepted {card.safe(tool['name'])}.")
            releases.report(trial, answer)


@command.command()
@click.argument("server")
@click.argument("names", metavar="[TOOL]...", nargs=-1)
@click.pass_obj
def hold(environment: Environment, server: str, names: tuple[str, ...]) -> None:
    """Take back "this tool only reads": for all tools of SERVER, or those named."""
    with common.as_decider(environment) as api:
        chosen = [
            tool
            for tool in api.get("/tools")["tools"]
            if tool["is_vouched_for"] and tool["server"] == server and (not names or tool["name"] in names)
        ]
        if not chosen:
            raise NotFound("Nobody has said of such a tool that it only reads. `sayso tools` shows those.")
        for tool in chosen:
            api.post("/tools/accept", **_names(tool), releases={})  # as the server lists it, with no hint
            click.echo(f"{card.safe(tool['name'])} no longer passes as a read.")


def _names(tool: Object) -> Object:
    return {key: tool[key] for key in ("agent", "server", "name", "digest")}
