import time
from contextlib import suppress
from pathlib import Path

import click

from sayso.cli import card, common, editor
from sayso.cli.policy import sources
from sayso.config.environment import Environment
from sayso.core import local, times
from sayso.core.call import DEFAULT_AGENT, Call, Server
from sayso.core.database import Engine, engine_among
from sayso.core.jsontext import Object
from sayso.core.verdict import Action, Verdict
from sayso.entrances.hooks import CLIENTS, described, hook_of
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
@click.option("--agent", help=f"The agent's name. [default: {DEFAULT_AGENT}, or for a hook the client's]")
@click.option(
    "--sandboxed/--unsandboxed",
    default=None,
    help="For a hook's call: whether the client's sandbox is on. [default: as the client is set up here]",
)
@click.option("--mode", help="For a hook's call: the client's permission mode, such as plan.")
@click.option("--policy", "file", type=sources.FILE, help="A draft, in place of the service's policy.")
@common.json_option
@click.pass_obj
def explain(
    environment: Environment,
    request_id: str | None,
    server: str | None,
    tool: str | None,
    arguments: Object,
    agent: str | None,
    sandboxed: bool | None,
    mode: str | None,
    file: Path | None,
    as_json: bool,
) -> None:
    """Say what the policy makes of one call, and why: that of request ID, or one that you describe.

    With a client's name as the server, it is a hook's call in this folder.
    It does not look at grants, at what is left of budgets, or at a database's catalogue.
    """
    if request_id:
        with common.as_viewer(environment) as api:
            request = api.show(request_id)
        agent, server, tool, arguments = (request[key] for key in ("agent", "server", "tool", "arguments"))
    if server is None or tool is None:
        raise click.UsageError("Give a request's ID, or --server and --tool.")
    policy = sources.load(environment, file).policy
    if request_id and (context := request["context"]):
        input = {local.CONTEXT: {key: value for key, value in context.items() if value is not None}}
        call, pin = (
            Call(server, Server(server, "", ""), tool, request["definition"], arguments, input),
            Pin(context["kind"] == "read"),
        )
        call = described.sandboxed(call, environment) if sandboxed else call
    elif server in CLIENTS and not request_id:
        here = str(Path.cwd())
        place = described.Place(here, here, mode, has_files=True)
        is_on = _is_sandboxed(environment, server) if sandboxed is None else sandboxed
        call, pin = sources.hook_call(environment, server, tool, arguments, place, is_on)
    else:
        definition, pin, engine = _known_tool(environment, agent or DEFAULT_AGENT, server, tool)
        call = Call(DEFAULT_AGENT, sources.server_of(server, engine), tool, definition, arguments)
    call = call._replace(agent=agent or call.agent)
    requester = request["requester"] if request_id else None
    evaluation = evaluate(policy, call._replace(time=time.time(), requester=requester), pin)
    verdict = sources.LEFT_TO_THE_CLIENT if sources.is_left_to_the_client(call) else evaluation.verdict()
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


def _is_sandboxed(environment: Environment, name: str) -> bool:
    from sayso.config.client_layouts import Machine
    from sayso.installer import clients, hook_settings, workspace_offer
    from sayso.installer.drafts import Drafts

    client = clients.BY_NAME[name](Machine.here(), Drafts())
    if not hook_settings.has_offer(client):
        return False
    if hook_of(name).has_sandbox and (gap := workspace_offer.gap(client, environment)):
        common.tell(f"No command is contained here, since {card.safe(gap)}.")
        return False
    return True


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
            *["Each approval is signed with a passkey."] * routing.needs_passkey,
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
