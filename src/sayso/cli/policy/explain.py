import time
from contextlib import suppress
from pathlib import Path

import click

from sayso.cli import card, common, editor
from sayso.cli.policy import sources
from sayso.config.environment import Environment
from sayso.core import times
from sayso.core.call import DEFAULT_AGENT, Call
from sayso.core.database import Engine, engine_among
from sayso.core.jsontext import Object
from sayso.core.verdict import Action, Verdict
from sayso.policy import quorum
from sayso.policy.batches import BatchEvaluation
from sayso.policy.judge import evaluate
from sayso.policy.meta import Unreadable
from sayso.policy.pins import Pin
from sayso.policy.rule_results import RuleResult


@click.command()
@click.argument("request_id", metavar="[ID]", required=False)
@click.option("--server", help="The server's name.")
@click.option("--tool", help="The tool's name.")
@click.option(
    "--arguments",
    callback=common.parsed_by(editor.parse_arguments),
    metavar="JSON",
    default="{}",
    help="The call's arguments.",
)
@click.option("--agent", default=DEFAULT_AGENT, show_default=True, help="The agent's name.")
@click.option("--policy", "file", type=sources.FILE, help="A draft, in place of the service's policy.")
@common.json_option
@click.pass_obj
def explain(
    environment: Environment,
    request_id: str | None,
    server: str | None,
    tool: str | None,
    arguments: Object,
    agent: str,
    file: Path | None,
    as_json: bool,
) -> None:
    """Say what the policy makes of one call, and why: that of request ID, or one that you describe.

    It does not look at grants, at what is left of budgets, or at a database's catalogue.
    """
    if request_id:
        with common.as_viewer(environment) as api:
            request = api.show(request_id)
        agent, server, tool, arguments = (request[key] for key in ("agent", "server", "tool", "arguments"))
    if server is None or tool is None:
        raise click.UsageError("Give a request's ID, or --server and --tool.")
    policy = sources.load(environment, file).policy
    definition, pin, engine = _known_tool(environment, agent, server, tool)
    call = Call(agent, sources.server_of(server, engine), tool, definition, arguments)
    requester = request["requester"] if request_id else None
    evaluation = evaluate(policy, call._replace(time=time.time(), requester=requester), pin)
    verdict = evaluation.verdict()
    if as_json:
        shown = {"verdict": verdict.action, "reason": verdict.reason, "rules": verdict.rules}
        common.print_json({**shown, "approvers": verdict.quorum})
        return
    click.echo(f"{click.style(verdict.action, bold=True)}: {card.safe(verdict.reason)}")
    details = [
        *_requirements(verdict),
        *(evaluation.statement.summary if evaluation.statement else ()),
        *map(_line, evaluation.results),
    ]
    with suppress(Unreadable):
        details += [
            f"{each.label}, {each.verdict().action}: {each.verdict().reason}"
            for each in (evaluation.inner if isinstance(evaluation, BatchEvaluation) else ())
        ]
    if not (evaluation.results or evaluation.terms.wrappings):
        details.append("No rule names this agent, server and tool.")
    for line in details:
        click.echo(f"  {card.safe(line)}")


def _known_tool(
    environment: Environment, agent: str, server: str, name: str
) -> tuple[Object | None, Pin, Engine | None]:
    tools = sources.knowledge(environment).tools
    known = [tool for tool in tools if (tool["server"], tool["name"]) == (server, name)]
    if not known:
        common.tell(
            "Sayso has not seen this tool, so it is taken to have no hint, and to take any arguments."
        )
        return {"name": name, "inputSchema": {"additionalProperties": True}}, Pin(False), None
    tool = min(known, key=lambda tool: tool["agent"] != agent)
    return tool["definition"], sources.pin_of(tool, name), engine_among(tool["known_as"])


def _requirements(verdict: Verdict) -> list[str]:
    if verdict.action is Action.ASK:
        within = f", within {times.span(verdict.lifetime)}" if verdict.lifetime else ""
        routing = verdict.routing
        return [
            f"It needs {quorum.in_words(verdict.quorum)}{within}.",
            *["The person for whom the agent works cannot decide it."] * routing.bars_requester,
            *(f"After {times.span(step.after)} it escalates to {step.to}." for step in routing.escalations),
        ]
    return [
        f"It takes {each.amount} from a budget of {each.limit} in {times.span(each.window)}."
        for each in verdict.charges
    ]


def _line(result: RuleResult) -> str:
    rule = result.rule
    why = result.doubt or (
        f"`{rule.when.source}` is {str(result.applies).lower()}" if rule.when else "it has no condition"
    )
    return f"Rule {rule.name} ({rule.then}) {'applies' if result.applies else 'does not apply'}: {why}."
