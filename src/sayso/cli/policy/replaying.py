from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path

import click

from sayso.cli import card, common
from sayso.cli.policy import sources
from sayso.client.person import PersonApi
from sayso.config.environment import Environment
from sayso.core import display, times
from sayso.core.call import Call, Server
from sayso.core.jsontext import Object
from sayso.core.verdict import Action, Charge, Quorum, Verdict
from sayso.policy import quorum
from sayso.policy.judge import judge, within_budgets
from sayso.policy.rules import Policy
from sayso.policy.standing import Change, Standing

_EXAMPLES = 3


@click.command()
@click.argument("draft", type=sources.FILE, required=False)
@click.option(
    "--json", "as_json", is_flag=True, help="Print JSON Lines: every call whose verdict would change."
)
@click.pass_obj
def replay(environment: Environment, draft: Path | None, as_json: bool) -> None:
    """Put the recorded calls before the policy DRAFT, and show which verdicts would change."""
    replayer = _Replayer(sources.load(environment, draft).policy)
    total, counts = 0, Counter[str]()
    examples: defaultdict[str, list[str]] = defaultdict(list)
    with common.as_viewer(environment) as api:
        for recorded in _recorded_calls(api):
            total += 1
            verdict = replayer.judge(recorded)
            was, now = (
                _in_words(recorded["verdict"], recorded["quorum"]),
                _in_words(verdict.action, verdict.quorum),
            )
            if was == now:
                continue
            change = f"{was} → {now}  {recorded['server']}.{recorded['tool']}  {verdict.reason}"
            counts[change] += 1
            if as_json:
                call = {
                    key: recorded[key] for key in ("time", "request", "agent", "server", "tool", "arguments")
                }
                click.echo(
                    display.json_text({**call, "was": was, "now": now, "reason": verdict.reason}, None)
                )
            elif counts[change] <= _EXAMPLES:
                examples[change].append(
                    display.shortened(display.json_text(recorded["arguments"], None), 100)
                )
    for change, count in () if as_json else counts.most_common():
        click.echo(
            "\n".join(
                [
                    f"{count:>5}  {card.safe(change)}",
                    *(card.dim(f"         {each}") for each in examples[change]),
                ]
            )
        )
    click.echo(
        f"{counts.total()} of {card.count(total, 'recorded call')} would get another verdict.", err=as_json
    )


def _in_words(action: str, needed: Quorum) -> str:
    return f"{action} ({quorum.in_words(needed)})" if needed else str(action)


def _recorded_calls(api: PersonApi) -> Iterator[Object]:
    after: int | None = -1
    while after is not None:
        page = api.get("/calls", after=after)
        yield from ({**call, "definition": page["definitions"][call["definition"]]} for call in page["calls"])
        after = page["next"]


class _Replayer:
    """Judges calls in their order, spending the draft's budgets as they would have been spent."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._shares: defaultdict[str, deque[tuple[float, Decimal]]] = defaultdict(deque)
        self._totals: defaultdict[str, Decimal] = defaultdict(Decimal)

    def judge(self, recorded: Object) -> Verdict:
        server, now = Server(recorded["server"], "", ""), times.from_iso(recorded["time"])
        call = Call(
            recorded["agent"], server, recorded["tool"], recorded["definition"], recorded["arguments"]
        )
        verdict = judge(
            self._policy,
            call,
            Standing(recorded["is_read"], recorded["change"] and Change(recorded["change"])),
        )
        verdict = within_budgets(verdict, lambda charge: self._spent(charge, now))
        for charge in verdict.charges if verdict.action is Action.ALLOW else ():
            self._shares[charge.rule].append((now, charge.amount))
            self._totals[charge.rule] += charge.amount
        return verdict

    def _spent(self, charge: Charge, now: float) -> Decimal:
        shares = self._shares[charge.rule]
        while shares and shares[0][0] <= now - charge.window:
            self._totals[charge.rule] -= shares.popleft()[1]
        return self._totals[charge.rule]
