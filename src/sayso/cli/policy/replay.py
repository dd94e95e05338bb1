from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import click

from sayso.cli import card, common
from sayso.cli.policy import sources
from sayso.cli.policy.replayer import Replayer, in_words
from sayso.config.environment import Environment
from sayso.core import display
from sayso.core.call import Call, Server
from sayso.core.display import counted
from sayso.core.errors import InvalidInput
from sayso.core.jsontext import Object
from sayso.entrances.hooks import CLIENTS, described

_EXAMPLES = 3


@click.command()
@click.argument("draft", type=sources.FILE, required=False)
@click.option(
    "--json", "as_json", is_flag=True, help="Print JSON Lines: every call whose verdict would change."
)
@click.option("--claude-code", is_flag=True, help="Take the calls from Claude Code's transcripts instead.")
@click.option(
    "--transcripts",
    type=click.Path(exists=True, path_type=Path),
    metavar="PATH",
    help="As --claude-code, from this file or folder.",
)
@click.option(
    "--sandboxed", is_flag=True, help="Judge a hook's calls as if the client's sandbox had been on."
)
@click.pass_obj
def replay(
    environment: Environment,
    draft: Path | None,
    as_json: bool,
    claude_code: bool,
    transcripts: Path | None,
    sandboxed: bool,
) -> None:
    """Put the recorded calls before the policy DRAFT, and show which verdicts would change."""
    replayer = Replayer(sources.load(environment, draft).policy)
    total, counts = 0, Counter[str]()
    examples: defaultdict[str, list[str]] = defaultdict(list)
    is_past_work = claude_code or transcripts is not None
    for recorded in (
        _transcribed_calls(environment, transcripts) if is_past_work else _recorded_calls(environment)
    ):
        if "event" in recorded:
            replayer.note_grant(recorded)
            continue
        total += 1
        if recorded["server"] in CLIENTS:
            recorded = _as_from_the_hook(recorded, sandboxed, environment)
        was, request = replayer.as_recorded(recorded), replayer.rule_on(recorded)
        now = in_words(request)
        if was == now:
            continue
        change = f"{was} → {now}  {recorded['server']}.{recorded['tool']}  {request.reason}"
        counts[change] += 1
        if as_json:
            call = {key: recorded[key] for key in ("time", "request", "agent", "server", "tool", "arguments")}
            click.echo(display.json_text({**call, "was": was, "now": now, "reason": request.reason}, None))
        elif counts[change] <= _EXAMPLES:
            examples[change].append(display.shortened(display.json_text(recorded["arguments"], None), 100))
    for change, count in () if as_json else counts.most_common():
        click.echo(
            "\n".join(
                [
                    f"{count:>5}  {card.safe(change)}",
                    *(card.dim(f"         {each}") for each in examples[change]),
                ]
            )
        )
    fate = "would have been held or denied" if is_past_work else "would get another verdict"
    click.echo(f"{counts.total()} of {counted(total, 'recorded call')} {fate}.", err=as_json)


def _as_from_the_hook(recorded: Object, sandboxed: bool, environment: Environment) -> Object:
    """The log does not say where a read was made, so that is taken to be here."""
    name, tool, arguments = recorded["server"], recorded["tool"], recorded["arguments"]
    call: Call | None = Call(
        name, Server(name, "", ""), tool, recorded["definition"], arguments, recorded.get("input")
    )
    if not recorded.get("input"):
        with suppress(InvalidInput):
            here = str(Path.cwd())
            call = described.call_of(name, tool, arguments, described.Place(here, here), environment)
    if call and sandboxed:
        call = described.sandboxed(call, environment)
    return {**recorded, "input": call.input} if call else recorded


def _recorded_calls(environment: Environment) -> Iterator[Object]:
    after: int | None = -1
    with common.as_viewer(environment) as api:
        while after is not None:
            page = api.get("/calls", after=after)
            calls = (
                {**call, "definition": page["definitions"][call["definition"]]} for call in page["calls"]
            )
            yield from sorted([*calls, *page["grants"]], key=lambda each: each["index"])
            after = page["next"]


def _transcribed_calls(environment: Environment, place: Path | None) -> Iterator[Object]:
    from sayso.config import client_layouts
    from sayso.installer.transcripts import Transcripts

    place = place or client_layouts.claude_code(client_layouts.Machine.here()).folder / "projects"
    tools = sources.knowledge(environment).tools
    known_as = {tool["server"]: tool["known_as"] for tool in tools}
    transcripts = Transcripts(place, tools, environment)
    yield from ({**call, "known_as": known_as.get(call["server"])} for call in transcripts)
    if transcripts.unlisted:
        names = card.safe(", ".join(sorted(transcripts.unlisted)))
        common.tell(f"Sayso has not seen the hints of {names}, so their reads count as held too.")
    if transcripts.undefined:
        calls = counted(transcripts.undefined, "call")
        common.tell(f"Skipped {calls} of skills or subagents whose files are not on this machine.")
    if transcripts.skipped:
        common.tell(f"Skipped {counted(transcripts.skipped, 'call')} that could not be read.")
