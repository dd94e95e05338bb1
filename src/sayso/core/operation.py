"""The part of the agent protocol that a hook needs to pass a read. `protocol.py` has the rest, and names these too.

Making all of its types would add a tenth to the time of every hook.
"""

from typing import Annotated, Any, ClassVar, Generic, TypedDict, TypeVar, dataclass_transform

from sayso.core import limits
from sayso.core.jsontext import Object

Answer = TypeVar("Answer")


class Limit:
    """Bounds on a field, such as `max_length`. Pydantic applies them, and this module need not import it."""

    def __init__(self, **bounds: object) -> None:
        self._bounds = bounds

    def __get_pydantic_core_schema__(self, source: type, handler: Any) -> Object:
        return {**handler(source), **self._bounds}


_NO_CONTROLS = r"^[^\x00-\x1f]*$"
Key = Annotated[str, Limit(min_length=1, max_length=128, pattern=_NO_CONTROLS)]
ToolName = Annotated[str, Limit(min_length=1, max_length=limits.TOOL_NAME_CHARS, pattern=_NO_CONTROLS)]
Line = Annotated[str, Limit(max_length=4000, pattern=_NO_CONTROLS)]


class ServerFields(TypedDict):
    name: Key
    fingerprint: Key
    label: Line


class HookCall(TypedDict):
    server: ServerFields
    tool: ToolName
    definition: Object
    arguments: Object
    input: Object


@dataclass_transform(kw_only_default=True)
class Operation(Generic[Answer]):
    """A subclass annotates the keys of its body. A real dataclass would slow the start of every hook."""

    path: ClassVar[str]
    method: ClassVar[str] = "POST"
    inline: ClassVar[str] = ""
    """The field, if any, whose own keys stand in the body in its place."""
    answer_key: ClassVar[str] = ""
    """Where the response has the answer, unless it is the answer."""
    is_poll: ClassVar[bool] = False

    def __init__(self, **fields: Any) -> None:
        vars(self).update(fields)

    def ends_a_listing(self) -> bool:
        return False

    def body(self) -> Object:
        fields = dict(vars(self))
        return {**fields.pop(self.inline, {}), **fields}


class OpenRelay(Operation[object]):
    """Introduce a relay. A gate does this by itself when the service answers `unknown_relay`."""

    method, path, inline = "PUT", "/relays/{relay}", "server"
    server: ServerFields
    has_listed: bool = False
    """It has had a complete listing registered, so a tool that the service does not know is new."""


class CheckRead(Operation[bool]):
    """For a hook, with no relay. True means that the call is a read, and is logged. Otherwise, submit it."""

    path, inline, answer_key = "/glances", "call", "is_read"
    call: HookCall


class Survey(Operation[Object]):
    """For a hook: whether a rule needs its survey of the files that a call opens, and what of it to keep."""

    path, inline = "/surveys", "call"
    call: HookCall
    survey: Object | None = None
