"""Who asks for what, in one line of plain names that every channel may carry."""

import re

from sayso.core import local, redaction, roles
from sayso.core.request import Kind, Request
from sayso.service.governance import operations

_PLAIN_NAME = re.compile(r"[A-Za-z0-9][\w.-]{0,63}", re.ASCII)
_OF_A_HOOK = {
    "shell": "run a command with",
    "script": "run a script with",
    "edit": "change files with",
    "read": "read files with",
    "other": "use",
}
_CHANGES = {
    "add_person": "add a person or an agent to Sayso",
    "change_person": "change a person or an agent in Sayso",
    "remove_person": "remove a person or an agent from Sayso",
    "create_token": "make a token or key for Sayso",
    "create_link": "make a sign-in link for Sayso",
    "reset_owner": "end the passkeys and sessions of Sayso's owner",
    "enrol_passkey": "enrol a first passkey in Sayso",
    operations.APPLY_POLICY: "change Sayso's policy",
    operations.RECOVER_POLICY: "replace Sayso's policy by a recovery",
}


def is_plain(name: str) -> bool:
    """Any other could be a mention or a link somewhere, or has the form of a secret."""
    return _PLAIN_NAME.fullmatch(name) is not None and not redaction.in_text(name)


def who_wants_what(request: Request, context: local.Context | None) -> str:
    agent, tool, server = (
        name if is_plain(name) else unnamed
        for name, unnamed in (
            (request.agent, "an agent"),
            (request.tool, "a tool"),
            (request.server.name, "a server"),
        )
    )
    person = "a program on Sayso's machine" if request.requester == roles.HOME else request.requester
    is_own = request.server.name == request.agent
    if request.kind is Kind.CHANGE:
        return f"{person} asks to {_CHANGES.get(request.tool, 'change Sayso itself')}"
    if request.undoes and request.server.is_files:
        return f"{person} asks to undo changes that {agent} made to files"
    if request.undoes:
        return f"{person} asks to undo a write by {agent}" + f" to {server}" * (not is_own)
    if request.is_approval:
        return f"{agent} asks to go ahead"
    if context:
        return f"{agent} asks to {_OF_A_HOOK.get(context['kind'], 'use')} {tool}" + f", in {server}" * (
            not is_own
        )
    return f"{agent} asks to run {tool}" + f" of {server}" * (not is_own)
