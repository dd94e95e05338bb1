from importlib import resources

import click

from sayso.cli import common
from sayso.config.environment import Environment
from sayso.core import limits
from sayso.core.call import DEFAULT_AGENT, checked_name


@click.command()
@click.option(
    "--only",
    "family",
    type=click.Choice(["confirm", "raposa"], case_sensitive=False),
    help="Offer only the tools of confirm-mcp, or only those of Raposa Aval.",
)
@click.option(
    "--agent",
    callback=common.parsed_by(lambda name: checked_name(name, "an agent")),
    default=DEFAULT_AGENT,
    show_default=True,
    metavar="NAME",
    help="The agent's name, where no SAYSO_AGENT_KEY gives it.",
)
@click.option(
    "--wait",
    type=click.FloatRange(0, limits.LONGEST_WAIT),
    metavar="SECONDS",
    help="The longest that a call stays open. [default: what the client is known to allow]",
)
@click.option("--skill", is_flag=True, help="Print the agent skill, SKILL.md, and exit.")
@click.pass_obj
def command(
    environment: Environment, family: str | None, agent: str, wait: float | None, skill: bool
) -> None:
    """Serve the tools with which a model asks a person for approval, over stdio."""
    if skill:
        click.echo((resources.files("sayso.tools") / "SKILL.md").read_text(encoding="utf-8"), nl=False)
        return

    from sayso.tools.server import serve

    serve(environment, agent, family, wait)
