"""The context that a hook sends with a coding agent's call, since only the hook can see the agent's machine."""

from typing import Any, Literal, NotRequired, TypedDict

from sayso.core import jsontext
from sayso.core.jsontext import Object
from sayso.core.protocol import PreviewReply

CONTEXT = "sayso/context"
"""The one key of such a call's `input`."""
READ_FILE = "sayso/read_file"
"""The preview read that a hook answers itself. Its argument is `path`."""

Kind = Literal["read", "shell", "script", "edit", "other"]
"""A `script` runs commands that Sayso cannot read, such as PowerShell's."""


class Survey(TypedDict):
    """The files that a call opens, each as its resolved path and then the names of links to it."""

    sure: list[list[str]]
    maybe: list[list[str]]
    is_complete: bool
    rules: list[str] | None
    """The keys of the conditions for which the lists were filtered. None if they were not."""
    changed: NotRequired[list[str]]
    """The resolved paths that the call may change. Without this, all of them."""


class Context(TypedDict):
    kind: Kind
    cwd: str
    workspace: str
    user_home: str
    sayso_home: str
    paths: list[str]
    """What a read or an edit touches: absolute, and with links resolved."""
    links: NotRequired[list[str]]
    """The names of the links through which it reaches those paths."""
    survey: NotRequired[Survey]
    """Only where a rule on files needs it."""


def definition(tool: str, kind: Kind) -> Object:
    schema = {"type": "object", "additionalProperties": True}
    return {"name": tool, "inputSchema": schema, "annotations": {"readOnlyHint": kind == "read"}}


def context_of(input: Object | None) -> Context | None:
    """None if it is absent or malformed. No grant, and no rule with a condition, allows a malformed one."""
    given = jsontext.object_at(input, CONTEXT)
    if input is None or len(input) != 1:
        return None
    if not Context.__required_keys__ <= given.keys() <= Context.__annotations__.keys():
        return None
    texts = [given[key] for key in Context.__required_keys__ - {"paths"}]
    if not all(map(_are_texts, (texts, given["paths"], given.get("links", [])))):
        return None
    context: Context = input[CONTEXT]
    return context if "survey" not in given or is_survey(given["survey"]) else None


def is_survey(given: Any) -> bool:
    return (
        isinstance(given, dict)
        and Survey.__required_keys__ <= given.keys() <= Survey.__annotations__.keys()
        and _are_texts(given.get("changed", []))
        and isinstance(given["is_complete"], bool)
        and (given["rules"] is None or _are_texts(given["rules"]))
        and all(
            isinstance(files, list) and all(names and _are_texts(names) for names in files)
            for files in (given["sure"], given["maybe"])
        )
    )


def _are_texts(given: Any) -> bool:
    return isinstance(given, list) and all(isinstance(each, str) for each in given)


def sight_of(text: str | None) -> PreviewReply:
    """The answer to `READ_FILE`. None means that there is no such file."""
    result = {
        "content": [{"type": "text", "text": "ENOENT: " if text is None else text}],
        "isError": text is None,
    }
    return PreviewReply(reply=jsontext.dump({"result": result}).decode(), failure=None)
