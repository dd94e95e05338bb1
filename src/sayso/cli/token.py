from typing import Any

import click

from sayso.cli import card, common, people
from sayso.config.environment import Environment
from sayso.core import limits
from sayso.core.errors import NotFound
from sayso.core.roles import Role


@click.group()
def command() -> None:
    """Make, list and revoke people's tokens and agents' keys."""


@command.command()
@click.argument("name")
@people.role_option(required=True)
@people.detail_options
@click.option(
    "--expires",
    "seconds",
    callback=common.duration(limits.LONGEST_TOKEN_LIFETIME),
    metavar="TIME",
    help="End it after so long, such as 90d. [default: never]",
)
@click.option(
    "--server", "servers", multiple=True, metavar="NAME", help="Limit an agent's key to this server."
)
@click.pass_obj
def create(environment: Environment, /, **fields: Any) -> None:
    """Print a new token for NAME. It is shown this once.

    A person puts theirs in SAYSO_TOKEN, and an agent's goes in SAYSO_AGENT_KEY. People make their own
    later tokens: one from an admin, for someone who has had a credential, resets theirs.
    """
    with common.as_manager(environment) as api:
        people.before_a_reset(api, fields["name"])
        answer = api.post("/tokens", **fields)
    click.echo(answer["token"])
    people.is_done(answer, fields["name"])


@command.command("list")
@common.json_option
@click.pass_obj
def list_all(environment: Environment, as_json: bool) -> None:
    """List the tokens and keys in force, by their ids."""
    with common.as_viewer(environment) as api:
        me = api.get("/me")
        everyone = [me] if me["role"] == Role.APPROVER else api.get("/people")["people"]
    tokens = [
        {**token, "name": who["name"], "role": who["role"]} for who in everyone for token in who["tokens"]
    ]
    if as_json:
        common.print_json(tokens)
        return
    for token in tokens:
        ending = f"expires {token['expires_at']}" if token["expires_at"] else "never expires"
        ending += f", only for {', '.join(token['servers'])}" if token["servers"] else ""
        made = f"made {card.since(token['created_at'])} ago by {token['created_by']}"
        click.echo(card.safe(f"{token['id']}  {token['name']:<16}  {token['role']:<8}  {made}, {ending}"))
    if not tokens:
        common.tell("No token or key is in force.")


@command.command()
@click.argument("token_ids", metavar="ID...", nargs=-1, required=True)
@click.pass_obj
def revoke(environment: Environment, token_ids: tuple[str, ...]) -> None:
    """End tokens or keys now, and the sign-ins made with them."""
    with common.as_manager(environment) as api:
        for token_id in token_ids:
            if not (token_id.isascii() and token_id.isalnum()):
                raise NotFound("Give a token's id, which `sayso token list` shows, and not the token itself.")
            click.echo(f"Revoked {token_id} of {api.post(f'/tokens/{token_id}/revoke')['name']}.")
