"""What a person's commands share: their credential, and how they print."""

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import click

from sayso.client import person
from sayso.client.person import PersonApi
from sayso.config.environment import Environment
from sayso.core import display, limits
from sayso.core.call import DEFAULT_AGENT, checked_name
from sayso.core.errors import Forbidden, InvalidInput

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def parsed_by(parse: Callable[[str], Any]) -> Callable[[click.Context, click.Parameter, str | None], Any]:
    """A callback for an option, to which `InvalidInput` is bad usage."""

    def callback(_context: click.Context, _option: click.Parameter, text: str | None) -> Any:
        try:
            return None if text is None else parse(text)
        except InvalidInput as error:
            raise click.BadParameter(str(error)) from None

    return callback


agent_option = click.option(
    "--agent",
    callback=parsed_by(lambda name: checked_name(name, "an agent")),
    default=DEFAULT_AGENT,
    show_default=True,
    metavar="NAME",
    help="The agent's name, where no SAYSO_AGENT_KEY gives it.",
)
wait_option = partial(
    click.option, "--wait", type=click.FloatRange(0, limits.LONGEST_WAIT), metavar="SECONDS"
)


def as_viewer(environment: Environment) -> AbstractContextManager[PersonApi]:
    return person.connect(environment, at_terminal=False)


def as_decider(environment: Environment) -> AbstractContextManager[PersonApi]:
    """For whatever decides or loosens. An agent's shell has no terminal, so it cannot do so in passing."""
    at_terminal = sys.stdin is not None and sys.stdin.isatty()
    if not (at_terminal or environment.token or environment.url):
        raise Forbidden("Only a person can do this. Run it in a terminal, or set SAYSO_TOKEN to your token.")
    return person.connect(environment, at_terminal)


def warn_of_controls(api: PersonApi) -> None:
    """A person at a terminal must not believe that a rule is in force, or that writes run, when it is not so."""
    policy = api.get("/policy")
    if policy["problem"]:
        effect = "the last good one stays in force" if policy["version"] else "nothing runs"
        tell(f"The policy has a mistake, so {effect}: {display.visible_line(policy['problem'])}")
    if problem := policy.get("settings_problem"):
        tell(
            f"The settings have a mistake, so the last good ones stay in force: {display.visible_line(problem)}"
        )
    if policy["paused_by"]:
        tell(f"{policy['paused_by']} has paused all writes. `sayso unpause` ends that.")


def print_json(value: Any) -> None:
    click.echo(display.json_text(value).encode())


def tell(text: str) -> None:
    """For what is not a command's result."""
    click.echo(text, err=True)
