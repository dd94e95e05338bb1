"""A call, the tool that it uses, and the digests that tell one from another."""

from sayso.core import jsontext, limits, local
from sayso.core.errors import InvalidInput, TooLarge
from sayso.core.hashing import sha256_hex
from sayso.core.hints import TYPE_CHECKING, Any, NamedTuple, TypeGuard
from sayso.core.jsontext import Object

if TYPE_CHECKING:
    from sayso.core.database import Engine

RESUME_TOOL = "sayso_resume"
GATEWAY = "gateway:"
"""The start of the fingerprint of a server that the service itself runs or reaches."""
DEFAULT_AGENT = "agent"

FILE_SERVER_TOOLS = frozenset({"get_file_info", "list_allowed_directories"})
"""By these, a relay knows the server whose writes it takes a checkpoint for."""


def resume_line(card: Object) -> str:
    """For a person to paste to an agent that has stopped waiting. Python code has no such tool either."""
    if card["is_of_a_hook"]:
        return f"Request {card['id']} is approved. Make exactly the same call again."
    return f'Call {RESUME_TOOL} with the id "{card["id"]}", or make the same call again.'


def digest_of(value: Any) -> str:
    return sha256_hex(jsontext.canonical(value))


def is_name(name: str) -> bool:
    return (
        0 < len(name) <= limits.NAME_CHARS
        and name[0] not in ".@+-"
        and all(each.isalnum() or each in "_.@+-" for each in name)
    )


def checked_name(name: str, kind: str) -> str:
    """Returns `name` if it is safe for file names, logs and policies, and raises if not."""
    if not is_name(name):
        raise InvalidInput(
            f"{name[:80]!r} cannot name {kind}. Use up to {limits.NAME_CHARS} letters, digits and . _ @ + -, "
            "starting with a letter or a digit."
        )
    return name


def is_tool_name(name: Any) -> TypeGuard[str]:
    return isinstance(name, str) and 0 < len(name) <= limits.TOOL_NAME_CHARS and name.isprintable()


def is_hinted_read(definition: Object | None) -> bool:
    """Only the JSON value `true` counts: not "true", not 1, and no other hint."""
    return jsontext.object_at(definition, "annotations").get("readOnlyHint") is True


class Server(NamedTuple):
    name: str
    fingerprint: str
    """A digest of the command and its working directory. The command itself may hold secrets."""
    label: str
    """The command and its working directory for people to read, with likely secrets masked."""

    @property
    def engine(self) -> "Engine | None":
        """Set if it is `sayso db`."""
        if "db:" not in self.fingerprint:
            return None
        from sayso.core.database import engine_of

        return engine_of(self.fingerprint)

    @property
    def is_files(self) -> bool:
        """Whether it is Sayso's own undo of files."""
        return self.fingerprint == local.FILES


class Call(NamedTuple):
    agent: str
    server: Server
    tool: str
    definition: Object | None
    """As the server listed it. None if the server did not list the tool, or listed it twice."""
    arguments: Object
    input: Object | None = None
    """The `requestState` and `inputResponses` that answer the server's `input_required`; or a hook's context."""
    preview: Object | None = None
    """What its preview measured, for rules. This and what follows are no part of its identity."""
    findings: Object | None = None
    """What the database's catalogue says of its SQL."""
    requester: str | None = None
    time: float | None = None
    """When it is judged."""

    @property
    def context(self) -> local.Context | None:
        """None unless the call comes from a hook."""
        return local.context_of(self.input)

    @property
    def has_answers(self) -> bool:
        return self.input is not None and self.context is None

    def fingerprint(self, has_input: bool = True) -> str:
        """Equal for repeats of one call. Unsalted, so it never enters the log."""
        arguments, input = self.arguments, self.input
        if context := self.context:  # A session that is resumed can have a new id.
            arguments = local.without_description(arguments) if context["kind"] == "shell" else arguments
            input = {local.CONTEXT: {key: value for key, value in context.items() if key != "session"}}
        names = [self.agent, self.server.name, self.server.fingerprint, self.tool]
        return digest_of([*names, arguments, input if has_input else None])

    def digest(self, arguments_digest: str, input_digest: str | None) -> str:
        """What an approval is bound to. Built from salted digests, it can be checked after an erasure."""
        names = (self.agent, self.server.name, self.server.fingerprint, self.tool, digest_of(self.definition))
        return bound_digest(*names, arguments=arguments_digest, input=input_digest)


def bound_digest(*names: str, arguments: str, input: str | None) -> str:
    keys = ("agent", "server", "server_fingerprint", "tool", "definition")
    return digest_of({**dict(zip(keys, names, strict=True)), "arguments": arguments, "input": input})


def check_size(arguments: Object) -> None:
    if jsontext.depth(arguments) > limits.ARGUMENTS_DEPTH:
        raise TooLarge(
            f"The arguments are nested more than {limits.ARGUMENTS_DEPTH} levels deep. Flatten them."
        )
    if len(jsontext.dump(arguments)) > limits.ARGUMENTS_BYTES:
        raise TooLarge(
            f"The arguments are larger than {limits.ARGUMENTS_BYTES // limits.MIB} MiB. Split the call."
        )
