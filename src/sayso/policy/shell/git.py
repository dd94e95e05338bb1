"""Finds the files whose contents a git command shows. Where git picks them, the hook asks git."""

import re
from collections.abc import Iterator

from sayso.policy.shell import options, programs
from sayso.policy.shell.parser import Word
from sayso.policy.shell.runs import Run
from sayso.policy.shell.targets import Search, Target, at
from sayso.policy.shell.words import UNKNOWN, is_known, plain

_FILTERS = "-n -S -G -L --max-count --since --until --after --before --author --grep --date --diff-filter"
_VALUED = {"grep": "-e -f -A -B -C -m", "blame": "-L -S --date", "annotate": "-L -S --date"}
_PATCH = "-p -u --patch -U --unified --word-diff --check -c --cc"
_NO_PATCH = "--stat --shortstat --numstat --name-only --name-status --summary -s --no-patch"
_FILE_IN_COMMIT = re.compile(r"(?::\d:|:(?![/(!^])|[^:{]+:)(.*)", re.DOTALL)
_READ_HERE = frozenset({"show", "cat-file", "grep", "log", "status"})
_NAMES_ONLY = frozenset(
    "branch check-ignore describe fetch ls-files ls-tree merge-base pull push remote rev-list rev-parse "  # noqa: SIM905
    "shortlog switch worktree".split()
)
_EXPORTING = ("archive", "format-patch", "bundle", "fast-export")
_CHANGED = (("diff", "--cached"), ("diff",))


def possible_files(run: Run) -> list[Word]:
    """The arguments that may name files in the working tree, besides its `targets`."""
    name = run.canonical[1].text if len(run.canonical) > 1 else ""
    return [] if name in _READ_HERE | _NAMES_ONLY else run.canonical[2:]


def targets(run: Run) -> Iterator[Target]:
    name, *texts = [word.text for word in run.canonical[1:]] or [""]
    found = options.split(run.canonical[2:], _VALUED.get(name, _FILTERS))
    operands = found.operands[name == "grep" and not found.has("-e -f") :]
    in_commits = [plain(each[1]) for word in operands if (each := _FILE_IN_COMMIT.fullmatch(word.text))]
    if name in ("show", "cat-file", "diff", "grep"):
        yield from at(run.folders, in_commits)
    if name in ("log", "show"):
        yield from at(run.folders, (plain(word.text.rpartition(":")[2]) for word in found.values("-L")))
    if name in ("blame", "annotate"):
        yield from at(run.folders, [*operands, *found.values("-S")])
    if name == "grep":
        yield from at(run.folders, found.values("-f"))
    # Given a path outside the repository, `git diff` compares any two files or folders.
    leaves = (
        name == "diff"
        and len(operands) == 2
        and any(re.search(r"^/|(^|/)\.\.(/|$)", w.text) for w in operands)
    )
    if leaves or (name in ("grep", "diff") and found.has("--no-index --untracked")):
        yield from at(run.folders, operands or [plain(".")], Search())
        if not leaves:
            return
    is_all_named = bool(operands) and len(in_commits) == len(operands)
    for query in _queries(name, texts, found._replace(operands=operands), is_all_named):
        yield from _query_targets(run, query)


def staged_files(run: Run) -> Iterator[Target]:
    """The files that it may stage or commit. The hook asks git before the line runs, when they are not there yet."""
    name, *texts = [word.text for word in run.canonical[1:]] or [""]
    if name in ("", "stage", "push", "fetch") or programs.git_reads([name, *texts]):
        return
    given = [options.in_full(word, "--all --force --include-untracked") for word in run.canonical[2:]]
    found = options.split(given, "-m --message")
    operands = [word.text for word in found.operands]
    ignoring = ["--exclude-standard"] * (not found.has("-f --force" if name == "add" else "-a --all"))
    queries: list[tuple[str, ...]] = [*_CHANGED]
    if name == "add":
        untracked = ["--others"] * (not found.has("-u --update"))
        queries = [("ls-files", "--modified", *untracked, *ignoring, "--", *(operands or [":/"]))]
    elif name == "update-index":
        queries.append(("ls-files", "--others", ":/"))
    elif name == "stash" and found.has("-u --include-untracked -a --all"):
        queries.append(("ls-files", "--others", *ignoring, ":/"))
    elif name != "commit" or found.has("--amend"):  # It can bring back any file of the history.
        queries.append(("log", "--all"))
    if not all(map(is_known, texts)) and name == "add":
        yield Target(UNKNOWN)
    for query in queries:
        yield from _query_targets(run, query)


def _query_targets(run: Run, query: tuple[str, ...]) -> Iterator[Target]:
    for folder in run.folders:
        is_clear = is_known(folder + "".join(query))
        yield Target(folder if is_clear else UNKNOWN, is_sure=False, git=query, is_read=True)


def _queries(
    name: str, texts: list[str], found: options.Arguments, is_all_named: bool
) -> list[tuple[str, ...]]:
    shows_patch = found.has(_PATCH) or (name in ("show", "diff") and not found.has(_NO_PATCH))
    operands = [word.text for word in found.operands]
    if name == "grep":
        return [("grep", *["--cached"] * found.has("--cached"), *operands)]
    if name in ("status", "commit"):
        return [*_CHANGED] * found.has("-v --verbose")
    if name in ("add", "checkout", "reset", "restore"):
        return [*_CHANGED] * found.has("-p --patch")
    if name in ("show", "cat-file") and is_all_named:
        return []
    if name in ("show", "diff", "log") and shows_patch:
        return [(name, *texts)]
    if name == "show":  # An object's id can name a file's content, which git shows whatever the options say.
        return [("cat-file", *operands)]
    shows_history = shows_patch and name.startswith(("stash", "diff-", "whatchanged", "reflog"))
    return [("log", "--all")] * (name in (*_EXPORTING, "cat-file") or shows_history)
