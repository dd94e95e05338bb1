import time

import click

from sayso.cli import card, common
from sayso.config.environment import Environment
from sayso.core import times
from sayso.core.errors import NotFound
from sayso.core.jsontext import Object


@click.group(invoke_without_command=True)
@common.json_option
@click.pass_context
def command(context: click.Context, as_json: bool) -> None:
    """List the grants and budgets in force."""
    if context.invoked_subcommand:
        return
    with common.as_viewer(context.obj) as api:
        found = api.get("/grants")
    if as_json:
        common.print_json(found)
        return
    for grant in found["grants"]:
        click.echo(grant_line(grant))
    for budget in found["budgets"]:
        click.echo(
            card.safe("Budget of rule {rule}: {spent} of {limit} used in the last {per}".format(**budget))
        )
    if not found["grants"]:
        common.tell("No grant is in force. `sayso approve ID --for 30m` gives one.")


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
    uses = f"{grant['used']} of {grant['uses']} uses" if grant["uses"] else card.count(grant["used"], "use")
    left = times.span(times.from_iso(grant["expires_at"]) - time.time())
    what = f"{grant['agent']} may run {grant['server']}.{grant['tool']} with {grant['bounds']}"
    return f"{grant['id']}  {card.safe(what)}  {card.dim(card.safe(f'{uses}, {left} left, by ' + grant['granted_by']))}"
