"""The programs that only read, and the options with which they do. An option that is not listed holds the command."""

import re
from collections.abc import Callable

from sayso.policy.shell import sed
from sayso.policy.shell.parser import Word
from sayso.policy.shell.words import UNKNOWN_WORDS, is_known

CHECKSUMS = ("cksum", "md5sum", "sha1sum", "sha256sum", "sha512sum", "shasum")
TAKING_TEXT = ("[", "basename", "dirname", "echo", "printf", "test")
"""These open no file, so a proven read may give them text that is not known."""

# None of these has an option that writes or runs anything.
_ALWAYS = frozenset(
    ": basename cat cd cmp column comm cut df diff dirname du echo egrep expand false fgrep fold grep head "  # noqa: SIM905
    "hexdump id ls nl nproc od paste pwd readlink realpath rev seq sleep stat tac tail tr true type uname wc which "
    "whoami".split()
).union(CHECKSUMS)
_OPTIONS = {
    "base64": r"-[dD]|-w\d*|--decode",
    "pgrep": r"-[acfilnox]+",
    "sort": r"-[bdfghnruVsz]*([kt].*)?|--(numeric-sort|reverse|unique|human-numeric-sort|version-sort)",
    "tree": r"-[adfFhisCpDJ]+|-[LIP]|--(dirsfirst|gitignore|noreport|prune)",
    "file": r"-[biL]+|--(brief|mime|mime-type)",
    "jq": r"-[rcsejnRMSC]+|--(raw-output|compact-output|slurp|sort-keys|arg|argjson|tab)",
    "rg": r"-[nNiIslLwxFvcoHSuUPa0q]*([ABCmetTgM].*)?|--(files|hidden|no-ignore(-vcs)?|json|count(-matches)?|"
    r"files-with(out)?-match(es)?|line-number|no-heading|heading|ignore-case|smart-case|fixed-strings|word-regexp|only-matching"
    r"|multiline|stats|no-(filename|line-number|messages)|with-filename|invert-match|pcre2|quiet"
    r"|(i?glob|type|type-not|max-(count|depth|columns)|(after-|before-)?context|color|sort|regexp)(=.*)?)",
    "find": r"-(i?name|i?path|i?regex|type|maxdepth|mindepth|size|[amc](time|min)|newer(mt)?|empty|perm|user|group"
    r"|not|and|or|o|a|prune|print0?|printf|ls|depth|xdev|readable|executable|quit|[HLP]|\d+[ckMG]?)",
}
_GIT_SHOWING = (
    r"-\d+|-[psuwbMCRzrtqviE]+|-[nUSGL].*|--(oneline|graph|all|(no-)?decorate|shortstat|numstat|name-only"
    r"|name-status|cached|staged|patch|no-patch|no-merges|merges|first-parent|follow|reverse|abbrev-commit"
    r"|no-color|no-ext-diff|summary|check|word-diff|not|ancestry-path|(topo|date)-order|left-right|cherry-pick"
    r"|(left|right)-only|count|no-renames|merge-base|all-match|invert-grep|regexp-ignore-case"
    r"|full-history|ignore-all-space|(format|pretty|since|until|after|before|author|committer|grep"
    r"|date|max-count|skip|unified|color|diff-filter|stat|branches|tags|remotes)(=.*)?)"
)
_GIT_FILTERS = r"--((no-)?(contains|merged)|points-at)(=.*)?"
_GIT_REFS = rf"{_GIT_FILTERS}|--(sort|format)=.*|--no-color"
_GIT = {
    **dict.fromkeys(("log", "show", "diff", "shortlog", "blame", "rev-list"), _GIT_SHOWING),
    "status": r"-[sbv]+|-u(no|all|normal)?|--(short|branch|ignored|(porcelain|untracked-files)(=.*)?)",
    "ls-files": r"-[cmodsz]+|--(cached|modified|others|deleted|ignored|exclude-standard|error-unmatch)",
    "ls-tree": r"-[rltd]+|--(name-only|full-tree|long)",
    "rev-parse": r"-q|--(show-(toplevel|prefix)|abbrev-ref|short(=\d+)?|verify|git-(common-)?dir"
    r"|is-inside-work-tree|symbolic-full-name)",
    "describe": r"--(tags|always|all|long|contains|exact-match|abbrev=\d+|match(=.*)?)",
    "merge-base": r"--(is-ancestor|fork-point)",
    "grep": r"-[nilwcvhoqEFIP]+|-[ABCe].*|--(line-number|ignore-case|cached|name-only)",
    "cat-file": r"-[pste]",
    "check-ignore": r"-[vqn]+|--(verbose|no-index)",
    "cherry": r"-v",
    "count-objects": r"-[vH]+",
    "for-each-ref": rf"{_GIT_REFS}|--(sort|format|count(=\d+)?)",
    "name-rev": r"--(name-only|tags)",
    "show-ref": r"-q|--(heads|tags|verify|hash)",
}
# The options that list, and the others. Without one of the first, a name would make something.
_GIT_LISTING = {
    "branch": (rf"--list|{_GIT_FILTERS}", rf"{_GIT_REFS}|-[arv]+|--(all|remotes|verbose|show-current)"),
    "tag": (rf"-l|--list|{_GIT_FILTERS}", rf"{_GIT_REFS}|-n\d*"),
}
# For these, the order and the number of the arguments decide whether they write.
_GIT_FORMS = re.compile(
    r"--version|version|remote( -v| --verbose| get-url( --push| --all)? \w[\w.-]*)?|"
    r"worktree list( --porcelain| -v| --verbose)*|symbolic-ref( --short| -q)* \w[\w./-]*|"
    r"config( --(global|local|system|show-origin|show-scope|bool))*"
    r" ((-l|--list|list)( --show-origin)?|(--get|--get-all|--get-regexp|get) [^\s-]\S*|\w[\w-]*\.\S+)"
)
# These are as harmless as the short ones. `git_reads` refuses them, since they would upset the hook's listing of
# the files that git shows.
_GIT_ALIKE = {"--find-renames": "-M", "--quiet": "-q", "--exit-code": "-q"}
_GIT_LOGS = (["stash", "list"], ["stash", "show"], ["reflog", "show"])
_SIGNATURE = re.compile(r"%[-+ ]?G|%\(\*?signature")  # Git runs gpg to show one.
_JQ_MODULE = re.compile(r"(?<![.\w])(import|include|modulemeta)\b")
# `%n` assigns, and zsh takes the argument of `%d` for arithmetic, which can assign too.
_PRINTF_FORMAT = r"""(?!-[^-])(?>[^%\\]|\\[nrte\\"']|\\033|%%|%-?\d*+(?:\.\d+)?[{}])*+"""
# These run commands or open files, and so do `>` and `|` after a `print`.
_AWK_EFFECTS = re.compile(r"system|getline|extension|ARG[CV]|ENVIRON|SYMTAB|@|\\\n|print.*[>|]", re.DOTALL)


