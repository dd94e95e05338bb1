"""The bounds that a grant puts on a call's arguments."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from sayso.core import display, jsontext
from sayso.core.call import Call
from sayso.core.errors import InvalidInput
from sayso.core.jsontext import Object
from sayso.policy import folders, schema

_LABEL = "description"  # A coding agent's caption for a command. It does not run, and is new each time.


class Widening(NamedTuple):
    """How a person widens a grant. By default it covers only the approved call's exact arguments."""

    same: Sequence[str] = ()
    under: Mapping[str, str] = {}
    any: Sequence[str] = ()
    any_arguments: bool = False


class Bounds(NamedTuple):
    same: dict[str, list[object]]
    """For each fixed argument, a list of its one value, or an empty list if it must be absent."""
    under: dict[str, str]
    free: list[str] | None = None
    """The only other arguments that a call may have. None means any."""
    cwd: str | None = None
    """Where a coding agent's call must start, since the same command does something else elsewhere."""

    @classmethod
    def around(cls, call: Call, widening: Widening) -> "Bounds":
        """Bounds for calls like this one, which must itself be within them."""
        arguments, (same, under, free, is_open) = call.arguments, widening
        _check(call, widening)
        others = [name for name in arguments if name not in (*same, *under, *free)]
        if is_open or ((same or under) and not free):  # The person has named the arguments that matter.
            free = [*free, *others]
        else:
            is_command = call.context is not None and call.context["kind"] == "shell"
            free = [*free, _LABEL] if is_command and _LABEL not in (*same, *under, *free) else free
            same = [*same, *(name for name in others if name not in free)]
        cwd = call.context["cwd"] if call.context and not is_open else None
        fixed = {name: _value_of(arguments, name) for name in same}
        return cls(fixed, dict(under), None if is_open else list(free), cwd)

    def admit(self, call: Call) -> bool:
        arguments = call.arguments
        fixed = {name: _value_of(arguments, name) for name in self.same}
        return (
            jsontext.canonical(fixed) == jsontext.canonical(self.same)
            and all(folders.is_under(arguments.get(name), folder) for name, folder in self.under.items())
            and (self.free is None or arguments.keys() <= {*self.same, *self.under, *self.free})
            and self.cwd in (None, call.context and call.context["cwd"])
        )

    def __str__(self) -> str:
        parts = [
            f"{name} = {display.shortened(display.json_text(value[0], None), 200)}" if value else f"no {name}"
            for name, value in self.same.items()
        ]
        parts += [f"{name} under {folder}" for name, folder in self.under.items()]
        if self.free is None:
            parts.append("any other arguments" if parts else "any arguments")
        else:
            parts += [f"any {name}" for name in self.free]
        return (", ".join(parts) or "no arguments") + (f", in {self.cwd}" if self.cwd else "")


def _check(call: Call, widening: Widening) -> None:
    known = {*call.arguments, *schema.properties(call.definition)}
    # An open schema, such as a hook's, may take an argument that it does not declare.
    freed = schema.undeclared(call.definition, dict.fromkeys(widening.any))
    for name in (*widening.same, *widening.under, *freed):
        if name not in known:
            raise InvalidInput(
                f"The call has no argument {name!r}. It has: {', '.join(call.arguments) or 'none'}."
            )
    if twice := set(widening.any) & {*widening.same, *widening.under}:
        raise InvalidInput(f"The argument {min(twice)!r} cannot be both bounded and free. Name it once.")
    for name, folder in widening.under.items():
        if not folders.is_under(call.arguments.get(name), folder):
            raise InvalidInput(
                f"This call's own {name} is not under {folder!r}. Give a folder that holds it."
            )


def _value_of(arguments: Object, name: str) -> list[object]:
    return [arguments[name]] if name in arguments else []
