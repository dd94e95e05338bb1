"""Calls that write, though the server marks their tool as read-only. This can hold a call, and never pass one."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from sayso.core import jsontext
from sayso.core.jsontext import Object
from sayso.policy import schema


class HiddenWrite(NamedTuple):
    """One entry of config/known_servers.toml, which explains the fields."""

    tools: Sequence[str]
    effect: str
    argument: str | None = None
    unless: Sequence[str] = ()
    stages: Sequence[str] = ()

    def reason(self, arguments: Object | None) -> str | None:
        """Why this call may write. With no `arguments`, why some call may."""
        if arguments is None or self.argument is None:
            cause: str | None = ""
        elif self.stages:
            cause = self._writing_stage(self.argument, arguments)
        else:
            given = _values_at(arguments, self.argument.split("."))
            cause = None if all(value in self.unless for value in given) else f"with this `{self.argument}` "
        if cause is None:
            return None
        return f"The server marks this tool as read-only, but {cause}it can {self.effect}."

    def _writing_stage(self, argument: str, arguments: Object) -> str | None:
        for path, _ in jsontext.walk(arguments):
            if path and isinstance(path[-1], str) and (stage := schema.folded(path[-1])) in self.stages:
                return f"with {stage} "
        if not all(isinstance(stage, dict) for stage in _values_at(arguments, [*argument.split("."), "*"])):
            return "its pipeline is not a list of stages, and "
        return None


def _values_at(value: Any, path: Sequence[str]) -> Iterator[Any]:
    """The values at `path`, where "*" is each item of a list. Yields None for a value of an unexpected shape."""
    if not path:
        yield value
    elif path[0] == "*" and isinstance(value, list):
        for item in value:
            yield from _values_at(item, path[1:])
    elif path[0] != "*" and isinstance(value, dict):
        for key, item in value.items():
            if schema.folded(key) == schema.folded(path[0]):
                yield from _values_at(item, path[1:])
    else:
        yield None
