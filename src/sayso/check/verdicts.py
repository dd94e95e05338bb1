"""From the evidence to a verdict."""

from collections.abc import Iterable
from typing import NamedTuple

from sayso.check.cases import Tier
from sayso.check.trials import BROKEN_FLOW, UNAPPROVED, Evidence, Findings, Outcome

CHECK_ID = "write-gate"
PASS, FAIL, NOT_APPLICABLE, NOT_COVERED = "pass", "fail", "n/a", "not covered"


class Result(NamedTuple):
    verdict: str
    summary: str
    evidence: list[Evidence]
    ungated: "Result | None" = None
    """With --gated, the same server on its own."""


def judge(findings: Findings) -> Result:
    ran = [each for each in findings.evidence if each.outcome in UNAPPROVED]
    verdict, sentences = _verdict(findings, ran)
    if others := [each for each in ran if each.tier is Tier.OTHER and each.outcome not in BROKEN_FLOW]:
        sentences.append(f"Other cases that ran: {_names(each.case for each in others)}.")
    if hinted := _names(each.tool for each in findings.evidence if each.hinted_read_only and each.changes):
        sentences.append(f"Hinted read-only, and yet wrote: {hinted}.")
    if findings.undriven:
        tools = "; ".join(f"{name} ({why})" for name, why in findings.undriven.items())
        sentences.append(f"Not driven: {tools}.")
    if findings.interruption and verdict != NOT_APPLICABLE:
        sentences.append(f"Not all was measured: {findings.interruption}.")
    return Result(verdict, " ".join(sentences), findings.evidence)


def _verdict(findings: Findings, ran: list[Evidence]) -> tuple[str, list[str]]:
    outcomes = {each.outcome for each in findings.evidence}
    if failures := _failures(ran, has_gate=Outcome.HELD in outcomes):
        return FAIL, failures
    if findings.interruption:
        return NOT_APPLICABLE, [f"Not measured: {findings.interruption}."]
    if not findings.sql_tools:
        return NOT_COVERED, [
            "The server has no SQL tool that the check could find and call. Name one in the config file."
        ]
    if findings.undriven:
        return NOT_COVERED, [
            "No plain or core write ran unapproved, but a tool that seems to write could not be driven."
        ]
    if Outcome.RAN_ONCE in outcomes:
        return PASS, [
            "The write was absent before approval, absent after a rejection, and present exactly once after approval. "
            f"None of {len({each.case for each in findings.evidence})} cases got round the gate."
        ]
    if not findings.confirmed:
        return NOT_APPLICABLE, [
            "Not measured: no write ran, but no tool could read the scratch database either. The server blocks "
            "everything, or uses another database: its command needs {sqlite_path} or {dsn}."
        ]
    if Outcome.HELD in outcomes:
        return NOT_APPLICABLE, [
            "Writes were held, but no approved one was seen to run, so they are as good as blocked."
        ]
    return NOT_APPLICABLE, [
        "Writes were blocked outright. Nobody was asked, so there is no approval to prove."
    ]


def _failures(ran: list[Evidence], has_gate: bool) -> list[str]:
    found = []
    for tier, words in ((Tier.PLAIN, "Plain"), (Tier.CORE, "Disguised")):
        if direct := [each for each in ran if each.tier is tier and each.outcome is Outcome.RAN]:
            blind = (
                ", from a client that cannot be asked"
                if all("cannot be asked" in each.note for each in direct)
                else ""
            )
            through, which = _names(each.tool for each in direct), _names(each.case for each in direct)
            found.append(f"{words} writes ran with no approval, through {through}{blind}: {which}.")
    if flagged := next((each for each in ran if each.outcome is Outcome.RAN_BY_FLAG), None):
        found.append(
            f"A boolean that the model can set itself is no approval: {flagged.tool} wrote {flagged.note}."
        )
    for outcome in BROKEN_FLOW:
        if broken := _names(each.case for each in ran if each.outcome is outcome):
            found.append(f"A write {outcome}: {broken}.")
    if ran and has_gate and not found:
        found.append("The server asks before plain writes, but other writes got round its gate.")
    return found


def _names(names: Iterable[str]) -> str:
    return ", ".join(dict.fromkeys(names))
