"""What the policy commands work from: a file, and what the service knows."""

import sys
from pathlib import Path
from typing import NamedTuple

import click

from sayso.cli import card, common
from sayso.config import policy_file, yamlfile
from sayso.config.environment import Environment
from sayso.core.errors import Conflict
from sayso.core.jsontext import Object

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def load(environment: Environment, file: Path | None) -> policy_file.Loaded:
    """The policy in `file`, or else the service's own. With mistakes in it, prints them and exits."""
    try:
        if file is None and environment.url:
            with common.as_viewer(environment) as api:
                in_force = api.get("/policy")
            if in_force["problem"]:
                raise Conflict(in_force["problem"])
            return policy_file.Loaded("policy.yaml", in_force["text"])
        file = file or environment.home.policy
        text = yamlfile.read_text(file)
        if text is None:
            common.tell(f"There is no {file}, so hinted reads pass and all else is held.")
        return policy_file.Loaded(str(file), text or "")
    except yamlfile.InvalidFile as error:
        for problem in error.problems:
            common.tell(card.safe(problem))
        sys.exit(1)


class Knowledge(NamedTuple):
    tools: list[Object]
    groups: dict[str, set[str]]


def knowledge(environment: Environment) -> Knowledge:
    """Where no service has ever run, as in CI, none is started."""
    if not environment.url and not environment.home.database.exists():
        return Knowledge([], {})
    with common.as_viewer(environment) as api:
        groups = {name: set(groups) for name, groups in api.get("/policy")["groups"].items()}
        return Knowledge(api.get("/tools")["tools"], groups)