def name_of(command: list[Word]) -> str:
    """The program's name if it is safe to log, since the log must hold no argument."""
    name = command[0].text
    return name if re.fullmatch(r"[\w./-]{1,40}", name) else "a program that is not on the list"


def may_be_an_option(word: Word) -> bool:
    """A pattern can match a file whose name is an option."""
    return word.is_pattern and not re.match(r"[\w./~]", word.text)


def only_reads(command: list[Word], trusts_git: bool) -> bool:
    program, *words = command
    if program.is_pattern:
        return False
    if program.text in _ALWAYS:
        return True
    if program.text in _BUILT_IN:
        return _BUILT_IN[program.text](words)
    if any(may_be_an_option(word) or not is_known(word.text) for word in words):
        return False
    texts = [word.text for word in words]
    if program.text == "jq" and any(_JQ_MODULE.search(text) for text in texts):
        return False
    if program.text in _OPTIONS:
        return _has_only(_OPTIONS[program.text], texts)
    if program.text == "git":
        may_set = "config" in texts[:2] and any(
            word.is_pattern for word in words
        )  # Two matches are two words.
        given = [_GIT_ALIKE.get(text, text) for text in texts[texts[:1] == ["--no-pager"] :]]
        return trusts_git and not may_set and git_reads(given)
    if program.text in _BY_SCRIPT:
        return _BY_SCRIPT[program.text](words) is not None
    return program.text in _FORMS and _has_form(_FORMS[program.text], texts)


