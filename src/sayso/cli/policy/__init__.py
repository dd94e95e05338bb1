from importlib import resources

import click

from sayso.cli import common
from sayso.cli.policy import apply, check, explain, replay, test
from sayso.config import policy_file

_EXAMPLES = resources.files("sayso") / "examples"


@click.group(commands=[check.check, explain.explain, test.test, replay.replay, apply.apply])
def command() -> None:
    """Check, explain, test, replay and apply a policy.

    The policy is policy.yaml in the home that `sayso status` prints. It is reloaded when it changes.
    On PostgreSQL it is the one that `apply` stored.
    """


@command.command()
@click.argument(
    "name", type=click.Choice(sorted(file.name.removesuffix(".yaml") for file in _EXAMPLES.iterdir()))
)
def example(name: str) -> None:
    """Print a policy to start from."""
    click.echo((_EXAMPLES / f"{name}.yaml").read_text(encoding="utf-8"), nl=False)


@command.command()
def schema() -> None:
    """Print the JSON Schema of policy.yaml, for editors."""
    common.print_json(policy_file.json_schema())
