"""The part of the agent protocol that a hook needs to pass a read. `protocol.py` has the rest, and names these too.

A hook has no time to make the types of the fields, so here they are only named.
"""

from sayso.core.hints import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar, dataclass_transform
from sayso.core.jsontext import Object

if TYPE_CHECKING:
    from sayso.core.protocol import HookCall, ServerFields

Answer = TypeVar("Answer")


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
    server: "ServerFields"
    has_listed: bool = False
    """It has had a complete listing registered, so a tool that the service does not know is new."""


class CheckRead(Operation[bool]):
    """For a hook, with no relay. True means that the call is a read, and is logged. Otherwise, submit it."""

    path, inline, answer_key = "/glances", "call", "is_read"
    call: "HookCall"


class Survey(Operation[Object]):
    """For a hook: whether a rule needs its survey of the files that a call opens, and what of it to keep."""

    path, inline = "/surveys", "call"
    call: "HookCall"
    survey: Object | None = None
