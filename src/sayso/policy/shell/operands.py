"""What a command's arguments are: files that it opens, folders that it searches, or only text."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from sayso.policy.shell import options, places, wrappers
from sayso.policy.shell.parsing import Word
from sayso.policy.shell.runs import Line, Run
from sayso.policy.shell.script import Folders
from sayso.policy.shell.targets import FILE_TYPES, Search, Target, glob_escaped
from sayso.policy.shell.words import UNKNOWN, UNKNOWN_WORDS, is_known, plain


class _Program(NamedTuple):
    valued: str = ""
    """The options whose value is no file."""
    files: str = ""
    """The options whose value is one."""
    scripted: str | None = None
    """Its first operand is a pattern or a script, unless one of these options gives that."""
    recursive: str | None = None
    """The options with which it goes through folders. Empty if it always does."""


def _each(names: str, program: _Program) -> dict[str, _Program]:
    return dict.fromkeys(names.split(), program)


_SEARCHING = "-e --regexp -A -B -C -m --max-count --after-context --before-context"
_PROGRAMS = {
    **_each("cat tac rev md5sum sha1sum sha256sum less more bat strings source . tee touch", _Program()),
    **_each("base64 xxd od hexdump uniq comm cmp zcat gzip", _Program()),
    **_each("head tail", _Program("-n -c --lines --bytes")),
    "nl": _Program("-b -s -w -n -v"),
    "cut": _Program("-d -f -c -b --delimiter --fields"),
    "paste": _Program("-d"),
    "wc": _Program(files="--files0-from"),
    "sort": _Program("-k -t -S", "-o --output --files0-from"),
    "file": _Program(files="-f -m"),
    "diff": _Program("-I -x -U -C -L", "--from-file --to-file -X --exclude-from", recursive=""),
    **_each("mv tar zip rsync", _Program(recursive="")),
    **_each("cp scp ln rm", _Program(recursive="-r -R -a --recursive --archive")),
    **_each("sed gsed", _Program("-e --expression", "-f --file", "-e --expression -f --file")),
    **_each("awk gawk mawk", _Program("-F -v", "-f", "-f")),
    "jq": _Program("--indent", "-f --from-file", "-f --from-file"),
    **_each(
        "grep egrep fgrep",
        _Program(
            f"{_SEARCHING} -d -D --directories --include --exclude --exclude-dir --label",
            "-f --file --exclude-from",
            "-e --regexp -f --file",
            "",
        ),
    ),
    **_each(
        "rg ag ack",
        _Program(
            f"{_SEARCHING} -g --glob --iglob -t --type -T --type-not -M --max-columns --max-depth --context "
            "--color --sort -r --replace -j",
            "-f --file --ignore-file",
            "-e --regexp -f --file",
            "",
        ),
    ),
}
# They show a file's name or size at most. The values of their long options can still be lists that they read.
_NAMES_ONLY = frozenset(
    "[ basename cd date df dirname du echo false find id ls mkdir nproc printf pushd pwd readlink realpath seq "  # noqa: SIM905
    "stat test tr tree true type uname which whoami".split()
)
_PROSE_OPTIONS = "--message --body --title --description --notes --grep"
_PROSE_OPTIONS_OF = {"git": "-m -S -G", "gh": "-b -t"}
_STREAMS = re.compile(r"-|/dev/(null|std(in|out|err)|tty|fd/\d+)")
_GIT_VALUED = "-n -S -G -L --max-count --since --until --after --before --author --grep --date --diff-filter"
_GIT_PATCH = "-p -u --patch -U --unified --word-diff --check -L -c --cc"
_GIT_NO_PATCH = "--stat --shortstat --numstat --name-only --name-status --summary -s --no-patch"
_GIT_NAMES_ONLY = frozenset(
    "branch check-ignore describe fetch ls-files ls-tree merge-base pull push remote rev-list rev-parse "  # noqa: SIM905
    "shortlog switch worktree".split()
)


def prose(run: Run) -> list[Word]:
    """The arguments that are only text, such as a commit's message."""
    given = run.canonical[1:]
    if run.program in ("echo", "printf"):
        return given
    names = f"{_PROSE_OPTIONS} {_PROSE_OPTIONS_OF.get(run.program, '')}"
    if run.program in ("grep", "egrep", "fgrep", "rg"):
        values = _split(_PROGRAMS[run.program], given)[1]
    else:
        values = options.split(given, names).values(names)
    # A value can be the end of its option's word.
    ends = {value.text for value in values}
    return [word for word in given if word.text in ends or re.sub(r"^(--[\w-]+=|-\w)", "", word.text) in ends]


