"""What a command's arguments are: files that it opens, folders that it searches, or only text."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from sayso.policy.shell import git, listings, options, programs, sed, wrappers
from sayso.policy.shell.parser import Word
from sayso.policy.shell.runs import CommandLine, Run
from sayso.policy.shell.targets import FILE_TYPES, Search, Target, at
from sayso.policy.shell.words import UNKNOWN, UNKNOWN_WORDS, is_known, plain
from sayso.policy.shell.wrappers import each_of


class _Program(NamedTuple):
    valued: str = ""
    """The options whose value is not a file."""
    files: str = ""
    """The options whose value is a file."""
    scripted: str | None = None
    """Its first operand is a pattern or a script, unless one of these options gives that."""
    recursive: str | None = None
    """The options with which it goes through folders. Empty if it always does."""
    takes_abbreviations: bool = True
    """It accepts `--rec` for `--recursive`."""


_SEARCHING = "-e --regexp -A -B -C -m --max-count --context --after-context --before-context"
_PROGRAMS = {
    **each_of(
        "cat, tac, rev, md5sum, sha1sum, sha256sum, less, more, bat, strings, source, ., tee, touch, ln",
        _Program(),
    ),
    **each_of("base64, xxd, od, hexdump, uniq, comm, cmp, zcat", _Program()),
    **each_of("head, tail", _Program("-n -c --lines --bytes")),
    "nl": _Program("-b -s -w -n -v"),
    "cut": _Program("-d -f -c -b --delimiter --fields"),
    "paste": _Program("-d"),
    "wc": _Program(files="--files0-from"),
    "sort": _Program("-k -t -S", "-o --output --files0-from"),
    "file": _Program(files="-f -m"),
    "diff": _Program("-I -x -U -C -L", "--from-file --to-file -X --exclude-from", recursive=""),
    **each_of("mv, tar, rsync", _Program("--exclude", recursive="")),
    **each_of("7z, 7za, 7zr, 7zz, rar, jar, ditto, zipfile, tarfile", _Program(recursive="")),
    **each_of("rm, gzip", _Program(recursive="-r -R --recursive")),
    "zip": _Program("-x", recursive="-r -R --recurse-paths"),
    **each_of("cp, scp", _Program(recursive="-r -R -a --recursive --archive")),
    **each_of("sed, gsed", _Program("-e --expression", "-f --file", "-e --expression -f --file")),
    **each_of("awk, gawk, mawk", _Program("-F -v", "-f", "-f")),
    "jq": _Program("--indent", "-f --from-file", "-f --from-file"),
    **each_of(
        "grep, egrep, fgrep",
        _Program(
            f"{_SEARCHING} -d -D --directories --include --exclude --exclude-dir --label "
            "--binary-files --devices --group-separator",
            "-f --file --exclude-from",
            "-e --regexp -f --file",
            "-r -R -d --recursive --dereference-recursive --directories",
        ),
    ),
    **each_of(
        "rg, ag, ack",
        _Program(
            f"{_SEARCHING} -g --glob --iglob -t --type -T --type-not -M --max-columns --max-depth -d --color "
            "--colors --sort --sortr -r --replace -j --threads -E --encoding --engine --max-filesize --pre "
            "--pre-glob --type-add --path-separator --context-separator",
            "-f --file --ignore-file",
            "-e --regexp -f --file",
            "",
            takes_abbreviations=False,
        ),
    ),
}
# They show a file's name or size at most. The values of their long options can still be lists that they read.
_NAMES_ONLY = frozenset(
    "[ basename cd df dirname du echo false find id ls mkdir nproc printf pushd pwd readlink realpath seq "  # noqa: SIM905
    "stat test tr tree true type uname which whoami".split()
)
# Beside the proven reads, these change none of their operands.
_READERS = frozenset({"source", ".", "less", "more", "bat", "strings", "od", "hexdump", "zcat", "rg", "jq"})
# A package manager fills these, with more files than can be listed, and they are often removed.
_INSTALLED = ("node_modules", ".venv", "venv")
_TEXT_OPTIONS = "--message --body --title --description --notes --grep"
_TEXT_OPTIONS_OF = {"git": "-m -S -G", "gh": "-b -t"}


def free_text(run: Run) -> list[Word]:
    """The arguments that are only text, such as a commit's message."""
    given = run.canonical[1:]
    if run.program in ("echo", "printf"):
        return given
    names = f"{_TEXT_OPTIONS} {_TEXT_OPTIONS_OF.get(run.program, '')}"
    if run.program in ("grep", "egrep", "fgrep", "rg"):
        values = _split(_PROGRAMS[run.program], given)[1]
    else:
        values = options.split(given, names).values(names)
    # A value can be the end of its option's word.
    ends = {value.text for value in values}
    return [word for word in given if word.text in ends or re.sub(r"^(--[\w-]+=|-\w)", "", word.text) in ends]


