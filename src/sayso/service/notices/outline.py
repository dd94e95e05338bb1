"""What a call does, for a notice that may not hold it. Every word is Sayso's own or the policy's."""

from collections.abc import Iterator
from typing import get_args

from sayso.core.call import Call
from sayso.core.display import joined
from sayso.core.jsontext import Object
from sayso.core.request import Request
from sayso.core.shapes import Risk
from sayso.effects.database.summary import counted
from sayso.policy import statements
from sayso.policy.local_calls import LocalCall
from sayso.policy.rules import Terms
from sayso.service.notices.titles import is_plain

_MOST_NAMED = 5
# A word of the command is named only if it is one of these. Any other could be a secret.
_PROGRAMS = {
    "git": "add am apply branch checkout cherry-pick clean clone commit config fetch merge mv pull push rebase "
    "remote reset restore revert rm stash submodule switch tag worktree",
    **dict.fromkeys(
        ("npm", "pnpm", "yarn", "bun"), "add ci exec install publish remove run test uninstall update"
    ),
    **dict.fromkeys(("pip", "uv", "poetry", "gem"), "add install publish remove run sync uninstall"),
    **dict.fromkeys(("cargo", "go"), "add build get install publish run test"),
    **dict.fromkeys(("apt", "apt-get", "brew", "dnf"), "install remove uninstall update upgrade"),
    **dict.fromkeys(("docker", "podman"), "build compose exec pull push rm rmi run stop"),
    **dict.fromkeys(("kubectl", "helm"), "apply create delete exec install rollout scale uninstall upgrade"),
    **dict.fromkeys(("terraform", "tofu"), "apply destroy import init plan"),
    "gh": "api issue pr release repo secret workflow",
    "systemctl": "disable enable restart start stop",
    **dict.fromkeys(("rm", "rmdir", "mv", "cp", "ln", "mkdir", "touch", "chmod", "chown", "dd", "tee"), ""),
    **dict.fromkeys(("curl", "wget", "ssh", "scp", "rsync", "aws", "az", "gcloud", "psql", "mysql"), ""),
    **dict.fromkeys(("sh", "bash", "python", "node", "npx", "perl", "ruby", "make", "pytest", "sqlite3"), ""),
    **dict.fromkeys(("sudo", "kill", "pkill", "crontab", "find", "sed", "tar", "unzip"), ""),
}
_SQL_KINDS = ("insert", "update", "delete", "merge", "truncate", "create", "alter", "drop", "grant", "revoke")


def of_call(call: Call, terms: Terms, brief: Object) -> Iterator[str]:
    """Give it the masked call, so that a secret field tells nothing."""
    if (risk := brief.get("risk")) in get_args(Risk):
        yield f"The agent calls its risk {risk}."
    if context := call.context:
        own = LocalCall(context, call.arguments, call.server.name, call.tool)
        yield from _commands(own)
        if own.leaves_sandbox:
            yield "It would run outside the sandbox."
        if context["kind"] in ("read", "edit") and (paths := context["paths"]):
            outside = sum(not own.is_in_workspace(path, own.is_read_tool) for path in paths)
            yield f"It acts on {counted(len(paths), 'file')}{'' if outside else ' in the project'}."
            if outside:
                yield "That includes a protected file, or one outside the project."
    facts = statements.of_call(terms.sql, call).facts if terms.sql else None
    if facts and (kinds := [kind.upper() for kind in _SQL_KINDS if kind in facts["kinds"]]):
        yield f"Its SQL has {joined(kinds)}" + ", with no WHERE" * bool(facts["lacks_where"]) + "."


def _commands(own: LocalCall) -> Iterator[str]:
    if own.line is None:
        return
    names, has_others = {}, not own.line.is_complete
    for run in own.line.runs:
        if not run.is_sure:
            continue
        if run.program in _PROGRAMS:
            second = [word.text for word in run.canonical[1:2] if word.text in _PROGRAMS[run.program].split()]
            names[" ".join([run.program, *second])] = True
        elif run.program != "cd":
            has_others = True
    if names:
        more = ["more"] if has_others or len(names) > _MOST_NAMED else []
        yield f"It runs {joined([*list(names)[:_MOST_NAMED], *more])}."


def of_preview(preview: Object, facts: Object) -> Iterator[str]:
    """Only its numbers. Its sentences name files, tables and addresses."""
    if "rows" in facts:
        yield f"It changes {counted(facts['rows'])}."
    elif "rows" in preview:
        yield f"Its preview counts {counted(preview['rows'])}, and it may change more."
    if "added" in facts:
        yield f"It adds {counted(facts['added'], 'line')} and removes {facts['removed']:,}."
    if preview.get("can_be_undone") is False:
        yield "It cannot be undone."
    if warnings := preview.get("warnings"):
        yield f"Its preview has {counted(len(warnings), 'warning')}."


def of_rules(request: Request) -> Iterator[str]:
    if names := list(filter(is_plain, request.rules))[:_MOST_NAMED]:
        yield f"It comes under the {'rule' if len(names) == 1 else 'rules'} {joined(names)}."
