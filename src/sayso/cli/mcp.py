from importlib import resources

import click

from sayso.cli import common
from sayso.config.environment import Environment

_SKILL = resources.files("sayso.entrances.approval_tools") / "SKILL.md"


@click.command()
@click.option(
    "--only",
    "family",
    type=click.Choice(["confirm", "raposa"], case_sensitive=False),
    help="Offer only the tools of confirm-mcp, or only those of Raposa Aval.",
)
@common.agent_option
@common.wait_option(
    help="The longest that a call stays open. [default: what the client is known to allow]",
)
@click.option("--skill", is_flag=True, help="Print the agent skill, SKILL.md, and exit.")
@click.pass_obj
def command(
    environment: Environment, family: str | None, agent: str, wait: float | None, skill: bool
) -> None:
    """Serve the tools with which a model asks a person for approval, over stdio."""
    if skill:
        click.echo(_SKILL.read_text(encoding="utf-8"), nl=False)
        return

    with common.importing():
        from sayso.entrances.approval_tools.server import serve

    serve(environment, agent, family, wait)
