from pathlib import Path

import click

from sayso.cli import card, common
from sayso.cli.policy import sources
from sayso.config import yamlfile
from sayso.config.environment import Environment
from sayso.core.errors import NotFound


@click.command()
@click.argument("file", type=sources.FILE, required=False)
@click.pass_obj
def apply(environment: Environment, file: Path | None) -> None:
    """Put FILE, or the home's policy.yaml, in force on every node."""
    file = file or environment.home.policy
    with sources.exiting_on_mistakes():
        text = yamlfile.read_text(file)
    if text is None:
        raise NotFound(f"There is no {file}. Name the file to apply.")
    rules = sources.parse(str(file), text).rules
    with common.as_manager(environment) as api:
        version = api.post("/policy/apply", text=text)["version"]
    click.echo(f"Policy {version} is in force: {card.count(len(rules), 'rule')}.")
