"""Whether a command line runs Sayso itself."""

from sayso.policy.shell.runs import CommandLine, Run
from sayso.policy.shell.words import is_known

_NAMES = ("sayso", "sayso.cli", "sayso.__main__")
SUBCOMMANDS = frozenset(
    "approve audit check composio demo doctor explain grants hook import login mcp notify open pause pending "  # noqa: SIM905
    "people policy reject run serve settle show status stop store token tools unpause watch withdraw".split()
)
_DISTINCTIVE_SUBCOMMANDS = frozenset({"approve", "reject", "unpause", "grants"})


def surely_runs(line: CommandLine) -> bool:
    return any(run.is_sure and run.program in _NAMES for run in line.runs)


def may_run(line: CommandLine, text: str) -> bool:
    """This applies under every policy, so a line that hides what it runs counts only if it hints at Sayso."""
    if not line.is_complete and "sayso" in text.lower():
        return True
    return any(_looks_like_sayso(run) for run in line.runs if len(run.canonical) > 1)


def _looks_like_sayso(run: Run) -> bool:
    """Needs a subcommand, since `sayso` alone is more often the name of a folder or a package."""
    subcommand = run.canonical[1].text
    if run.program in _NAMES:
        return subcommand in SUBCOMMANDS or not is_known(subcommand)
    return (
        run.is_sure
        and (not is_known(run.program) or run.command.words[0].is_pattern)
        and subcommand in _DISTINCTIVE_SUBCOMMANDS
    )
