"""What `xargs`, `find -exec` and `git -C` come down to, as commands that can be proven one by one."""

import re
from itertools import takewhile
from typing import NamedTuple

from sayso.policy.shell import flow, options, programs
from sayso.policy.shell.flow import ANY_NAMES, Command
from sayso.policy.shell.parser import Word
from sayso.policy.shell.words import is_known, plain

_PLACE = plain("{}")
_FIND_VALUED = re.compile(
    r"-(i?(name|path|regex)|type|m(ax|in)depth|size|[amc](time|min)|newer(mt)?|perm|user|group|printf)"
)
_GIT_FLAGS = ("--no-pager", "-P", "--no-optional-locks")
_SEARCH_FLAGS = "-l -i -n -w -F --files-with-matches"
# The flags and the options with a value, with which each prints only names if it has `-l`.
_SEARCHES = {
    "grep": (f"{_SEARCH_FLAGS} -r -R -E -I -s", "-e --include --exclude --exclude-dir"),
    "rg": (f"{_SEARCH_FLAGS} -S --files --hidden", "-e -g --glob -t --type"),
}
# With that many operands, these pass on some of their lines, unchanged.
_FILTERS = {
    **dict.fromkeys(("head", "tail"), ("-0 -1 -2 -3 -4 -5 -6 -7 -8 -9", "-n", 0)),
    "sort": ("-u -r -n -V", "", 0),
    "uniq": ("", "", 0),
    "grep": ("-v -i -E -F", "", 1),
}


class _Find(NamedTuple):
    own: list[Word]
    """Its words without those of `-exec`."""
    names: list[Word]
    """Patterns for all that it may find."""
    actions: list[str]
    executed: list[list[Word]]


def unwrapped(command: Command) -> list[Command]:
    """The command itself if it launches nothing, or not in a way that is understood."""
    program, found = command.words[0].text, None
    if all(is_known(word.text) for word in command.words):
        if program == "git":
            found = _of_git(command)
        elif program == "find":
            found = _of_find(command)
        elif program == "xargs":
            found = _of_xargs(command)
    return found or [command]


def _of_git(command: Command) -> list[Command]:
    program, *rest = command.words
    folder = command.folder
    while len(rest) > 1:
        if rest[0].text in _GIT_FLAGS:
            del rest[0]
        elif rest[0].text == "-C" and not rest[1].is_pattern:
            folder = flow.entered(folder, rest[1].text)
            del rest[:2]
        else:
            break
    return [command._replace(words=[program, *rest], folder=folder)]


def _of_find(command: Command) -> list[Command] | None:
    if not (find := _parsed_find(command.words)):
        return None
    found = [command._replace(words=find.own)]
    for words in find.executed:
        if not (launched := _launched(command, words, find.names)):
            return None
        found.append(launched)
    return found


def _parsed_find(words: list[Word]) -> _Find | None:
    if any(map(programs.may_be_an_option, words)):
        return None
    start = 1 + len(list(takewhile(lambda word: word.text in ("-H", "-L", "-P"), words[1:])))
    roots = list(takewhile(lambda word: not word.text.startswith(("-", "(", "!")), words[start:]))
    start += len(roots)
    find, rest = _Find(words[:start], _all_below(roots), [], []), iter(words[start:])
    for word in rest:
        if word.text in ("-exec", "-print", "-print0", "-printf", "-ls"):
            find.actions.append(word.text)
        if word.text == "-exec":
            executed: list[Word] = []
            find.executed.append(executed)
            for each in rest:
                if each.text == ";" or (each.text == "+" and executed[-1:] == [_PLACE]):
                    break
                executed.append(each)
        elif _FIND_VALUED.fullmatch(word.text):
            find.own.extend((word, next(rest, word)))
        elif re.fullmatch(r"-[a-z]\w*|[()!]", word.text):
            find.own.append(word)
        else:
            return None
    return find


def _of_xargs(command: Command) -> list[Command] | None:
    found = options.split(command.words[1:], "-n -L -P -I", operands_before_end=0)
    for name, value in found.options:
        expected = r"\{\}" if name == "-I" else r"\d+" if name in ("-n", "-L", "-P") else None
        is_flag = name in ("-0", "-r", "--null", "--no-run-if-empty") and value is None
        if not (is_flag or (expected and value and re.fullmatch(expected, value.text))):
            return None
    words = found.operands or [plain("echo")]
    if words[0].text in ("echo", "basename", "dirname"):  # They open no file, whatever they are given.
        return [command._replace(words=words)]
    if not command.source or (names := _listed(command.source)) is None:
        return None
    find = _parsed_find(command.source.words) if command.source.words[0].text == "find" else None
    if not (find and find.actions == ["-print0"] and found.has("-0 --null")):
        names = [*names, ANY_NAMES]
    if not found.has("-I") and _PLACE in words:
        return None
    launched = _launched(command, words if _PLACE in words else [*words, _PLACE], names)
    return [launched] if launched else None


def _launched(command: Command, words: list[Word], names: list[Word]) -> Command | None:
    """With `names` in place of `{}`. Within a word it could lead anywhere, as in `{}/../..`."""
    if [word for word in words if "{}" in word.text] not in ([], [_PLACE]):
        return None
    if not words or words[0].text in ("{}", "git", "find"):
        return None
    return Command([each for word in words for each in (names if word == _PLACE else [word])], command.folder)


def _listed(source: Command) -> list[Word] | None:
    """Patterns for the files that a command names. None if it may print anything else."""
    program, *given = source.words
    if source.inputs or not programs.only_reads(source.words, trusts_git=True):
        return None
    if program.text == "find":
        find = _parsed_find(source.words)
        return find.names if find and {*find.actions} <= {"-print", "-print0"} else None
    if program.text == "git":
        is_listing = given[:1] == [plain("ls-files")] and not any(":" in word.text for word in given)
        found = options.only(given[1:], "-z -c -m -o --cached --modified --others --exclude-standard")
        return _all_below([plain("."), *found.operands]) if is_listing and found else None
    if any(map(programs.may_be_an_option, given)):
        return None
    found = options.only(given, *_SEARCHES[program.text]) if program.text in _SEARCHES else None
    if found and found.has("-l --files-with-matches --files"):
        return _all_below([plain("."), *found.operands])
    if program.text in _FILTERS and source.source and not any(word.is_pattern for word in given):
        flags, valued, operands = _FILTERS[program.text]
        if (found := options.only(given, flags, valued)) and len(found.operands) == operands:
            return _listed(source.source)
    return None


def _all_below(roots: list[Word]) -> list[Word]:
    return [Word(f"{root.text}/**", True) for root in roots or [plain(".")]]