def targets(line: Line) -> list[Target]:
    found = [] if line.is_complete else [Target(UNKNOWN)]
    for run in line.runs:
        own = [*_at(run.command.folders, run.command.redirects), *_of_program(run)]
        found += own if run.is_sure else [_doubted(each) for each in own if is_known(each.path)]
    return list(dict.fromkeys(found))


def _doubted(target: Target) -> Target:
    return target._replace(is_sure=False, is_guess=True)


def _at(folders: Folders, names: Iterable[Word], search: Search | None = None) -> Iterator[Target]:
    for word in names:
        for folder in folders if word.text and not _STREAMS.fullmatch(word.text) else ():
            path = posixpath.join(glob_escaped(folder) if word.is_pattern else folder, word.text)
            yield Target(path, word.is_pattern, folder == folders[0], search=search)


def _guesses(run: Run, given: Iterable[Word]) -> Iterator[Target]:
    """Any word may name a file, also after `=`, `@` or `:`."""
    for word in given:
        parts = {word.text, *re.split(r"[=@:,<]", word.text), word.text[2:] * word.text.startswith("-")}
        if run.program in wrappers.INTERPRETERS or run.program in ("sed", "gsed"):
            parts |= set(re.findall(r"[\w./-]+", word.text))
        names = [word._replace(text=part) for part in sorted(parts) if len(part) < 1000]
        yield from (_doubted(each) for each in _at(run.folders, names) if is_known(each.path))


def _split(program: _Program, given: list[Word]) -> tuple[options.Arguments, list[Word]]:
    """With only files for operands. Also its pattern or script."""
    found = options.split(given, f"{program.valued} {program.files}")
    if program.scripted is None or found.has(program.scripted):
        return found, found.values("-e --regexp --expression")
    return found._replace(operands=found.operands[1:]), found.operands[:1]


def _of_program(run: Run) -> Iterator[Target]:
    given = run.canonical[1:]
    if run.program in wrappers.INTERPRETERS and run.command.input:
        yield from _guesses(run, [plain(run.command.input)])
    if run.program == "git":
        yield from _of_git(run)
    elif run.program in _NAMES_ONLY:
        lists = "--files0-from --exclude-from -X" if run.program == "du" else "-files0-from"
        yield from _at(
            run.folders, options.split(given, lists).values(lists) * (run.program in ("du", "find"))
        )
    elif run.program in _PROGRAMS:
        yield from _of_reader(run, _PROGRAMS[run.program])
    else:
        skipped = set(prose(run))
        if run.is_wrapper and run.program not in wrappers.INTERPRETERS:
            # Its command is a run of its own. Only the values of its own options are left.
            lists = "-a --arg-file --env-file"
            given = options.split(given, lists).values(lists)
        yield from _guesses(run, (word for word in given if word not in skipped))


def _of_reader(run: Run, program: _Program) -> Iterator[Target]:
    found, scripts = _split(program, run.canonical[1:])
    if run.program == "rg" and found.has("--files"):
        return
    search, named = None, found.operands
    if run.program.endswith("grep"):
        search = _grep_search(found, run.canonical)
    elif program.recursive == "" or found.has(program.recursive or ""):
        search = _rg_search(found) if run.program == "rg" else Search(follows_links=run.program != "rm")
    if search and program.scripted and not named and (run.program != "rg" or run.command.input is None):
        named = [plain(".")]
    yield from _at(run.folders, named, search)
    yield from _at(run.folders, found.values(program.files))
    # A pattern that the shell expands gives files after the first, and so can an unknown word.
    spread = [word for word in scripts if word.is_pattern or UNKNOWN_WORDS in word.text]
    yield from (each._replace(is_sure=False) for each in _at(run.folders, spread))
    listed = f"{program.valued} {program.files}".split()
    yield from _guesses(run, (value for name, value in found.options if value and name not in listed))
    if run.program.endswith(("sed", "awk")):  # Their scripts can name files.
        yield from _guesses(run, scripts)
    if found.has("--files0-from") or (run.program.endswith("sum") and found.has("-c --check")):
        yield Target(UNKNOWN)


