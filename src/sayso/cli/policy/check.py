import sys
from pathlib import Path

import click

from sayso.cli import card
from sayso.cli.policy import sources
from sayso.config.environment import Environment
from sayso.core.database import engine_among
from sayso.core.display import counted
from sayso.policy import lint, quorum


@click.command()
@click.argument("file", type=sources.FILE, required=False)
@click.option("--strict", is_flag=True, help="Exit with 1 on a warning too.")
@click.pass_obj
def check(environment: Environment, file: Path | None, strict: bool) -> None:
    """Find mistakes, rules that can never match, and quorums that can never be met."""
    loaded = sources.load(environment, file)
    known = sources.knowledge(environment)
    tools = [
        lint.KnownTool(
            tool["server"], tool["name"], tool["definition"], tool["agent"], engine_among(tool["known_as"])
        )
        for tool in known.tools
    ]
    warnings = [
        loaded.document.problem(("servers", name), f"warning: {warning}")
        for name, warning in lint.of_servers(loaded.policy, tools)
    ]
    for index, rule in enumerate(loaded.rules):
        found = lint.of_rule(rule, loaded.policy, tools, known.groups)
        warnings += [
            loaded.document.problem(("rules", index), f"warning on {rule.name}: {each}") for each in found
        ]
    if (governance := loaded.policy.governance) and quorum.missing(governance.approvers, known.groups):
        lacking = quorum.in_words(quorum.missing(governance.approvers, known.groups))
        warnings.append(
            loaded.document.problem(("governance",), f"warning: it lacks {lacking}, and cannot begin.")
        )
    for warning in warnings:
        click.echo(card.safe(warning))
    click.echo(
        f"The policy is valid: {counted(len(loaded.rules), 'rule')}, {counted(len(warnings), 'warning')}."
    )
    sys.exit(1 if strict and warnings else 0)