def _has_only(options: str, texts: list[str]) -> bool:
    """Whether all options match. It checks after `--` too, which may be another option's value."""
    return all(
        text in ("-", "--") or re.fullmatch(options, text, re.DOTALL)
        for text in texts
        if text.startswith("-")
    )


def _has_form(form: str | re.Pattern[str], texts: list[str]) -> bool:
    """Whether the arguments match, with a space between each two, and no other."""
    return bool(re.fullmatch(form, " ".join(re.sub(r"\s", "_", text) or "''" for text in texts)))


def git_reads(texts: list[str]) -> bool:
    name, *rest = texts or [""]
    if any(map(_SIGNATURE.search, rest)):
        return False
    if name in _GIT_LISTING:
        listing, others = _GIT_LISTING[name]
        lists = any(re.fullmatch(listing, text) for text in rest)
        return all(re.fullmatch(f"{listing}|{others}", text) or (lists and text[:1] != "-") for text in rest)
    if name == "reflog" and all(re.fullmatch(r"-.+|\d+|HEAD", text) for text in rest):
        return _has_only(_GIT_SHOWING, rest)
    if texts[:2] in _GIT_LOGS:
        return _has_only(_GIT_SHOWING, rest)
    return _has_only(_GIT[name], rest) if name in _GIT else _has_form(_GIT_FORMS, texts)


def awk_files(given: list[Word]) -> list[Word] | None:
    """The files among awk's arguments. None if it may open others, or run a command."""
    rest = list(given)
    while rest and rest[0].text.startswith(("-F", "-v")):
        del rest[: 1 + (len(rest[0].text) == 2)]
    files = rest[1:]
    if not rest or any(word.is_pattern for word in given[: len(given) - len(files)]):
        return None
    # To GNU's awk, a file under `/inet` is a socket.
    if _AWK_EFFECTS.search(rest[0].text) or any(word.text.startswith("/inet") for word in files):
        return None
    return None if any(word.text.startswith("-") for word in rest) else files


def _printf_prints(words: list[Word]) -> bool:
    template, *values = words[words[:1] == [Word("--", False)] :] or [Word("", False)]
    kinds = "sd" if all(re.fullmatch(r"[0-9]+", word.text) for word in values) else "s"
    is_literal = is_known(template.text) and not template.is_pattern
    return is_literal and bool(re.fullmatch(_PRINTF_FORMAT.format(kinds), template.text))


def _test_compares(words: list[Word]) -> bool:
    """Only forms whose number of words fixes their meaning: `-v` and `-t` evaluate their operand."""
    if any(word.is_pattern or UNKNOWN_WORDS in word.text for word in words):
        return False
    texts = [word.text for word in words]
    match texts[texts[:1] == ["!"] :]:
        case ["-n" | "-z", _] | [_, "=" | "==" | "!=" | "-eq" | "-ne" | "-lt" | "-le" | "-gt" | "-ge", _]:
            return True
        case [operator, path]:
            return bool(re.fullmatch(r"-[bcdefhLprsSwx]", operator)) and is_known(path)
        case [one, "-nt" | "-ot" | "-ef", other]:
            return is_known(one + other)
    return False


_BUILT_IN: dict[str, Callable[[list[Word]], bool]] = {
    "printf": _printf_prints,
    "test": _test_compares,
    "[": lambda words: words[-1:] == [Word("]", False)] and _test_compares(words[:-1]),
    "command": lambda words: _has_form(r"-[vV]( \w[\w.+-]*)+", [word.text for word in words]),
}
_BY_SCRIPT = {"sed": sed.files_printed, "awk": awk_files}
_FORMS = {
    # With operands, it writes the second.
    "uniq": r"(-[cdui]+( |$))*",
    "date": r"((-u|-R|-I[a-z]*|\+\S*)( |$))*",
    "hostname": "",
    # Other forms show the environment of each process.
    "ps": r"(-?aux|ax|-ef|-A)?|-p [\d,]+",
}
