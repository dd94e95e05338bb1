import sys
import time
from pathlib import Path
from zoneinfo import ZoneInfo

import click

from sayso.cli import card
from sayso.cli.policy import sources
from sayso.config import known_servers, yamlfile
from sayso.config.environment import Environment
from sayso.config.policy_tests import Case, Cases
from sayso.core import database, jsontext
from sayso.core.call import Call
from sayso.core.errors import InvalidInput
from sayso.entrances.hooks import CLIENTS, described
from sayso.policy import quorum
from sayso.policy.judge import judge
from sayso.policy.pins import Pin
from sayso.policy.rules import Policy


@click.command()
@click.argument("cases_file", metavar="CASES", type=sources.FILE)
@click.option(
    "--policy", "file", type=sources.FILE, help="[default: the one that CASES names, else the service's]"
)
@click.pass_obj
def test(environment: Environment, cases_file: Path, file: Path | None) -> None:
    """Check that each call in the file CASES gets the verdict that it expects. Needs no service."""
    document = yamlfile.Document(str(cases_file), yamlfile.read_text(cases_file) or "", Cases)
    cases = document.value
    if file is None and cases.policy:
        file = cases_file.parent / cases.policy
        if not file.is_file():
            raise yamlfile.InvalidFile([document.problem(("policy",), f"there is no file {file}")])
    policy = sources.load(environment, file).policy
    failures = [
        (index, case, why)
        for index, case in enumerate(cases.tests)
        if (why := _failure(environment, policy, case))
    ]
    for index, case, why in failures:
        click.echo(card.safe(document.problem(("tests", index), f"{case.name or case.tool}: {why}")))
    click.echo(f"{len(cases.tests) - len(failures)} passed, {len(failures)} failed")
    sys.exit(1 if failures else 0)


def _failure(environment: Environment, policy: Policy, case: Case) -> str | None:
    definition = {
        "name": case.tool,
        "inputSchema": case.input_schema,
        "annotations": {"readOnlyHint": case.read_only},
    }
    arguments = jsontext.parse(jsontext.dump(case.arguments))
    call = Call(case.agent, sources.server_of(case.server, case.database), case.tool, definition, arguments)
    pin = Pin(case.read_only, hidden_writes=known_servers.hidden_writes(None, case.tool))
    if case.server in CLIENTS:
        project = str(Path(case.project or ".").absolute())
        place = described.Place(str(Path(project, case.cwd or ".")), project, case.mode, case.session)
        try:
            call, pin = sources.hook_call(
                environment, case.server, case.tool, arguments, place, case.sandboxed
            )
        except InvalidInput as error:
            return str(error)
        call = call._replace(agent=case.agent) if "agent" in case.model_fields_set else call
    moment = case.now and case.now.replace(tzinfo=case.now.tzinfo or ZoneInfo(policy.zone))
    call = call._replace(requester=case.requester, time=moment.timestamp() if moment else time.time())
    verdict = sources.LEFT_TO_THE_CLIENT if sources.is_left_to_the_client(call) else judge(policy, call, pin)
    if verdict.action != case.expect:
        is_unknown = case.tool == database.TOOL and not policy.terms_of(call).sql
        hint = " If the server is `sayso db`, give its engine, as in `database: postgres`." * is_unknown
        return f"expected {case.expect}, got {verdict.action}. {verdict.reason}{hint}"
    if case.rule is not None and case.rule not in verdict.rules:
        return f"expected rule {case.rule} to decide. {verdict.reason}"
    if (
        case.approvers is not None
        and {group.casefold(): n for group, n in case.approvers.items()} != verdict.quorum
    ):
        return f"expected {quorum.in_words(case.approvers)}, got {quorum.in_words(verdict.quorum)}"
    return None
