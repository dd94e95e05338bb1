"""Proves that a line only looks something up with `gh` or `npm`.

Such a line runs outside the sandbox, where any name in the workspace may be a link to a secret. So it may open no
file, print no environment, and send only its own text.
"""

import re

from sayso.policy.shell import options, programs, sed
from sayso.policy.shell.flow import Command
from sayso.policy.shell.parser import Word
from sayso.policy.shell.words import UNKNOWN_WORDS, is_known

_GH_READS = {
    "pr": ("view", "list", "diff", "checks", "status"),
    "issue": ("view", "list", "status"),
    "run": ("view", "list", "watch"),
    **dict.fromkeys(("repo", "release", "workflow"), ("view", "list")),
    "label": ("list",),
    "search": ("code", "commits", "issues", "prs", "repos"),
}
_GH_FORMATS = "-q --jq -t --template"
_GH_FLAGS = (
    "--all --comments --compact --draft --exclude-drafts --exclude-pre-releases --exit-status --fail-fast --log "
    "--log-failed --merged --name-only --patch --required --verbose --watch --yaml"
)
_GH_VALUED = (
    f"{_GH_FORMATS} -R --repo -L --limit --json --app --assignee --attempt --author --base --branch --color --commit "
    "--created --event --extension --filename --head --interval --job --label --language --match --mention "
    "--milestone --order --owner --ref --search --sort --state --status --topic --updated --user --visibility "
    "--workflow"
)
# A letter means different things to different commands: `-w` is `--web` to most.
_GH_LETTERS = {
    "pr view": ("-c", ""),
    "issue view": ("-c", ""),
    "pr list": ("-d", "-A -B -H -S -a -l -s"),
    "issue list": ("", "-A -S -a -l -m -s"),
    "run list": ("-a", "-b -c -e -s -u -w"),
    "run view": ("-v", "-a -j"),
    "run watch": ("", "-i"),
}
# With a third part or a scheme, it names a host.
_REPOSITORY = r"\w[\w-]*(/[\w.-]+)?"
_GH_OPERANDS = {"repo": _REPOSITORY, "search": r"(?s:.*)"}
_GH_OPERAND = r"#?\w[\w./@+ -]*"
_API_FIELDS = "-f --raw-field -F --field"
_API_PATH = re.compile(r"(?!.*//)/?\w[\w./@%+,={}-]*(\?[^\s#]*)?")
_LOCAL_BRANCH = re.compile(r"[{:]branch")  # gh fills it in.
_ENVIRONMENT = re.compile(r"(?<![.\w])env\b|\bENV\b")
# npm takes a name that ends like an archive's for a file.
_PACKAGE = re.compile(
    r"(?!.*\.(tgz|tar(.gz)?)(@|$))(@\w[\w.-]*/)?\w[\w.-]*(@[\w^~<>=*][\w.^~<>=*+| -]*)?",
    re.IGNORECASE | re.ASCII,
)

_SILENT = ("echo", "printf", "sleep", "true", "false", ":", "cd", "command")
_DIGITS = "-0 -1 -2 -3 -4 -5 -6 -7 -8 -9"
_MATCHING = "-c -i -n -o -q -v -w -x -F -P"
# Flags, options with a value, and how many operands are not files.
_FILTERS = {
    **dict.fromkeys(("head", "tail"), (_DIGITS, "-n -c", 0)),
    **dict.fromkeys(("grep", "egrep", "fgrep"), (f"{_MATCHING} -E -a", "-A -B -C -m -e", 1)),
    "rg": (f"{_MATCHING} -N -S", "-A -B -C -m -e", 1),
    "jq": ("-c -e -j -r -s -M -R -S --raw-output --compact-output", "", 1),
    "base64": ("-d -D --decode", "", 0),
    "cat": ("-n", "", 0),
    "column": ("-t", "-s", 0),
    "cut": ("", "-c -d -f", 0),
    "sort": ("-f -h -n -r -u -V", "-k -t", 0),
    "tr": ("-c -d -s", "", 2),
    "uniq": ("-c -d -i -u", "", 0),
    "wc": ("-c -l -m -w", "", 0),
}
# `status` and `diff` are missing: they run git in each submodule, with settings that the agent may have written.
_GIT_NAMING = ("branch", "tag", "remote", "rev-parse", "merge-base")
_GIT_LOG = re.compile(
    r"-\d+|-n\d*|--(oneline|graph|decorate|all|not|reverse|count|left-right|no-merges|first-parent)|"
    r"--(format|pretty|since|author|grep|date|max-count)=.*|[^-].*"
)


