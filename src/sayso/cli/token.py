import click

from sayso.cli import common
from sayso.config.environment import Environment
from sayso.core.roles import Role


@click.group()
def command() -> None:
    """Make tokens for people and keys for agents."""


@command.command()
@click.argument("name")
@click.option(
    "--role",
    required=True,
    type=click.Choice([role.value for role in Role], case_sensitive=False),
    help="An agent asks, an approver decides, an auditor reads, and an admin also manages.",
)
@click.option("--group", "groups", multiple=True, metavar="KEY", help="A group that the person belongs to.")
@click.option("--email", metavar="ADDRESS", help="The person's e-mail address.")
@click.pass_obj
def create(
    environment: Environment, name: str, role: str, groups: tuple[str, ...], email: str | None
) -> None:
    """Print a new token for NAME. It is shown this once.

    A person puts theirs in SAYSO_TOKEN, and an agent's goes in SAYSO_AGENT_KEY.
    """
    with common.as_viewer(environment) as api:
        click.echo(api.post("/tokens", name=name, role=role, groups=groups, email=email)["token"])