def targets(line: CommandLine) -> list[Target]:
    found = [] if line.is_complete else [Target(UNKNOWN)]
    last_git_query = 0
    for index, run in enumerate(line.runs):
        opened = _with_listed_files(run, list(_of_program(run)))
        if _only_reads(run):
            opened = [each._replace(is_read=True) for each in opened]
        own = [*at(run.command.folders, run.command.redirects), *opened]
        found += own if run.is_sure else [_as_guess(each) for each in own if is_known(each.path)]
        if any(each.git and each.git[0] != "cat-file" for each in own):
            last_git_query = index if line.is_in_order else len(line.runs)
    for run in line.runs[:last_git_query]:
        if run.program == "git":
            found += git.staged_files(run)
    return list(dict.fromkeys(found))


def _only_reads(run: Run) -> bool:
    given = run.canonical[1:]
    if run.program in ("sed", "gsed"):
        return sed.files(given) is not None and not any(re.match(r"-\w*i|--i", word.text) for word in given)
    if run.program in ("awk", "gawk", "mawk"):
        return not any(re.search(r"^-[^Fv]|[>|@]|system", word.text) for word in given)
    return run.program in _READERS or (bool(run.canonical) and programs.only_reads(run.canonical, True))


def _with_listed_files(run: Run, opened: list[Target]) -> list[Target]:
    """`opened`, with its unknown arguments replaced by the files that `xargs` or `-exec` passes to it."""
    if run.feed is None or run.program in _NAMES_ONLY or run.program == "git":
        return opened
    listed = listings.of_command(*run.feed)
    if listed is None or not all(map(is_known, run.folders)):
        return opened
    known = [each for each in opened if is_known(each.path) or each.path == UNKNOWN]
    search = next((each.search for each in opened if each.search), None)
    if search and run.feed.is_piped and _PROGRAMS[run.program].scripted:
        listed += at(run.folders, [plain(".")], search)  # That is what it searches if the listing is empty.
    return [*known, *listed]


def _as_guess(target: Target) -> Target:
    return target._replace(is_sure=False, is_guess=True)


def _guesses(run: Run, given: Iterable[Word]) -> Iterator[Target]:
    """Any word may name a file, also after `=`, `@` or `:`."""
    for word in given:
        parts = {word.text, *re.split(r"[=@:,<]", word.text), word.text[2:] * word.text.startswith("-")}
        if run.program in wrappers.INTERPRETERS or run.program in ("sed", "gsed"):
            parts |= set(re.findall(r"[\w./-]+", word.text))
        names = [word._replace(text=part) for part in sorted(parts) if len(part) < 1000]
        yield from (_as_guess(each) for each in at(run.folders, names) if is_known(each.path))


def _split(program: _Program, given: list[Word]) -> tuple[options.Arguments, list[Word]]:
    """The arguments with only files as operands, and separately the pattern or script."""
    known = (
        f"{program.valued} {program.files} {program.recursive or ''}" if program.takes_abbreviations else ""
    )
    given = [options.in_full(word, known) for word in given]
    found = options.split(given, f"{program.valued} {program.files}")
    if program.scripted is None or found.has(program.scripted):
        return found, found.values("-e --regexp --expression")
    return found._replace(operands=found.operands[1:]), found.operands[:1]