def is_request(command: Command) -> bool:
    """Whether it is a reading form of `gh` or `npm`."""
    if command.inputs or any(word.is_pattern or not is_known(word.text) for word in command.words):
        return False
    program, *given = command.words
    if program.text == "npm":
        return _npm_views([word.text for word in given])
    if program.text != "gh" or not given:
        return False
    return _api_gets(given[1:]) if given[0].text == "api" else _gh_reads(given)


def opens_nothing(command: Command) -> bool:
    """Whether a proven read may stand beside a request."""
    program, *given = command.words
    if command.inputs or any(word.is_pattern or UNKNOWN_WORDS in word.text for word in command.words):
        return False
    if program.text == "git":
        name, *rest = [word.text for word in given] or [""]
        return name in _GIT_NAMING or (name in ("log", "rev-list") and all(map(_GIT_LOG.fullmatch, rest)))
    return program.text in _SILENT or (command.is_piped and _only_filters(program.text, given))


def _only_filters(program: str, given: list[Word]) -> bool:
    if program in ("sed", "awk"):
        return (sed.files_printed if program == "sed" else programs.awk_files)(given) == []
    if program not in _FILTERS or (program == "jq" and _reads_the_environment(given)):
        return False
    flags, valued, most = _FILTERS[program]
    if not (found := options.only(given, flags, valued)):
        return False
    if program != "jq" and found.has("-e"):
        most = 0
    # Some systems take an option after an operand for a file.
    return len(found.operands) <= most and given[len(given) - len(found.operands) :] == found.operands


def _reads_the_environment(expressions: list[Word]) -> bool:
    return any(_ENVIRONMENT.search(word.text) for word in expressions)


def _gh_reads(given: list[Word]) -> bool:
    group, action, *_ = *(word.text for word in given), ""
    if group == "auth":
        return [word.text for word in given[1:]] in (["status"], ["status", "--active"])
    flags, valued = _GH_LETTERS.get(f"{group} {action}", ("", ""))
    found = options.only(given[2:], f"{_GH_FLAGS} {flags}", f"{_GH_VALUED} {valued}")
    return (
        action in _GH_READS.get(group, ())
        and found is not None
        # Where gh differs on which options take a value, such a value would be an option.
        and not any(value and value.text.startswith("-") for _, value in found.options)
        and not _reads_the_environment(found.values(_GH_FORMATS))
        and all(re.fullmatch(_REPOSITORY, word.text) for word in found.values("-R --repo"))
        and all(re.fullmatch(_GH_OPERANDS.get(group, _GH_OPERAND), word.text) for word in found.operands)
    )


def _api_gets(given: list[Word]) -> bool:
    found = options.only(
        given,
        "--paginate --slurp --silent -i --include",
        f"{_GH_FORMATS} {_API_FIELDS} -X --method -H --header",
    )
    if not found or len(found.operands) != 1 or _reads_the_environment(found.values(_GH_FORMATS)):
        return False
    path, fields = found.operands[0].text, [word.text for word in found.values(_API_FIELDS)]
    filled = [word.text for word in found.values("-F --field")]
    headers, methods = found.values("-H --header"), found.values("-X --method")
    if (
        not _API_PATH.fullmatch(path)
        or any(_LOCAL_BRANCH.search(text) for text in (path, *filled))
        or not all(re.match(r"\w+=", text) for text in fields)
        or any(re.match(r"\w+=@", text) for text in filled)
        or not all(re.fullmatch(r"(?i)(Accept|X-GitHub-Api-Version): ?[\w./+-]+", w.text) for w in headers)
        or any(word.text.upper() != "GET" for word in methods)
    ):
        return False
    if path == "graphql":
        # A keyword cannot be escaped. With `-F`, gh would fill placeholders into the document.
        documents = [text for text in fields if text.startswith("query=")]
        return not any(text in filled or re.search("mutation|subscription", text) for text in documents)
    return not path.lstrip("/").startswith("graphql") and bool(
        methods or not fields
    )  # Fields make it a POST.


def _npm_views(texts: list[str]) -> bool:
    """The package comes first, since `--json` takes a `true` after it for its value."""
    return (
        len(texts) > 1
        and texts[0] in ("view", "info", "show")
        and bool(_PACKAGE.fullmatch(texts[1]))
        and all(re.fullmatch(r"--json|\w[\w.\[\]-]*", text) for text in texts[2:])
    )
