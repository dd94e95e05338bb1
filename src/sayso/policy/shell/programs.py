"""The programs that only read, and the options with which they do. An option that is not listed holds the command."""

import re
from collections.abc import Callable

from sayso.policy.shell.parser import Word

# None of these has an option that writes or runs anything.
_ALWAYS = frozenset(
    "basename cat cd cmp comm cut df diff dirname du echo egrep false fgrep grep head id ls md5sum nl nproc paste pwd "  # noqa: SIM905
    "readlink realpath rev seq sha1sum sha256sum stat tac tail tr true uname wc which whoami".split()
)
_NUMBERED = r"-\d+"
_OPTIONS = {
    "sort": r"-[bdfghnruVsz]+|-[kt].*|--(numeric-sort|reverse|unique|human-numeric-sort|version-sort)",
    "tree": r"-[adfFhisCpDJ]+|-[LIP]|--(dirsfirst|gitignore|noreport|prune)",
    "file": r"-[biL]+|--(brief|mime|mime-type)",
    "jq": r"-[rcsejnMSC]+|--(raw-output|compact-output|slurp|sort-keys|arg|argjson|tab)",
    "rg": r"-[nNiIslLwxFvcoHSuUPa0]*([ABCmetTgM].*)?|--(files|hidden|no-ignore(-vcs)?|json|count|"
    r"files-with(out)?-match(es)?|line-number|no-heading|heading|ignore-case|smart-case|fixed-strings|word-regexp|only-matching"
    r"|multiline|stats|(i?glob|type|type-not|max-(count|depth|columns)|(after-|before-)?context|color|sort|regexp)"
    r"(=.*)?)",
    "find": r"-(i?name|i?path|i?regex|type|maxdepth|mindepth|size|[amc](time|min)|newer|empty|perm|user|group"
    r"|not|and|or|o|a|prune|print0?|printf|ls|depth|xdev|readable|executable|[HLP]|\d+[ckMG]?)",
}
_GIT_SHOWING = (
    rf"{_NUMBERED}|-[psuwbMCRzrtqv]+|-[nUSGL].*|--(oneline|graph|all|decorate|shortstat|numstat|name-only"
    r"|name-status|cached|staged|patch|no-patch|no-merges|merges|first-parent|follow|reverse|abbrev-commit"
    r"|no-color|no-ext-diff|summary|check|word-diff"
    r"|(format|pretty|since|until|after|before|author|grep|date|max-count|unified|color|diff-filter|stat)(=.*)?)"
)
_GIT = {
    **dict.fromkeys(("log", "show", "diff", "shortlog", "blame", "rev-list"), _GIT_SHOWING),
    "status": r"-[sbv]+|-u(no|all|normal)?|--(short|branch|ignored|(porcelain|untracked-files)(=.*)?)",
    "ls-files": r"-[cmodsz]+|--(cached|modified|others|deleted|exclude-standard)",
    "ls-tree": r"-[rlt]+|--name-only",
    "rev-parse": r"--(show-toplevel|abbrev-ref|short|verify|git-dir|is-inside-work-tree)",
    "describe": r"--(tags|always|abbrev=\d+)",
    "merge-base": r"--is-ancestor",
    "grep": r"-[nilwcvEFP]+|-[ABCe].*|--(line-number|ignore-case|cached|name-only)",
}
# With a name after them, these would make something.
_GIT_LISTING = {
    "branch": r"-[arv]+|--(all|list|remotes|show-current)",
    "tag": r"-l|--list",
    "remote": r"-v",
}


def name_of(command: list[Word]) -> str:
    """The program's name if it is safe to log, since the log must hold no argument."""
    name = command[0].text
    return name if re.fullmatch(r"[\w./-]{1,40}", name) else "a program that is not on the list"


def only_reads(command: list[Word], trusts_git: bool) -> bool:
    program, *words = command
    if program.is_pattern:
        return False
    if program.text in _ALWAYS:
        return True
    # A pattern can match a file whose name is an option.
    if any(word.is_pattern and not re.match(r"[\w./~]", word.text) for word in words):
        return False
    texts = [word.text for word in words]
    if program.text in _OPTIONS:
        return _has_only(_OPTIONS[program.text], texts)
    if program.text == "git":
        return trusts_git and git_reads(texts[texts[:1] == ["--no-pager"] :])
    check = _BY_SHAPE.get(program.text)
    return check is not None and check(texts)


def _has_only(options: str, texts: list[str]) -> bool:
    """Whether all options match. It checks after `--` too, which may be another option's value."""
    return all(
        text in ("-", "--") or re.fullmatch(options, text, re.DOTALL)
        for text in texts
        if text.startswith("-")
    )


def git_reads(texts: list[str]) -> bool:
    name, *rest = texts or [""]
    if name in _GIT_LISTING:
        return all(re.fullmatch(_GIT_LISTING[name], text) for text in rest)
    return texts == ["stash", "list"] or (name in _GIT and _has_only(_GIT[name], rest))


def _sed_prints_lines(texts: list[str]) -> bool:
    is_printing = len(texts) > 1 and texts[0] == "-n" and re.fullmatch(r"(\d+|\$)(,(\d+|\$))?p", texts[1])
    return bool(is_printing) and not any(text.startswith("-") for text in texts[2:])


_BY_SHAPE: dict[str, Callable[[list[str]], bool]] = {
    "sed": _sed_prints_lines,
    # With operands, it writes the second.
    "uniq": lambda texts: all(re.fullmatch(r"-[cdui]+", text) for text in texts),
    "date": lambda texts: all(text == "-u" or text.startswith("+") for text in texts),
}