def _of_program(run: Run) -> Iterator[Target]:
    given = run.canonical[1:]
    if run.program in wrappers.INTERPRETERS and run.command.input:
        yield from _guesses(run, [plain(run.command.input)])
    if run.program == "git":
        yield from git.targets(run)
        skipped = set(free_text(run))
        yield from _guesses(run, (word for word in git.possible_files(run) if word not in skipped))
    elif run.program in _NAMES_ONLY:
        if run.program == "find" and plain("-delete") in given:
            yield from listings.of_find(run.command) or [Target(UNKNOWN)]
        if lists := {"du": "--files0-from --exclude-from -X", "find": "-files0-from"}.get(run.program):
            yield from at(run.folders, options.split(given, lists).values(lists))
    elif run.program in _PROGRAMS:
        yield from _of_known_program(run, _PROGRAMS[run.program])
    else:
        skipped = {*free_text(run), *given[: run.program in wrappers.GLOBAL_OPTIONS]}  # and its subcommand
        if run.is_wrapper and run.program not in wrappers.INTERPRETERS:
            # Its command is a run of its own. Only the values of its own options are left.
            lists = "-a --arg-file --env-file"
            given = options.split(given, lists).values(lists)
        yield from _guesses(run, (word for word in given if word not in skipped))


def _of_known_program(run: Run, program: _Program) -> Iterator[Target]:
    given = run.canonical[1:]
    found, scripts = _split(program, given)
    if run.program == "rg" and found.has("--files"):
        return
    if run.program == "jq" and found.has("--arg --argjson --rawfile --slurpfile"):  # Each takes two values.
        yield from _guesses(run, given)
        return
    search, named = None, found.operands
    if program.recursive == "" or found.has(program.recursive or ""):
        if run.program in ("grep", "egrep", "fgrep"):
            search = _grep_search(found)
        else:
            search = _rg_search(found) if run.program == "rg" else Search(follows_links=True)
    if search and program.scripted and not named and (run.program != "rg" or run.command.input is None):
        named = [plain(".")]
    if search and run.program == "rm":
        search = Search(skipped_folders=_INSTALLED)
        installed = [word for word in named if posixpath.basename(word.text.rstrip("/")) in _INSTALLED]
        yield from at(run.folders, installed)
        named = [word for word in named if posixpath.basename(word.text.rstrip("/")) not in _INSTALLED]
    if run.program == "cp" and all(name in ("-r", "-R", "-a", "-p", "-f", "-v") for name, _ in found.options):
        yield from (each._replace(is_read=True) for each in at(run.folders, named[:-1], search))
        named = named[-1:]
    yield from at(run.folders, named, search)
    yield from at(run.folders, found.values(program.files))
    # Where the shell makes several words of a pattern or an option's value, all but the first are files.
    texts = set(given).intersection([*scripts, *found.values(program.valued)])
    spread = sorted(word for word in texts if word.is_pattern or UNKNOWN_WORDS in word.text)
    yield from (each._replace(is_sure=False) for each in at(run.folders, spread, search))
    listed = f"{program.valued} {program.files}".split()
    yield from _guesses(run, (value for name, value in found.options if value and name not in listed))
    if run.program.endswith(("sed", "awk")):  # Their scripts can name files.
        yield from _guesses(run, scripts)
    if found.has("--files0-from") or (run.program.endswith("sum") and found.has("-c --check")):
        yield Target(UNKNOWN)


def _grep_search(found: options.Arguments) -> Search:
    filters = [name for name, _ in found.options if name in ("--include", "--exclude")]
    # With both kinds, their order decides.
    only = _texts(found.values("--include")) if filters[:1] == ["--include"] else ()
    return Search(
        only=only,
        skipped_files=() if "--include" in filters else _texts(found.values("--exclude")),
        skipped_folders=_texts(found.values("--exclude-dir")),
        follows_links=found.has("-R -S --dereference-recursive"),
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