def _grep_search(found: options.Arguments, given: list[Word]) -> Search | None:
    if not any(places.RECURSIVE.fullmatch(word.text) for word in given):
        return None
    filters = [name for name, _ in found.options if name in ("--include", "--exclude")]
    # With both kinds, their order decides.
    only = _texts(found.values("--include")) if filters[:1] == ["--include"] else ()
    return Search(
        only=only,
        skipped_files=() if "--include" in filters else _texts(found.values("--exclude")),
        skipped_folders=_texts(found.values("--exclude-dir")),
        follows_links=any(name in ("-R", "-S") or name.startswith("--der") for name, _ in found.options),
    )


def _rg_search(found: options.Arguments) -> Search:
    globs, types = _texts(found.values("-g --glob --iglob")), _texts(found.values("-t --type"))
    only = tuple(glob for glob in globs if not glob.startswith("!"))
    skipped = () if only else tuple(glob[1:] for glob in globs)
    is_plain = not any(
        name.startswith(("-u", "--no-ignore", "--un", "--ignore-file")) for name, _ in found.options
    )
    is_typed = all(each in FILE_TYPES for each in types) and not found.has("--type-add")
    return Search(
        only=only or tuple(glob for each in types if is_typed for glob in FILE_TYPES[each]),
        skipped_files=skipped,
        skipped_folders=(*skipped, *[".git"] * (not only and not found.has("--hidden -. -u"))),
        follows_links=found.has("-L --follow"),
        heeds_gitignore=is_plain,
    )


def _texts(given: Iterable[Word]) -> tuple[str, ...]:
    return tuple(word.text for word in given)


def _of_git(run: Run) -> Iterator[Target]:
    name, given = "".join(_texts(run.canonical[1:2])), run.canonical[2:]
    found = options.split(given, f"{_GIT_VALUED} {'-e -f -A -B -C' * (name == 'grep')}")
    operands = found.operands
    if name == "grep":
        found = options.split(given, "-e -f -A -B -C -m")
        operands = found.operands if found.has("-e -f") else found.operands[1:]
        yield from _at(run.folders, found.values("-f"))
    if name in ("show", "cat-file", "diff", "grep", "log"):
        inside = (word for word in (*operands, *found.values("-L")) if not word.text.startswith(":("))
        blobs = [re.sub(r"^(:\d)?[^:]*:(\w+:)?", "", word.text) for word in inside if ":" in word.text]
        yield from _at(run.folders, map(plain, blobs))
    shows_patch = found.has(_GIT_PATCH) or (name in ("show", "diff") and not found.has(_GIT_NO_PATCH))
    asked: list[tuple[str, ...]] = []
    if name in ("blame", "annotate"):
        yield from _at(run.folders, operands)
    elif name == "grep" and found.has("--no-index --untracked"):
        yield from _at(run.folders, operands or [plain(".")], Search())
    elif name == "grep":
        asked = [("grep", *["--cached"] * found.has("--cached"), *_texts(operands))]
    elif name == "status":
        asked = [("diff", "--cached"), ("diff",)] * found.has("-v --verbose")
    elif name in ("show", "diff", "log"):
        # An object's id can name a file's content, which git shows whatever the options say.
        if (shows_patch or name == "show") and not (
            operands and all(":" in word.text[1:] for word in operands)
        ):
            asked = [(name, *_texts(given), *["--no-patch"] * (not shows_patch))]
    elif name in ("archive", "format-patch", "bundle", "fast-export") or (
        (name == "cat-file" and not any(":" in word.text for word in operands))
        or (
            shows_patch
            and name in ("stash", "diff-tree", "diff-index", "diff-files", "whatchanged", "reflog")
        )
    ):
        asked = [("log", "--all")]
    elif name not in _GIT_NAMES_ONLY:
        skipped = set(prose(run))
        yield from _guesses(run, (word for word in given if word not in skipped))
    for question in asked:
        for folder in run.folders:
            is_clear = is_known(folder + "".join(question))
            yield Target(folder if is_clear else UNKNOWN, is_sure=False, git=question)
