"""A coding agent's own tools, whose calls come from a hook. The hook sees the machine, and tells the service of it."""

from typing import Literal, TypedDict

from sayso.core import jsontext
from sayso.core.gate import Sight
from sayso.core.jsontext import Object

CONTEXT = "sayso/context"
"""The one key of such a call's `input`."""
READ_FILE = "sayso/read_file"
"""The look, with `path`, that a hook answers by itself."""

Kind = Literal["read", "shell", "edit", "other"]


class Context(TypedDict):
    kind: Kind
    cwd: str
    workspace: str
    user_home: str
    sayso_home: str
    paths: list[str]
    """What a read or an edit touches: absolute, and with links resolved."""


def definition(tool: str, kind: Kind) -> Object:
    schema = {"type": "object", "additionalProperties": True}
    return {"name": tool, "inputSchema": schema, "annotations": {"readOnlyHint": kind == "read"}}


def context_of(input: Object | None) -> Context | None:
    """None also where it is malformed. The call is then one that no rule with a condition, and no grant, allows."""
    given = jsontext.object_at(input, CONTEXT)
    if input is None or len(input) != 1 or given.keys() != Context.__annotations__.keys():
        return None
    texts = [value for key, value in given.items() if key != "paths"]
    if not isinstance(given["paths"], list) or not all(
        isinstance(text, str) for text in (*texts, *given["paths"])
    ):
        return None
    context: Context = input[CONTEXT]
    return context


def sight_of(text: str | None) -> Sight:
    """The answer to `READ_FILE`. None means that there is no such file."""
    result = {
        "content": [{"type": "text", "text": "ENOENT: " if text is None else text}],
        "isError": text is None,
    }
    return Sight(reply=jsontext.dump({"result": result}).decode(), failure=None)
