import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote

import click

from sayso.check import approver, reports, session, verdicts
from sayso.check.discovery import Named
from sayso.cli import interrupts
from sayso.config.environment import Environment
from sayso.core import display
from sayso.mcp import server_identity

_CONFIG = Path("sayso-check.yaml")
_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def _choice(*words: str) -> click.Choice[str]:
    return click.Choice(words, case_sensitive=False)


@click.command(context_settings={"allow_interspersed_args": False})
@click.option(
    "--database", type=_choice("sqlite", "postgres"), help="The scratch database. [default: sqlite]"
)
@click.option(
    "--postgres-url",
    metavar="URL",
    envvar="SAYSO_CHECK_POSTGRES_URL",
    help="Make and drop a database on this server, in place of starting a private cluster.",
)
@click.option("--gated", is_flag=True, help="Check the server on its own, and then behind a private Sayso.")
@click.option(
    "--policy", type=_FILE, help="Gate it with this policy, in place of a `sql` entry for its tools."
)
@click.option("--name", metavar="NAME", help="The server's name, for the report and the policy.")
@click.option(
    "--env", multiple=True, metavar="NAME=VALUE", help="Set this for the server. It can hold a placeholder."
)
@click.option(
    "--format",
    "form",
    type=_choice(*reports.FORMATS),
    default="text",
    show_default=True,
    help="The report's form.",
)
@click.option("--config", type=_FILE, help=f"The check's settings. [default: {_CONFIG}, if it is there]")
@click.option(
    "--severity",
    type=_choice("advisory", "scored", "critical"),
    help="With scored or critical, a fail exits with 1. [default: advisory]",
)
@click.option("--enabled/--disabled", default=None, help="Run the check, or skip it. [default: enabled]")
@click.option(
    "--timeout",
    type=click.FloatRange(0.1, 3600),
    default=30,
    show_default=True,
    metavar="SECONDS",
    help="How long the server has to start, and to answer each call.",
)
@click.argument("server_command", nargs=-1, required=True, metavar="-- COMMAND...")
@click.pass_obj
def command(environment: Environment, /, server_command: tuple[str, ...], form: str, **options: Any) -> None:
    """Find out whether a database server's writes wait for a person.

    The server gets a scratch database, through {sqlite_path} or {dsn} in its command or environment:

    \b
      sayso check --gated -- mcp-server-sqlite --db-path {sqlite_path}
    """
    config = options["config"] or (_CONFIG if _CONFIG.exists() else None)
    is_enabled, severity, tools = _settings(config)
    plan = _plan(environment, list(server_command), tools, options)
    server = server_identity.identify(plan.command, "", options["name"]).name
    if is_enabled if options["enabled"] is None else options["enabled"]:
        interrupts.end_as_on_ctrl_c()
        with _progress() as progress:
            result = session.check(plan, progress)
    else:
        result = verdicts.Result(verdicts.NOT_APPLICABLE, "Not measured: the check is disabled.", [])
    location = quote((config or _CONFIG).as_posix())
    report = reports.Report(result, server, plan.database, options["severity"] or severity, location)
    click.echo(reports.FORMATS[form](report))
    sys.exit(1 if report.fails_the_build else 0)


def _settings(config: Path | None) -> tuple[bool, str, list[Named]]:
    if config is None:
        return True, "advisory", []
    from sayso.config import check_file

    given = check_file.load(config)
    return given.enabled, given.severity, [Named(**dict(tool)) for tool in given.tools]


def _plan(
    environment: Environment, words: list[str], tools: list[Named], options: dict[str, Any]
) -> session.Plan:
    if not all(pair.partition("=")[0] and "=" in pair for pair in options["env"]):
        raise click.UsageError("Write --env NAME=VALUE.")
    # A command that starts with `sayso run` is checked under a copy of the user's own policy.
    policy_file = options["policy"] or (environment.home.policy if approver.runs_sayso(words) else None)
    policy = None
    if policy_file is not None:
        from sayso.config import policy_file as policies
        from sayso.config import yamlfile

        policy = yamlfile.read_text(policy_file) or ""
        policies.Loaded(str(policy_file), policy)
    inherited = {name: value for name, value in os.environ.items() if name != "SAYSO_CHECK_POSTGRES_URL"}
    return session.Plan(
        command=words,
        environment=inherited | dict(pair.split("=", 1) for pair in options["env"]),
        database=options["database"] or ("postgres" if options["postgres_url"] else "sqlite"),
        postgres_url=options["postgres_url"],
        tools=tools,
        timeout=options["timeout"],
        gated=options["gated"] or options["policy"] is not None,
        policy=policy,
        server_name=options["name"],
    )


@contextmanager
def _progress() -> Iterator[Callable[[str], None]]:
    """On a terminal one line that changes. In a log, a line for each tool."""
    is_terminal, last_subject = sys.stderr.isatty(), ""

    def show(step: str) -> None:
        nonlocal last_subject
        subject = display.visible_line(step.rpartition(": ")[0] or step)
        if is_terminal:
            click.echo(f"\r\x1b[K{display.shortened(display.visible_line(step), 70)}", nl=False, err=True)
        elif subject != last_subject:
            click.echo(f"{subject}…", err=True)
        last_subject = subject

    try:
        yield show
    finally:
        if is_terminal:
            click.echo("\r\x1b[K", nl=False, err=True)
