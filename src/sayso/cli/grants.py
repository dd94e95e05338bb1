import time
from collections.abc import Iterator

import click

from sayso.cli import card, common
from sayso.client.person import PersonApi
from sayso.config.environment import Environment
from sayso.core import times
from sayso.core.display import counted
from sayso.core.errors import NotFound
from sayso.core.jsontext import Object


@click.group(invoke_without_command=True)
@click.option(
    "--ended", is_flag=True, help="List the grants that have expired, been used up or been revoked."
)
@click.option("--uses", "with_uses", is_flag=True, help="Also list the latest requests that used each.")
@common.json_option
@click.pass_context
def command(context: click.Context, ended: bool, with_uses: bool, as_json: bool) -> None:
    """List the grants and budgets in force."""
    if context.invoked_subcommand:
        return
    with common.as_viewer(context.obj) as api:
        found = {"grants": list(_ended(api))} if ended else api.get("/grants")
    if as_json:
        common.print_json(found)
        return
    for grant in found["grants"]:
        click.echo(grant_line(grant))
        if grant["obstacle"]:
            warning = f"It would not pass the call that it was given with. {card.safe(grant['obstacle'])}"
            click.secho(f"  {warning}", fg="yellow")
        if with_uses:
            _show_uses(grant)
    for budget in found.get("budgets", ()):
        line = "Budget of rule {rule}: {spent} of {limit} used in the last {per}, {paid} paid and {reserved} reserved"
        click.echo(card.safe(line.format(**budget)))
        if with_uses:
            _show_uses(budget)
    if not found["grants"]:
        common.tell(
            "No grant has ended."
            if ended
            else "No grant that you may see is in force. `sayso approve ID --for 30m` gives one. See also --ended."
        )


def _ended(api: PersonApi) -> Iterator[Object]:
    skip = 0
    while skip is not None:
        page = api.get("/grants/ended", skip=skip)
        yield from page["grants"]
        skip = page["next"]


def _show_uses(account: Object) -> None:
    for use in account["requests"]:
        share = f"{use['amount']} {'reserved' if use['is_reserved'] else 'paid'}  " * ("rule" in account)
        click.echo(f"  {share}{card.status_text(use['status'])}  {card.row_line(use)}")
    if more := account["used"] - len(account["requests"]):
        click.echo(card.dim(f"  {counted(more, 'use')} not listed: earlier, or not yours to see"))


@command.command()
@click.argument("grant_ids", metavar="ID...", nargs=-1)
@click.option("--all", "revokes_all", is_flag=True, help="Revoke every grant.")
@click.pass_obj
def revoke(environment: Environment, grant_ids: tuple[str, ...], revokes_all: bool) -> None:
    """End grants now. What they allowed and has not been sent is held again."""
    if bool(grant_ids) == revokes_all:
        raise click.UsageError("Give the ids of grants, or --all.")
    with common.as_viewer(environment) as api:
        for grant_id in grant_ids or [grant["id"] for grant in api.get("/grants")["grants"]]:
            if not (grant_id.isascii() and grant_id.isalnum()):
                raise NotFound(f"There is no grant {grant_id[:40]!r}. `sayso grants` lists them.")
            api.post(f"/grants/{grant_id}/revoke")
            click.echo(f"Revoked {grant_id}.")


def grant_line(grant: Object) -> str:
    uses = f"{grant['used']} of {grant['uses']} uses" if grant["uses"] else counted(grant["used"], "use")
    if grant["reserved"]:
        uses += f" ({grant['reserved']} not yet sent)"
    match grant["ended"]:
        case None:
            state = f"{times.span(times.from_iso(grant['expires_at']) - time.time())} left"
        case "revoked":
            state = f"revoked by {grant['revoked_by']}"
        case "expired":
            state = f"expired {card.since(grant['expires_at'])} ago"
        case how:
            state = how
    tool = grant["tool"] if grant["server"] == grant["agent"] else f"{grant['server']}.{grant['tool']}"
    what = f"{grant['agent']} {'could' if grant['ended'] else 'may'} run {tool} with {grant['bounds']}"
    facts = f"{uses}, {state}, given by {grant['granted_by']}"
    return f"{grant['id']}  {card.safe(what)}  {card.dim(card.safe(facts))}"
