"""Which files `find` and `git ls-files` name, where `xargs` or `-exec` gives those to a command."""

import posixpath
import re
from fnmatch import fnmatchcase
from itertools import takewhile

from sayso.policy.shell import programs, wrappers
from sayso.policy.shell.parser import Word
from sayso.policy.shell.script import Command
from sayso.policy.shell.targets import Search, Target, at
from sayso.policy.shell.words import is_known, plain

# These pass on some of their lines, unchanged.
_FILTER = re.compile(r"(head|tail)( -n)?( -?\d+)?|sort( -[unrz]+)*|uniq|[ef]?grep( -[viEF]+)* [^-\s]\S*")
_VALUED_TEST = re.compile(
    r"-(i?(path|wholename|regex)|x?type|m(ax|in)depth|size|[amc](time|min)|newer\w*|perm|user|group)"
)
_EXECUTING = wrappers.EXECUTING["find"]
# One character for each part of an expression. Beside these, N is a name, T another test and A an action.
_SYMBOLS = {
    "(": "(",
    ")": ")",
    "!": "!",
    "-not": "!",
    "-o": "|",
    "-or": "|",
    "-a": "",
    "-and": "",
    **dict.fromkeys(("-empty", "-prune", "-depth", "-xdev", "-readable", "-executable", "-follow"), "T"),
    **dict.fromkeys(("-print", "-print0", "-delete"), "A"),
}
_PART = re.compile(r"!*(?:\([NT!|]*\)|[NTA])|\|")


def of_command(source: Command, is_piped: bool) -> list[Target] | None:
    """The files that `source` lists, or None if its text does not show that."""
    texts = [word.text for word in source.words]
    if not texts or not all(map(is_known, texts)):
        return None
    if texts[0] == "find":
        is_mixed = is_piped and not set(texts).isdisjoint(_EXECUTING)  # That command prints too.
        return None if is_mixed else of_find(source)
    if texts[:2] == ["git", "ls-files"] and programs.git_reads(texts[1:]):
        if any(re.fullmatch(r"-\w*s\w*", text) for text in texts):  # It prints more than names.
            return None
        return [Target(folder, is_sure=False, git=tuple(texts[1:])) for folder in source.folders]
    is_filter = _FILTER.fullmatch(" ".join(text.replace(" ", "_") for text in texts))
    if is_filter and source.piped_from and not any(word.is_pattern for word in source.words):
        return of_command(source.piped_from, is_piped)
    return None


def of_find(command: Command) -> list[Target] | None:
    given = [word for word in command.words[1:] if word.text not in ("-H", "-L", "-P")]
    roots = list(takewhile(lambda word: not word.text.startswith(("-", "(", "!")), given))
    if (globs := _globs(given[len(roots) :])) is None:
        return None
    found: list[Target] = []
    for root in roots or [plain(".")]:
        name = posixpath.basename(root.text.rstrip("/")).lower()
        is_whole = root.is_pattern or any(fnmatchcase(name, glob.lower()) for glob in globs)
        # `find` need not follow a link for the command to open it.
        found += at(command.folders, [root], Search(() if is_whole else globs, follows_links=True))
    return [each._replace(is_sure=False) for each in found]


def _globs(expression: list[Word]) -> tuple[str, ...] | None:
    """Globs that cover every name that `find` acts on. Empty for any name; None if a part is unknown."""
    symbols, names, rest = "", {}, (word.text for word in expression)
    for text in rest:
        if text in ("-name", "-iname"):
            names[len(symbols)] = next(rest, "*")
            symbols += "N"
        elif _VALUED_TEST.fullmatch(text):
            next(rest, None)
            symbols += "T"
        elif text in _EXECUTING:
            previous = ""
            for each in rest:
                if each == ";" or (previous, each) == ("{}", "+"):
                    break
                previous = each
            symbols += "A"
        elif text in _SYMBOLS:
            symbols += _SYMBOLS[text]
        else:
            return None
    if "!!" in symbols or _PART.sub("", symbols):  # It has groups in groups, or an action in one.
        return ()
    globs: list[str] = []
    limit: list[str] = []
    for part in _PART.finditer(f"{symbols}|"):
        if re.fullmatch(r"N|\(N(\|N)*\)", part[0]):
            limit = limit or [names[index] for index in range(*part.span()) if index in names]
        elif part[0].endswith("A") or (part[0] == "|" and "A" not in symbols):
            if not limit:
                return ()
            globs += limit
        if part[0] == "|":
            limit = []
    return tuple(dict.fromkeys(globs))
