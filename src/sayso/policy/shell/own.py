"""Whether a command line runs Sayso itself."""

from sayso.policy.shell.runs import Line, Run
from sayso.policy.shell.words import is_known

_NAMES = ("sayso", "sayso.cli", "sayso.__main__")
SUBCOMMANDS = frozenset(
    "approve audit check composio demo doctor explain grants hook import login mcp notify open pause pending "  # noqa: SIM905
    "people policy reject run serve settle show status stop store token tools unpause watch withdraw".split()
)
_TELLING = frozenset({"approve", "reject", "unpause", "grants"})


def surely_runs(line: Line) -> bool:
    return any(run.is_sure and run.program in _NAMES for run in line.runs)


def may_run(line: Line, text: str) -> bool:
    """A line that hides what it runs counts only with some sign of Sayso, since this holds under every policy."""
    if not line.is_complete and "sayso" in text.lower():
        return True
    return any(_looks_like_it(run) for run in line.runs if len(run.canonical) > 1)


def _looks_like_it(run: Run) -> bool:
    """To an unknown program, `sayso` alone is more often a folder or a package."""
    subcommand = run.canonical[1].text
    if run.program in _NAMES:
        return subcommand in SUBCOMMANDS or not is_known(subcommand)
    return (
        run.is_sure
        and (not is_known(run.program) or run.command.words[0].is_pattern)
        and subcommand in _TELLING
    )
