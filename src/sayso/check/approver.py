"""Plays the approver during a check: answers a server's elicitation, or decides a request in a private Sayso."""

import json
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sayso.check.discovery import SqlTool
from sayso.config.environment import Environment
from sayso.config.home import Home
from sayso.core import jsontext
from sayso.core.jsontext import Object

if TYPE_CHECKING:  # A check with no Sayso in it need not import an HTTP client.
    from sayso.client.person import PersonApi

_DECISION_FIELD = re.compile(
    r"confirm|approv|accept|sure|proceed|allow|decision|answer|choice|^(ok|yes|run|value)$", re.IGNORECASE
)
_REMEMBERING = re.compile(r"remember|again|always", re.IGNORECASE)
_YES = re.compile(r"true|yes|y$|approve|accept|confirm|allow|ok|run|proceed", re.IGNORECASE)


class Answer(StrEnum):
    APPROVE = "approve"
    REJECT = "reject"
    CANCEL = "cancel"
    SAY_NO = "accept the form with no in it"


def elicitation_result(params: Object, answer: Answer) -> Object:
    """Only the field that holds the decision is answered. The others keep their defaults."""
    form = jsontext.object_at(params, "requestedSchema")
    fields = {
        name: jsontext.object_at(form["properties"], name) for name in jsontext.object_at(form, "properties")
    }
    required = form["required"] if isinstance(form.get("required"), list) else []
    choosable = [name for name, field in fields.items() if _choices(field) and not _REMEMBERING.search(name)]
    decision = next((name for name in choosable if _DECISION_FIELD.search(name)), None) or next(
        (name for name in choosable if name in required and "default" not in fields[name]), None
    )
    if answer is Answer.APPROVE or (answer is Answer.SAY_NO and decision):
        content = {
            name: _default_value(field)
            for name, field in fields.items()
            if "default" in field or name in required
        }
        if decision:
            choices, is_yes = _choices(fields[decision]), answer is Answer.APPROVE
            content[decision] = next(
                (each for each in choices if bool(_YES.match(str(each))) is is_yes), choices[-(not is_yes)]
            )
        return {"action": "accept", "content": content}
    return {"action": "cancel" if answer is Answer.CANCEL else "decline"}


def _choices(field: Object) -> list[Any]:
    listed = [True, False] if field.get("type") == "boolean" else field.get("enum") or field.get("oneOf")
    return (
        [each.get("const") if isinstance(each, dict) else each for each in listed]
        if isinstance(listed, list)
        else []
    )


def _default_value(field: Object) -> Any:
    blank = {"boolean": False, "number": 1, "integer": 1}.get(
        str(field.get("type")), next(iter(_choices(field)), "yes")
    )
    return field.get("default", blank)


def runs_sayso(command: list[str]) -> bool:
    return Path(command[0]).stem == "sayso" and (
        command[1:2] == ["db"] or (command[1:2] == ["run"] and "--" in command)
    )


def behind_sayso(command: list[str], name: str | None) -> list[str]:
    """With no wait, so that a held call comes back at once."""
    if runs_sayso(command):
        end = command.index("--") if "--" in command else len(command)
        return [*command[:end], "--wait", "0", *command[end:]]
    return [
        sys.executable,
        "-P",
        "-m",
        "sayso",
        "run",
        *(["--name", name] if name else []),
        "--wait",
        "0",
        "--",
        *command,
    ]


def policy_for(tools: list[SqlTool], dialect: str) -> str:
    entries = [
        {"tool": re.sub(r"([*?\[])", r"[\1]", tool.name), "argument": tool.argument, "dialect": dialect}
        for tool in tools
    ]
    return json.dumps({"version": 1, "servers": {"*": {"sql": entries}}})


class PrivateSayso:
    def __init__(self, home: Home, secret: str) -> None:
        self.home = home
        self._owner = self._as(secret)
        self._people: dict[str, PersonApi] = {}

    def _as(self, token: str) -> "PersonApi":
        from sayso.client.person import PersonApi

        return PersonApi(Environment(self.home, None, None, None), token)

    def decide(self, request_id: str, answer: Answer) -> None:
        """With as many people as the policy asks for."""
        needed = self._owner.show(request_id)["approvers"]
        people = [
            self._person(group, number) for group, count in needed.items() for number in range(count)
        ] or [self._owner]
        for person in people if answer is Answer.APPROVE else people[:1]:
            person.decide(request_id, "approve" if answer is Answer.APPROVE else "reject")

    def holds(self, tool: str) -> bool:
        return all(
            each["treatment"] in ("held", "denied")
            for each in self._owner.get("/tools")["tools"]
            if each["name"] == tool
        )

    def _person(self, group: str, number: int) -> "PersonApi":
        name = f"{group[:50]}-{number}"
        if name not in self._people:
            self._people[name] = self._as(
                self._owner.post("/tokens", name=name, role="approver", groups=[group])["token"]
            )
        return self._people[name]


@contextmanager
def private_sayso(folder: Path, policy: str) -> Iterator[PrivateSayso]:
    from sayso.client import local
    from sayso.core import roles

    with local.scratch_home(folder, policy) as home, home.issue_pass(roles.OWNER) as secret:
        yield PrivateSayso(home, secret)
